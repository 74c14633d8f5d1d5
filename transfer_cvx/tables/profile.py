"""What a file's first rows say about its columns and its decimal mark."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from transfer_cvx.tables.text import DATE_LIKE, NUMBER_LIKE, WITH_UNIT, written_with

EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.]\d{3}$"


@dataclass(frozen=True)
class Profile:
    """Counts of one column's sampled cells, gaps aside, and its commonest spelling of a gap."""

    filled: int = 0
    distinct: int = 0
    numbers: int = 0
    distinct_numbers: int = 0
    whole_numbers: int = 0
    with_units: int = 0
    dates: int = 0
    gap: str = ""


def tally_cells(sample: pl.DataFrame) -> pl.DataFrame:
    """Each distinct `value` of each column (`variable`), with its `len` and its plain `text`."""
    cells = sample.unpivot().drop_nulls().group_by("variable", "value").len()
    text = pl.col("value").str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return cells.with_columns(text=text)


def profile_columns(cells: pl.DataFrame, missing: Collection[str]) -> dict[str, Profile]:
    text, count = pl.col("text"), pl.col("len")
    marked = cells.with_columns(
        filled=~text.is_in(list(missing)), date=text.str.contains(DATE_LIKE)
    )
    filled, number, whole = pl.col("filled"), pl.col("number"), pl.col("whole")
    marked = marked.with_columns(
        number=filled & ~pl.col("date") & text.str.contains(NUMBER_LIKE),
        whole=filled & text.str.contains(r"^\d+([.,]0+)?$"),
    )
    counts = marked.group_by("variable").agg(
        filled=(count * filled).sum(),
        distinct=text.filter(filled).n_unique(),
        numbers=(count * number).sum(),
        distinct_numbers=number.sum(),
        whole_numbers=(count * whole).sum(),
        with_units=(count * text.str.contains(WITH_UNIT)).sum(),
        dates=(count * pl.col("date")).sum(),
        gap=pl.col("value").filter(~filled).sort_by(count.filter(~filled)).last().fill_null(""),
    )
    return {row.pop("variable"): Profile(**row) for row in counts.to_dicts()}


def decimal_mark(
    cells: pl.DataFrame, delimiter: str | None, stated: str | None, path: Path
) -> str | None:
    """The mark that the file's own numbers show, else the one stated, else None."""
    patterns = written_with("."), written_with(","), EITHER_MARK
    found = [cells.filter(pl.col("text").str.contains(pattern)) for pattern in patterns]
    points, commas, unsure = (int(matches["len"].sum()) for matches in found)
    # A workbook's or Parquet file's typed numbers reach here with points, so there any point
    # settles it. Between commas, one that might group thousands still counts against the comma.
    if commas and delimiter in (None, ","):
        points += unsure
    if points or commas:
        return "." if points >= commas or (points and delimiter is None) else ","
    if not unsure:
        return stated
    if delimiter == ";" and not stated:
        raise ValueError(
            f"{path}: the point in {found[-1]['text'].min()!r} may mark decimals or thousands; "
            "settle it with --decimal . or --decimal ,"
        )
    return stated if delimiter in (";", "\t", "|") else None
