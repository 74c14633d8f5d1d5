"""Rows that are the sum of other rows, told from coincidences by how exact and how large they are.

A run of rows x with sum S, in a column recorded to the nearest u, is hit by chance with

    chance = u / |S| * sum(x^2) / S^2

The first factor is the chance of the last digits. The second, about one over the run's length,
is that of a row so large, even under a tail as heavy as 1/x. The rule is ours, and a rule of thumb.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from transfer_cvx._typing import Array

COLUMNS = 8  # watched, y among them
FIRST, LARGEST, LAST = 128, 128, 4  # rows kept
DOUBT = 2e-4  # the chance below which a coincidence is not believed
DIGITS = 7  # that single precision keeps
LONG_RUN = 4  # in a doubling series each row is nearly a total, of a run that counts as 3


class Totals:
    """Watches one table's numbers go by, keeping a few rows and the running sums before each."""

    def __init__(self, width: int) -> None:
        self._count, self._sums = 0, np.zeros((2, width))  # of x and of x^2
        self._floor = 0.0  # which a y must pass to be among the largest
        self._rows, self._names = np.zeros(0, np.intp), np.zeros(0, np.intp)
        self._values, self._before = np.zeros((0, width)), np.zeros((0, 2, width))

    def add(self, columns: list[Array], names: NDArray[np.intp]) -> None:
        """Take a batch's columns, y first, and the numbers by which to call its rows."""
        if not len(names):
            return
        new = _worth_keeping(columns[0], self._floor)
        values, parts = np.empty((len(new), len(columns))), np.empty((len(new), *self._sums.shape))
        room = np.empty(len(names))
        with np.errstate(over="ignore", invalid="ignore"):
            for at, x in enumerate(columns):
                if np.isnan(sums := np.add.reduceat(x, new)).any():
                    x = np.where(np.isnan(x), 0.0, x)
                    sums = np.add.reduceat(x, new)
                values[:, at] = x[new]
                parts[:, :, at] = np.transpose([sums, np.add.reduceat(np.square(x, out=room), new)])
            running = np.cumsum([self._sums, *parts], axis=0)
        rows, values = np.append(self._rows, self._count + new), np.vstack([self._values, values])
        kept = _worth_keeping(values[:, 0])
        self._rows, self._values = rows[kept], values[kept]
        self._floor = np.sort(np.abs(self._values[:, 0]))[-LARGEST:][0] * (len(kept) >= LARGEST)
        self._names = np.append(self._names, names[new])[kept]
        self._before = np.concatenate([self._before, running[:-1]])[kept]
        self._count, self._sums = self._count + len(names), running[-1]

    def found(self) -> list[int]:
        """The rows that are totals beyond reasonable doubt."""
        if self._count < 3:
            return []
        with np.errstate(all="ignore"):
            # Features go together, and are more often regular, so each counts for half its digits.
            each = [self._chances(at) ** (0.5 if at else 1) for at in _unrelated(self._values)]
        if not each:
            return []
        chance = len(each) * np.prod(each, axis=0)
        grand, of_run = chance[:, 0], 2 * chance[:, 1:].min(axis=1)
        at_an_end = np.isin(self._rows, (0, self._count - 1))
        totals = (grand < 1) & (grand * np.where(at_an_end, 2 / self._count, 1) < DOUBT)
        totals |= _too_many(of_run, self._count)
        totals[:FIRST] |= _too_many(of_run[:FIRST], min(FIRST, self._count))
        totals[self._tiling(2 * chance[:, 1:])] = True
        return self._names[totals].tolist()

    @property
    def _edges(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where kept rows begin or end, and each place's first index among beginnings then ends."""
        return np.unique(np.append(self._rows, self._rows + 1), return_index=True)

    def _tiling(self, chance: Array) -> list[int]:
        """Totals whose runs cover the table, but for a row at an end. Their chances multiply."""
        best: dict[int, tuple[float, list[int]]] = {0: (1.0, []), 1: (1.0, [])}
        at, edge = np.nonzero(chance < 0.5)
        rows, edges = self._rows[at], self._edges[0][edge]
        starts, ends = np.minimum(rows, edges), np.maximum(rows + 1, edges)
        for start, end, row, own in sorted(zip(starts, ends, at, chance[at, edge], strict=True)):
            if start in best:
                longer = best[start][0] * own, [*best[start][1], int(row)]
                best[end] = min(best.get(end, longer), longer)
        least, totals = min(best.get(self._count - spare, (1.0, [])) for spare in (0, 1))
        return totals if least < DOUBT else []

    def _chances(self, at: int) -> Array:
        """For each kept row, the chance of its match with all the others, then with each run.

        A run lies between the row and an edge of another kept row.
        """
        x, before = self._values[:, at], self._before[:, :, at]
        own = np.column_stack([x, x * x])
        after = before + own
        edges, first = self._edges
        sums = np.vstack([before, after])[first]
        above = edges <= self._rows[:, None]
        total, squares = (
            np.column_stack(
                [
                    self._sums[power, at] - own[:, power],
                    np.where(
                        above,
                        before[:, [power]] - sums[:, power],
                        sums[:, power] - after[:, [power]],
                    ),
                ]
            )
            for power in (0, 1)
        )
        size = np.abs(x)[:, None]
        unit, usual = (np.maximum(step, size / 10**DIGITS) for step in _steps(x))
        length, miss = total**2 / squares, np.abs(total - x[:, None]) / unit
        # Parts that were rounded after they were added may miss their total by a little.
        matches = miss < np.where(length > LONG_RUN, np.sqrt(length), 0.5)
        matches &= (squares > 0) & (np.abs(length - 1) > 0.05)  # more than one row's copy
        matches &= ((x[:, None] == x).sum(axis=1) <= 2)[:, None]  # a usual value is no surprise
        chance = (usual + 2 * miss * unit) / size / np.maximum(length, 1)
        if x.min() < 0 < x.max():  # sums that wander pass the same value again and again
            chance[:, 0] *= self._count
            chance[:, 1:] *= len(edges)
        return np.where(matches, np.minimum(chance, 1.0), 1.0)


def _worth_keeping(y: Array, floor: float = 0.0) -> NDArray[np.intp]:
    """The first rows show short runs, and the largest are the totals of long ones."""
    size, rows = np.abs(y), len(y)
    large = np.flatnonzero(size > floor)
    largest = large[np.argpartition(size[large], max(len(large) - LARGEST, 0))[-LARGEST:]]
    return np.unique(np.r_[: min(FIRST, rows), largest, max(rows - LAST, 0) : rows])


def _steps(x: Array) -> tuple[float, float]:
    """The largest steps of which all values, and most values, are multiples."""
    step = 10.0 ** (np.floor(np.log10(np.abs(x).max())) - 11)
    whole = np.round(x[x != 0] / step).astype(np.int64)
    shared = np.gcd.reduce([np.roll(whole, by) for by in range(3)])
    return float(step * np.gcd.reduce(whole)), float(step * np.median(shared))


def _unrelated(values: Array) -> list[int]:
    """The columns that vary, less those that are mostly a multiple of an earlier one."""
    kept: list[int] = []
    for at in np.flatnonzero(np.ptp(values, axis=0) > 0).tolist():
        ratios = (values[:, kept] / values[:, [at]])[values[:, at] != 0]
        alike = np.isclose(ratios, np.median(ratios, axis=0), rtol=1e-3, atol=0) & (ratios != 0)
        if not (alike.mean(axis=0) > 0.5).any():
            kept.append(at)
    return kept


def _too_many(chances: Array, rows: int) -> NDArray[np.bool_]:
    """The m best matches, if a Poisson count of coincidences among `rows` would not reach m."""
    ordered, m = np.sort(chances), np.arange(1, len(chances) + 1)
    tails = m * gammainc(m, rows * ordered)
    return (chances <= ordered[tails.argmin()]) & (tails.min() < DOUBT)
