"""Real data as a scenario: train on a few target rows and test on the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import Draw, relative_weights
from transfer_cvx.bench.methods import least_squares
from transfer_cvx.bench.splits import Split, split_of
from transfer_cvx.data.containers import check_features
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Rows, Sample, take_rows


@dataclass(frozen=True, eq=False)
class Holdout:
    """Repeated hold-out on target rows only. Every draw has all of every source.

    Parameters
    ----------
    name : str
    sources : mapping of name to Rows or Moments
        Give Moments to summarise a large source once. Columns are in the target's order.
    target : Rows
        Rows of zero weight are left out. With times, or in an order that shows dependence, a
        window trains and later rows test. With groups, or many copies, whole groups test.
    n_target : int
        Target rows to train on.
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
        if self.n_target > self.split.most:
            raise ValueError(
                f"n_target is {self.n_target}, but the target's {self.split.cause} allow at most "
                f"{self.split.most}: two whole groups, or a later time, must be left to hold out."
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
        return usable_rows(self.target)

    @cached_property
    def split(self) -> Split:
        """How the rows are split. Its `cause` is rows, groups, copies, times or order."""
        return split_of(self._pool)

    def draw(self, rng: np.random.Generator) -> Draw:
        parts = self.split.parts(self.n_target, rng)
        train, test = take_rows(self._pool, parts.train), take_rows(self._pool, parts.test)
        weights = relative_weights(test)

        def errors(model: Any) -> Array:
            return weights * (test.y - np.ravel(model.predict(test.X))) ** 2

        floor = errors(least_squares(Moments.from_arrays(*test))) if self.excess else 0.0
        effect = partial(self.split.design_effect, parts.test)
        return Draw(
            self.sources, train, lambda model: errors(model) - floor, parts.pool, None, effect
        )


def usable_rows(target: Rows) -> Rows:
    """The rows of positive weight, checked and as arrays."""
    sample = Sample.of(*target)
    sample.refuse_non_finite()
    rows = sample.select().read()
    return Rows(rows.X, rows.y, rows.weight, rows.group, rows.time)
