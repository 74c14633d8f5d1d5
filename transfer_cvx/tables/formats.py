"""Parquet files and workbooks, behind the same three members as `Delimited`."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl
import polars.selectors as cs
from python_calamine import CalamineWorkbook

from transfer_cvx.tables.grid import HEADER_SEARCH_ROWS, frame_of, header_score, sample_rows
from transfer_cvx.tables.text import fold, suggest

BATCH_CELLS = 1_000_000
MIN_ROWS = 100


class Parquet:
    """A Parquet file. Lists, structures and binary values are read as gaps."""

    delimiter = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = self._scan().collect_schema().names()

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)

    def _rows(self) -> pl.LazyFrame:
        by_position = {name: str(at) for at, name in enumerate(self.header)}
        opaque = cs.nested() | cs.binary()
        return (
            self._scan()
            .rename(by_position)
            .with_columns(cs.duration().dt.total_seconds(fractional=True))
            .with_columns(opaque.is_null().replace_strict({}, default=None, return_dtype=pl.String))
        )

    def sample(self) -> pl.DataFrame:
        rows = sample_rows(len(self.header))
        return self._rows().head(rows).cast(pl.String).collect()

    def frames(
        self, numbers: dict[str, str], decimal: str | None
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        total, done = self._scan().select(pl.len()).collect().item(), 0
        size = max(BATCH_CELLS // len(self.header), MIN_ROWS)
        typed = cs.by_name(*numbers) & cs.numeric()
        rows = self._rows().with_columns(typed.cast(pl.Float64), (~typed).cast(pl.String))
        for frame in rows.collect_batches(chunk_size=size):
            done += frame.height
            yield frame, done / max(total, 1)


class Workbook:
    """One sheet of a workbook: the one named, or the only one that has the wanted columns."""

    delimiter = None

    def __init__(self, path: Path, wanted: Collection[str], sheet: str | None) -> None:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if not sheet or fold(name) == fold(sheet)]
            if not names:
                raise ValueError(
                    f"{path} has no sheet {sheet!r}; {suggest(sheet or '', book.sheet_names)}"
                )
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in names
            }
        headers = {name: _find_header(grid, wanted) for name, grid in grids.items()}
        best = max(headers, key=lambda name: headers[name][0])
        (hits, _), at = headers[best]
        rivals = [name for name, (score, _) in headers.items() if score[0] == hits > 0]
        if len(rivals) > 1:
            raise ValueError(f"{path} has several sheets that fit, {rivals}; choose with --sheet")
        self.header, *rows = [list(map(_text, row)) for row in grids[best][at:]] or [[]]
        self.frame = frame_of(rows, len(self.header))

    def sample(self) -> pl.DataFrame:
        return self.frame.head(sample_rows(len(self.header)))

    def frames(
        self, numbers: dict[str, str], decimal: str | None
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        yield self.frame, 1.0


def _find_header(grid: list[list], wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    scores = [header_score(list(map(_text, row)), wanted) for row in grid[:HEADER_SEARCH_ROWS]]
    return (max(scores), scores.index(max(scores))) if scores else ((0, 0), 0)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell)
