"""Ways to split target rows so that those held out are as new as future rows will be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import as_least_squares, judged_moments
from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.errors import Residuals, discount
from transfer_cvx.data.errors.components import Codes
from transfer_cvx.data.errors.order import copies, is_series
from transfer_cvx.data.labels import group_codes
from transfer_cvx.data.probe import Probe
from transfer_cvx.data.sample import Rows, Sample

MAX_TEST_ROWS = 20_000  # more would cost time and barely narrow a standard error
# A window that is short enough ends within this share of the rows, and leaves the rest to test on.
TRAIN_SHARE = 0.8


class Parts(NamedTuple):
    """Row numbers, and the size of the `pool` that those in `test` stand for."""

    train: Codes
    test: Codes
    pool: int


@dataclass(frozen=True)
class RandomRows:
    """Independent rows."""

    count: int
    cause: str = "rows"

    @property
    def most(self) -> int:
        """The most rows to train on."""
        return self.count - 1

    def parts(self, size: int, rng: np.random.Generator) -> Parts:
        order = rng.permutation(self.count)
        return Parts(order[:size], order[size:][-MAX_TEST_ROWS:], self.count)

    def design_effect(self, test: Codes, losses: Array) -> float:
        """The variance of the mean of these rows' losses, over that of independent ones."""
        return 1.0


@dataclass(frozen=True, eq=False)
class WholeGroups:
    """Random groups train, the last one cut short to give the size. The other groups test."""

    groups: Codes
    cause: str

    @property
    def most(self) -> int:
        """Two groups must be left, whichever they are, to show how much groups differ."""
        return int(np.sort(np.bincount(self.groups))[:-2].sum())

    def parts(self, size: int, rng: np.random.Generator) -> Parts:
        turn = rng.permutation(self.groups.max() + 1)[self.groups]
        order = np.argsort(turn, kind="stable")
        test = order[turn[order] > turn[order[size - 1]]]
        # Rows, not groups, are thinned, so that large groups leave room for others.
        stride = 1 + (len(test) - 1) // MAX_TEST_ROWS
        return Parts(np.sort(order[:size]), test[::stride], len(order) // stride)

    def design_effect(self, test: Codes, losses: Array) -> float:
        return _design_effect(losses, self.groups[test], None)


@dataclass(frozen=True, eq=False)
class LaterRows:
    """A window placed at random trains. Rows after its last time test."""

    times: Codes
    cause: str
    groups: Codes | None = None

    @property
    def most(self) -> int:
        return int(np.count_nonzero(self.times < self.times.max()))

    def parts(self, size: int, rng: np.random.Generator) -> Parts:
        latest = max(size, min(int(TRAIN_SHARE * len(self.times)), self.most))
        end = rng.integers(size, latest, endpoint=True)
        order = np.lexsort((rng.random(len(self.times)), self.times))
        later = order[self.times[order] > self.times[order[end - 1]]]
        test = later[:: 1 + (len(later) - 1) // MAX_TEST_ROWS]
        return Parts(order[end - size : end], test, len(test))

    def design_effect(self, test: Codes, losses: Array) -> float:
        groups = None if self.groups is None else self.groups[test]
        return _design_effect(losses, groups, self.times[test])


Split = RandomRows | WholeGroups | LaterRows


def split_of(rows: Rows) -> Split:
    """By the rows' times, or else their groups, or else the dependence that they show.

    A time or a group that all the rows share says nothing.
    """
    groups = None if rows.sample_group is None else group_codes(rows.sample_group)
    if rows.sample_time is not None:
        times = np.unique(rows.sample_time, return_inverse=True)[1]
        if times.any():
            return LaterRows(times, "times", groups)
    if groups is not None and groups.any():
        return WholeGroups(groups, "groups")
    plain = as_least_squares(rows)._replace(sample_group=None, sample_time=None)
    if moments := judged_moments(plain):
        residuals = moments.residuals(Probe.of(Sample.of(*plain)))
        if copies(residuals) is not None:
            table = np.column_stack([as_dense(rows.X), rows.y])
            return WholeGroups(np.unique(table, axis=0, return_inverse=True)[1].ravel(), "copies")
        if is_series(residuals):
            return LaterRows(np.arange(len(rows.y)), "order")
    return RandomRows(len(rows.y))


def _design_effect(losses: Array, groups: Codes | None, times: Codes | None) -> float:
    """A mean is the fit of an intercept alone, so its errors are judged like any domain's."""
    probe = Probe.of(Sample.of(np.zeros((len(losses), 1)), losses, None, groups, times))
    mean, covariance = np.array([0, losses.mean()]), np.diag([0, losses.var()])
    found = discount(Residuals.of(probe, mean, covariance))
    return found.mean_effect * found.noise if found else 1.0
