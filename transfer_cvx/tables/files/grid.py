"""Rows of text cells, as a spreadsheet or an untidy CSV file gives them."""

import re
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from transfer_cvx.tables.files.text import fold

HEADER_SEARCH_ROWS = 100
LETTER = re.compile(r"[^\W\d_](?<!\de(?=[-+]\d+$))")  # but not the e of an exponent
SAMPLE_CELLS = 200_000
MIN_SAMPLE_ROWS = 30


def sample_rows(width: int) -> int:
    """How many of the first rows to judge a table's columns by."""
    return max(SAMPLE_CELLS // width, MIN_SAMPLE_ROWS)


def header_score(row: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    """How much a row looks like the header: by the wanted names it holds, then by its words."""
    cells = set(map(fold, row))
    words = sum(map(bool, map(LETTER.search, cells)))
    return len(cells.intersection(wanted)), words


def second_header(above: Sequence[str], header: Sequence[str], sample: pl.DataFrame) -> str:
    """For errors about names: advice if a row of words adjoins the header, and else nothing."""

    def words(row: Sequence[str | None]) -> int:
        return sum(any(map(str.isalpha, cell or "")) for cell in row)

    first, last = (sample.row(0), sample.row(-1)) if sample.height else ((), ())
    below = words(first) == sum(map(bool, first)) > 0 and any(
        words([top]) > words([cell]) for top, cell in zip(first, last, strict=True) if cell
    )
    if below or (len(above) == len(header) and words(above) > 1):
        return "it seems to have two header rows, so join them into one row of distinct names"
    return ""


def frame_of(rows: Iterable[Sequence[str]], width: int) -> pl.DataFrame:
    """The rows that are not blank, with columns named by position."""
    filled = [row for row in rows if any(map(str.strip, row))]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame(filled, schema, orient="row").select(pl.all().replace("", None))
