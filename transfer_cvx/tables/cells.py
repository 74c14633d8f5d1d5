"""A batch of a table as arrays, and the terms into which its columns expand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array
from transfer_cvx.tables.columns import Columns
from transfer_cvx.tables.reading import Progress, Table
from transfer_cvx.tables.text import label, parse_numbers

GAP = ""
SPARSE_BEYOND = 8  # terms per column


@dataclass(frozen=True)
class Term:
    """One feature: a column's number or, with a `level`, whether the column has that value.

    The level `GAP` marks the rows where the value is missing, in either kind of column.
    """

    column: str
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level or '(missing)'}"


class Labels(NamedTuple):
    """A column of categories: row i holds `levels[codes[i]]`."""

    levels: list[str]
    codes: NDArray[Any]

    def present(self) -> list[str]:
        return [self.levels[code] for code in np.flatnonzero(np.bincount(self.codes))]


@dataclass(frozen=True)
class Cells:
    """Feature columns of some rows. `numbers` is NaN where a value is missing."""

    columns: Columns
    numbers: Array
    labels: list[Labels]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Cells":
        labels = [Labels(levels, codes[rows]) for levels, codes in self.labels]
        return Cells(self.columns, self.numbers[rows], labels)

    @cached_property
    def _holed(self) -> NDArray[np.intp]:
        """The numeric columns that have a gap."""
        return np.flatnonzero(np.isnan(self.numbers).any(axis=0))

    def indicators(self) -> Iterator[Term]:
        """The gaps and categories that occur."""
        for at in self._holed:
            yield Term(self.columns.numbers[at], GAP)
        for column, labels in zip(self.columns.categories, self.labels, strict=True):
            yield from (Term(column, level) for level in labels.present())

    def gaps(self) -> NDArray[np.bool_]:
        """Which rows lack a value."""
        found = np.logical_or.reduce(np.isnan(self.numbers[:, self._holed]), axis=1)
        for levels, codes in self.labels:
            if GAP in levels:
                found |= codes == levels.index(GAP)
        return found

    def matrix(self, indicators: dict[Term, int], fill: Array) -> Any:
        """The numbers with `fill` in their gaps, then a 0/1 column at each indicator's place.

        The result is sparse if there are many categories.
        """
        numbers, (n, k) = self.numbers, self.numbers.shape
        marks = []
        if self._holed.size:
            holes = np.isnan(numbers)
            numbers = np.where(holes, fill, numbers)
            for at in self._holed:
                if (place := indicators.get(Term(self.columns.numbers[at], GAP))) is not None:
                    marks.append(np.where(holes[:, at], place, -1))
        for column, (levels, codes) in zip(self.columns.categories, self.labels, strict=True):
            marks.append(np.array([indicators.get(Term(column, v), -1) for v in levels])[codes])
        if not indicators:
            return numbers
        places = np.array(marks, np.intp).reshape(-1, n)
        rows, places = np.nonzero(places >= 0)[1], places[places >= 0]
        if len(indicators) > SPARSE_BEYOND * (k + len(self.labels) + 1):
            ones = sparse.coo_array((np.ones(len(rows)), (rows, places)), (n, len(indicators)))
            return sparse.hstack([sparse.coo_array(numbers), ones], format="csr")
        X = np.empty((n, k + len(indicators)), order="F")
        X[:, :k], X[:, k:] = numbers, 0.0
        X[rows, k + places] = 1.0
        return X


@dataclass(frozen=True)
class Batch:
    """Some rows of `table`, of which `start` came before and about `expected` exist."""

    table: Table
    frame: pl.DataFrame
    start: int
    expected: float

    def cells(self, columns: Columns) -> Cells:
        missing = self.table.options.missing
        labels = [self.labels(name, missing) for name in columns.categories]
        return Cells(columns, self.numbers(columns.numbers), labels)

    def numbers(self, names: Sequence[str]) -> Array:
        """Columns as floats, NaN where missing. Anything else is an error."""
        height = self.frame.height
        frame = pl.DataFrame([self.frame.get_column(self.table.place(name)) for name in names])
        text = [at for at, kind in enumerate(frame.dtypes) if kind == pl.String]
        if names and not text:
            values = frame.to_numpy(writable=True)
        else:
            values = np.empty((height, len(names)), order="F")
            typed = sorted({*range(len(names))} - {*text})
            values[:, typed] = frame[:, typed].to_numpy() if typed else 0.0
        if text:  # as one series, since a call for each of thousands of columns is slow
            cells = pl.concat(frame[:, text].get_columns())
            parsed, wrong = parse_numbers(cells, self.table.decimal, self.table.options.missing)
            if wrong is not None:
                raise self._not_a_number(names[text[wrong // height]], wrong % height)
            values[:, text] = parsed.to_numpy().reshape(len(text), height).T
        if self.table.options.na:
            values[np.isin(values, self.table.options.sentinels)] = np.nan
        if (infinite := np.isinf(values)).any():
            row, at = np.argwhere(infinite)[0].tolist()
            raise self.error(names[at], row, "is infinite; correct it, or leave the cell empty")
        return values

    def labels(self, name: str, missing: frozenset[str]) -> Labels:
        column = self.frame.get_column(self.table.place(name)).fill_null(GAP)
        spellings = column.unique().to_list()
        meanings = [GAP if (text := label(cell)) in missing else text for cell in spellings]
        levels = {level: code for code, level in enumerate(sorted(set(meanings)))}
        codes = np.array([levels[meaning] for meaning in meanings])
        return Labels(list(levels), codes[column.cast(pl.Enum(spellings)).to_physical().to_numpy()])

    def error(self, name: str, row: int, problem: str) -> ValueError:
        value = str(self.frame[row, self.table.place(name)])
        return ValueError(
            f"{self.table.path}, column {name!r}, data row {self.start + row + 1}: "
            f"{value[:60]!r} {problem}"
        )

    def _not_a_number(self, name: str, row: int) -> ValueError:
        value = self.frame[row, self.table.place(name)]
        if re.fullmatch(r"[-+]?\d+[.,]\d+", value.strip()):
            if mark := self.table.decimal:
                problem = f"lacks the decimal mark {mark!r} of the other numbers; write all alike"
                return self.error(name, row, problem)
            problem = "has a comma that may mark decimals or thousands; settle it with "
            return self.error(name, row, problem + "--decimal , or --decimal .")
        remedy = "correct it, declare it missing with --na, or see --categorical and --drop"
        return self.error(name, row, f"is not a number; {remedy}")


def batches(
    table: Table, numbers: Sequence[str] = (), progress: Progress = None
) -> Iterator[Batch]:
    start = 0
    for frame, share in table.frames(numbers, progress):
        yield Batch(table, frame, start, (start + frame.height) / share)
        start += frame.height
