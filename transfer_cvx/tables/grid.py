"""Rows of text cells, as a spreadsheet or an untidy CSV file gives them."""

from collections.abc import Collection, Iterable, Sequence

import polars as pl

from transfer_cvx.tables.text import fold

HEADER_SEARCH_ROWS = 100
SAMPLE_CELLS = 200_000
MIN_SAMPLE_ROWS = 30


def sample_rows(width: int) -> int:
    """How many of the first rows to judge a table's columns by."""
    return max(SAMPLE_CELLS // width, MIN_SAMPLE_ROWS)


def header_score(row: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    """How much a row looks like the header: by the wanted names it holds, then by its words."""
    cells = set(map(fold, row))
    words = sum(any(map(str.isalpha, cell)) for cell in cells)
    return len(cells.intersection(wanted)), words


def frame_of(rows: Iterable[Sequence[str]], width: int) -> pl.DataFrame:
    """The rows that are not blank, with columns named by position."""
    filled = [row for row in rows if any(map(str.strip, row))]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame(filled, schema, orient="row").select(pl.all().replace("", None))
