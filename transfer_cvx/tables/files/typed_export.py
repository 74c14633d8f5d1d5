"""Rows of text written as Parquet or xlsx, in which numbers are numbers and text stays text."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# The column that says whether a row's own file has decimal commas. The others are numbered.
COMMA = "comma"
# Codes such as 007, and whole numbers too long for a float, are text.
WHOLE = r"^-?(0|[1-9][0-9]{0,14})$"
NUMBER = r"^-?(0|[1-9][0-9]{0,14})?(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$"


def with_types(
    rows: pl.LazyFrame, stored: Mapping[str, pl.DataType], missing: Collection[str]
) -> pl.LazyFrame:
    """Each column of text in the type that its file `stored`, or as numbers if all its cells are.

    `missing` cells are gaps in a column of numbers. The schema's other columns are left alone.
    """

    def bare(name: str) -> pl.Expr:
        cells = pl.col(name).str.strip_chars()
        cells = pl.when(~cells.str.to_lowercase().is_in(list(missing))).then(cells)
        # With decimal commas a point sets off thousands, and is left as text.
        return pl.when(COMMA).then(cells.str.replace_many([".", ","], [" ", "."])).otherwise(cells)

    def is_all(name: str, pattern: str) -> pl.Expr:
        cells = bare(name).drop_nulls()
        fits = cells.str.contains(pattern) & cells.cast(pl.Float64, strict=False).is_not_null()
        return (fits.all() & (cells.len() > 0)).alias(name)

    text = [name for name, kind in rows.collect_schema().items() if kind == pl.String]
    columns = {name: _restored(pl.col(name), stored[name]) for name in text if name in stored}
    if unknown := [name for name in text if name not in stored]:
        for pattern, kind in ((NUMBER, pl.Float64), (WHOLE, pl.Int64)):
            found = rows.select(is_all(name, pattern) for name in unknown).collect()
            columns |= {name: bare(name).cast(kind) for name in unknown if found[0, name]}
    return rows.with_columns(**columns).drop(COMMA)


def _restored(cells: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind == pl.Boolean:
        return cells == "true"
    if isinstance(kind, pl.Datetime):
        form = "%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(kind.time_zone)
        return cells.str.to_datetime(form, time_unit=kind.time_unit, time_zone=kind.time_zone)
    if kind == pl.Date:
        return cells.str.to_date("%Y-%m-%d")
    return cells.cast(kind) if kind.is_numeric() else cells


def write_parquet(rows: pl.LazyFrame, header: Sequence[str], path: Path) -> None:
    names = [name or f"column {at + 1}" for at, name in enumerate(header)]
    uses = Counter(names)
    if twins := [name for name in names if uses[name] > 1]:
        raise ValueError(f"Parquet cannot hold two columns named {twins[0]!r}; rename one")
    with path.open("wb") as file:
        rows.rename(dict(zip(rows.collect_schema(), names, strict=True))).sink_parquet(file)


def check_sheet(rows: int, columns: int) -> None:
    if rows >= SHEET_ROWS or columns > SHEET_COLUMNS:
        raise ValueError(
            f"a sheet holds at most {SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns; "
            "write .parquet or .csv"
        )


def write_workbook(rows: pl.LazyFrame, header: Sequence[str], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    longest = rows.select(pl.col(pl.String).str.len_chars().max()).collect().rows()
    if any((length or 0) > CELL_CHARACTERS for row in longest for length in row):
        raise ValueError(
            f"a sheet's cell holds at most {CELL_CHARACTERS:,} characters; write .parquet or .csv"
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if getattr(value, "tzinfo", None):  # a sheet has no time zones
            value = value.isoformat()
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # or else =1+1 would be a formula
        return text

    sheet.append([cell(name or None) for name in header])
    for batch in rows.collect_batches():
        for row in batch.iter_rows():
            sheet.append(list(map(cell, row)))
    book.save(path)
