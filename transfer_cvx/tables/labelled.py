"""A table's batches as labelled rows: cells, y, and any weights, groups and times."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from transfer_cvx.data.cells import Columns
from transfer_cvx.data.sample import Rows
from transfer_cvx.tables.batches import Batch, batches
from transfer_cvx.tables.columns import Roles
from transfer_cvx.tables.domain import check_limit
from transfer_cvx.tables.reading import Progress, Table
from transfer_cvx.tables.text import fold
from transfer_cvx.tables.times import Times

WIDE_CELLS = 100_000_000
TOTALS = {"total", "totals", "total:", "grand total", "sum"}


def labelled(
    tables: Iterable[Table], columns: Columns, roles: Roles, times: Times | None, progress: Progress
) -> Iterator[tuple[Batch, Rows]]:
    """The rows, in order, of the parts of one table. Their X is `Cells`."""
    y, weight, grouped = roles.y, roles.weight, None
    numbers = [*columns.numbers, y, *([weight] if weight else [])]
    for table in tables:
        if grouped is None:  # a group that was recognised need not be in every domain
            grouped = columns.group is not None and columns.group in table
        batch = None
        for batch in batches(table, numbers, progress):
            if batch.expected * len(columns.numbers) > WIDE_CELLS:  # sure to need moments
                check_limit(len(columns.numbers))
            weights = batch.numbers([weight])[:, 0] if weight else None
            if weight and weights is not None and (weights < 0).any():
                raise batch.error(weight, int((weights < 0).argmax()), "is a negative weight")
            groups = _text(batch, str(columns.group)) if grouped else None
            rows = Rows(batch.cells(columns), batch.numbers([y])[:, 0], weights, groups)
            yield batch, _timed(rows, batch, times) if times else rows
        if batch:
            _refuse_totals(batch)


def usable(rows: Rows) -> NDArray[np.bool_]:
    """Which rows have a y and, if there are weights, a positive one."""
    known = ~np.isnan(rows.y)
    return known if rows.sample_weight is None else known & (rows.sample_weight > 0)


def _text(batch: Batch, name: str) -> NDArray[Any]:
    return batch.frame.get_column(batch.table.place(name)).cast(pl.String).to_numpy()


def _timed(rows: Rows, batch: Batch, times: Times) -> Rows:
    values = times.read(batch)
    if (gaps := np.isnan(values) & usable(rows)).any():
        problem = "is a missing time; fill it in, or remove the row"
        raise batch.error(times.name, int(gaps.argmax()), problem)
    return rows._replace(sample_time=values)


def _refuse_totals(last: Batch) -> None:
    text = last.frame.select(pl.col(pl.String))
    for column in text.iter_columns():
        cell = column[-1]
        if cell and fold(cell) in TOTALS and (column == cell).sum() == 1:
            raise ValueError(f"{last.table.path} ends in a row of totals ({cell!r}); remove it")
