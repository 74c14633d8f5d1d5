"""Real data as a scenario: train on a few target rows and test on the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import Draw, relative_weights
from transfer_cvx.bench.methods import least_squares
from transfer_cvx.data.containers import check_features
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Rows, Sample, take_rows

MAX_TEST_ROWS = 20_000  # more would cost time and barely narrow a standard error


@dataclass(frozen=True, eq=False)
class Holdout:
    """Repeated hold-out on target rows only. Every draw has all of every source.

    Parameters
    ----------
    name : str
    sources : mapping of name to Rows or Moments
        Give Moments to summarise a large source once. Columns are in the target's order.
    target : Rows
        Rows of zero weight are left out.
    n_target : int
        Target rows to train on; the rest are held out.
    excess : bool
        Subtract the error of the best linear fit to the held-out rows, which leaves the excess
        risk. That fit flatters itself unless held-out rows far outnumber features.

    Examples
    --------
    >>> rows = Rows(np.arange(10.0)[:, None], np.arange(10.0))
    >>> draw = Holdout("line", {"old": rows}, rows, n_target=3).draw(np.random.default_rng(0))
    >>> len(draw.target.y), draw.pool
    (3, 10)
    """

    name: str
    sources: Mapping[str, Rows | Moments]
    target: Rows
    n_target: int
    excess: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.n_target < len(self._pool.y):
            raise ValueError(
                f"n_target is {self.n_target}, but the target has {len(self._pool.y)} rows; "
                "train on at least one and leave at least one to hold out."
            )
        columns = check_features(self.target.X)[1]
        for name, source in self.sources.items():
            own = (
                source.feature_names if isinstance(source, Moments) else check_features(source.X)[1]
            )
            if own and columns and own != columns:
                raise ValueError(
                    f"Source {name!r} has the columns {own} but the target {columns}; "
                    "give every domain the same columns in the same order."
                )

    @property
    def measure(self) -> str:
        return "excess risk on held-out rows" if self.excess else "held-out mean squared error"

    @cached_property
    def _pool(self) -> Rows:
        sample = Sample.of(*self.target)
        sample.refuse_non_finite()
        rows = sample.select().read()
        return Rows(rows.X, rows.y, rows.weight)

    def draw(self, rng: np.random.Generator) -> Draw:
        order = rng.permutation(len(self._pool.y))
        train, test = (
            take_rows(self._pool, index)
            for index in (order[: self.n_target], order[self.n_target :][-MAX_TEST_ROWS:])
        )
        weights = relative_weights(test)

        def errors(model: Any) -> Array:
            return weights * (test.y - np.ravel(model.predict(test.X))) ** 2

        floor = errors(least_squares(Moments.from_arrays(*test))) if self.excess else 0.0
        return Draw(self.sources, train, lambda model: errors(model) - floor, len(order))
