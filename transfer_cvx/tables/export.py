"""A table written out again as CSV, with new numeric columns."""

import gzip
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from transfer_cvx._typing import Array
from transfer_cvx.tables.formats import TYPED, UNREAD, WORKBOOKS, split_sheet
from transfer_cvx.tables.output import FORMULA, SIGNED_NUMBER, FilePath, atomic_path
from transfer_cvx.tables.reading import Table


class Export:
    """Writes the rows of one or more tables under the first one's header."""

    def __init__(self, stream: Any, separator: str, added: Sequence[str]) -> None:
        self._stream, self._separator, self._added = stream, separator, added
        self._names: list[str] | None = None
        self._places: list[str] = []

    @classmethod
    @contextmanager
    def to(cls, path: FilePath | None, added: Sequence[str]) -> Iterator["Export"]:
        """An export to standard output, or to a file that appears only when it is complete."""
        if path is None:
            yield cls(sys.stdout.buffer, ",", added)
            sys.stdout.buffer.flush()
            return
        name = split_sheet(Path(path))[0].name.lower()
        if name.endswith((*TYPED, *WORKBOOKS, *UNREAD, ".json")):
            raise ValueError(f"cannot write {path}: predictions go to .csv or .tsv, also with .gz")
        with atomic_path(path) as scratch, ExitStack() as stack:
            stream: Any = stack.enter_context(scratch.open("wb"))
            if name.endswith(".gz"):
                stream = stack.enter_context(gzip.open(stream, "wb", compresslevel=3))
            yield cls(stream, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",", added)

    def begin(self, table: Table) -> None:
        """Get ready for `table`'s rows."""
        if taken := [name for name in self._added if name in table]:
            raise ValueError(f"{table.path} already has a column {taken[0]!r}; use --name")
        if self._names is None:
            self._names, self._places = table.header, list(map(str, range(len(table.header))))
            header = [name or None for name in (*table.header, *self._added)]
            self._emit(_defused(pl.DataFrame([header], orient="row").cast(pl.String)))
        elif len(table.header) != len(self._names):
            raise ValueError(f"{table.path} has other columns than the first file; run it apart")
        elif table.header == self._names:
            self._places = list(map(str, range(len(table.header))))
        else:
            self._places = [table.place(n) if n else str(at) for at, n in enumerate(self._names)]

    def write(self, frame: pl.DataFrame, values: Array) -> None:
        numbers = pl.DataFrame(values, orient="row").fill_nan(None)
        self._emit(_defused(frame[self._places]).hstack(numbers))

    def _emit(self, frame: pl.DataFrame) -> None:
        self._stream.write(
            frame.write_csv(include_header=False, separator=self._separator).encode()
        )


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """`spreadsheet_safe` for every cell."""
    cells = pl.all()
    formula = cells.str.contains(FORMULA) & ~cells.str.contains(SIGNED_NUMBER)
    return frame.select(pl.when(formula).then(cells.str.replace("^", "'")).otherwise(cells))
