"""What the first lines of delimited text show: its separator, its header, how its rows end."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from transfer_cvx.tables.files.grid import HEADER_SEARCH_ROWS, header_score

DELIMITERS = ",;\t|"
LOOK_ROWS = 1000


@dataclass(frozen=True)
class Layout:
    """`skipped` lines end with the header. If `omits_gaps`, a row may stop at its last value."""

    header: list[str]
    delimiter: str = ","
    skipped: int = 0
    above: list[str] = field(default_factory=list)
    omits_gaps: bool = False


def find_layout(head: str, wanted: Collection[str]) -> Layout:
    lines = list(islice(io.StringIO(head, newline=""), HEADER_SEARCH_ROWS + LOOK_ROWS))

    def score(layout: Layout) -> tuple[int, bool, int]:
        hits, words = header_score(layout.header, wanted)
        # Titles and names hold spaces too, so any other separator that divides the row wins a tie.
        return hits, layout.delimiter != " " and len(layout.header) > 1, words

    layout = max(_candidates(lines[:HEADER_SEARCH_ROWS]), key=score, default=Layout([]))
    body = lines[layout.skipped :]
    rows = [row for row, _ in _rows(body, layout.delimiter) if any(map(is_number, row))]
    if _has_row_names(layout, rows, body):
        layout = replace(layout, header=["", *layout.header])
    return replace(layout, omits_gaps=_omits_gaps(layout, rows))


def is_number(cell: str) -> bool:
    """Whether a cell has digits and, but for an exponent, no letters."""
    return bool(re.fullmatch(r"\W*\d[\W\deE]*", cell))


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """The rows that are not blank, each with the number of lines read."""
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # under the wrong delimiter, a field can be too long
        for row in filter(any, rows):
            yield row[:-1] if delimiter == " " and not row[-1] else row, rows.line_num


def _candidates(lines: Sequence[str]) -> Iterator[Layout]:
    for delimiter in DELIMITERS + " ":
        rows = list(_rows(lines, delimiter))
        for at, (row, skipped) in enumerate(rows):
            below = (len(other) - len(row) for other, _ in rows[at + 1 : at + 3])
            if delimiter != " " or any(extra in (0, 1) for extra in below):
                yield Layout(row, delimiter, skipped, rows[at - 1][0] if at else [])


def _has_row_names(layout: Layout, rows: Sequence[list[str]], lines: Sequence[str]) -> bool:
    """Whether each row starts with a name of its own that has no heading, as R writes them."""
    if {len(row) for row in rows} != {len(layout.header) + 1}:
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    # A comma inside each row's numbers would add a field too.
    counted = names == [str(at + 1) for at in range(len(names))]
    return layout.delimiter != "," or counted or lines[0].startswith('"')


def _omits_gaps(layout: Layout, rows: Sequence[list[str]]) -> bool:
    """Whether a short row lacks its last fields, and not one before them.

    It does if short rows are the file's habit, or if the last column is text, which would be
    refused on moving into a column of numbers. Between spaces, a gap could be anywhere.
    """
    width = len(layout.header)
    last = [row[width - 1] for row in rows if len(row) >= width]
    habit = len(rows) - len(last) > 1 and all(last)
    return layout.delimiter != " " and (habit or not any(map(is_number, last)))
