"""A saved model applied to a table, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from transfer_cvx._typing import Array
from transfer_cvx.data.cells import Term
from transfer_cvx.data.containers import spans
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.tables.batches import batches
from transfer_cvx.tables.output import FilePath
from transfer_cvx.tables.reading import Progress, ReadOptions, Table
from transfer_cvx.tables.saving import read_model


@dataclass(frozen=True)
class Predicted:
    """A batch with its predictions, followed by interval ends if they were asked for."""

    frame: pl.DataFrame
    values: Array
    incomplete: int
    unseen: int


class Predictor:
    """A model file, ready for tables whose columns are matched to its own by name."""

    def __init__(self, path: FilePath) -> None:
        self.result, _ = read_model(path)
        names = self.result.feature_names
        if not names:
            raise ValueError(f"{path} does not name its features; fit it on a data frame")
        # A model saved from Python knows no stand-in for a gap, so such rows get no prediction.
        unknown = np.full(len(names), np.nan)
        self.fills_gaps = self.result.encoding is not None
        self.encoding = self.result.encoding or Encoding("", tuple(map(Term, names)), unknown)

    def open(self, path: Path, options: ReadOptions) -> Table:
        wanted = [*self.encoding.columns.numbers, *self.encoding.columns.categories]
        table = Table(path, wanted, options)
        for name in wanted:
            table.place(name)
        return table

    def run(
        self, table: Table, level: float | None, progress: Progress = None
    ) -> Iterator[Predicted]:
        for batch in batches(table, progress=progress):
            cells = batch.cells(self.encoding.columns)
            values, unseen = [], 0
            for span in spans(len(cells), len(self.encoding.terms)):
                X, new = self.encoding.features(cells[span])
                values.append(self._predict(X, level))
                unseen += int(new.sum())
            yield Predicted(batch.frame, np.vstack(values), int(cells.gaps().sum()), unseen)

    def _predict(self, X: Array, level: float | None) -> Array:
        values = np.full((len(X), 1 if level is None else 3), np.nan)
        known = slice(None) if self.fills_gaps else ~np.isnan(X).any(axis=1)
        values[known, 0] = self.result.predict(X[known])
        if level is not None:
            values[known, 1:] = self.result.predict_interval(X[known], level)
        return values


def predict_table(
    model: FilePath, table: FilePath, level: float | None = None, options: ReadOptions | None = None
) -> Array:
    """What `transfer-cvx predict` computes, as an array.

    Parameters
    ----------
    model, table : str or path
    level : float, optional
        Of prediction intervals, such as 0.95.
    options : ReadOptions, optional

    Returns
    -------
    ndarray of shape (n,), or with `level` (n, 3): the prediction, then its interval.
    """
    predictor = Predictor(model)
    parts = predictor.run(predictor.open(Path(table), options or ReadOptions()), level)
    values = np.vstack([np.zeros((0, 1 if level is None else 3)), *(p.values for p in parts)])
    return values[:, 0] if level is None else values
