"""Two ellipsoids need no iterative solver: one eigendecomposition and a root in one variable.

Every answer minimises `q1 + m q2` for some multiplier m. In the pencil's coordinates that
minimiser is explicit, and as m grows q1 rises while q2 falls.
"""

import math

from transfer_cvx._typing import Array
from transfer_cvx.geometry.solvers.problem import Pair, Problem, Solution

LOG_RANGE = 140.0  # multipliers of exp(-140) and exp(140) stand for 0 and infinity
MAX_STEPS = 100  # bisection alone needs 50
INSIDE = 1 - 1e-9  # aim just within a bound, so that rounding leaves the point in the set


class Path:
    """The minimisers of `q1 + m q2`, from the first centre (m = 0) to the second."""

    def __init__(self, pair: Pair) -> None:
        pencil = pair.pencil
        self.pair, first = pair, pencil.first[pencil.shared]
        self.ratio = pencil.second[pencil.shared] / first
        self.mass = first * pencil.gap[pencil.shared] ** 2
        total = float(self.mass.sum())
        self.typical = float(self.mass.dot(self.ratio)) / total if total else 1.0

    def at(self, m: float) -> tuple[float, float, float]:
        """`q1`, `q2` and `-dq2/dm`, which is also `dq1/dm` over m."""
        kept = 1 / (1 + m * self.ratio)
        pulled = self.ratio * kept
        weighted = self.mass * pulled
        first, second = float(weighted.dot(pulled)), float(weighted.dot(kept))
        return m * m * first, second, 2 * float(weighted.dot(pulled * kept))

    def point(self, m: float) -> Array:
        pair, pencil = self.pair, self.pair.pencil
        first, second = pencil.first, m * pencil.second
        # Step from the nearer centre: a tiny set far from the other would drown in rounding.
        if m * self.typical <= 1:
            start, step = pair.first.center, -second
        else:
            start, step = pair.second.center, first
        if len(first) < len(start):  # drop what neither form sees
            start = pencil.basis.dot(pencil.cobasis.dot(start))
        return start + pencil.basis.dot(pencil.gap * step / (first + second))

    def root(self, up: int, down: int, level: float, m: float) -> float:
        """Solve `q1**up / q2**down = level` from `m`: Newton in log m, kept in a bracket."""
        low, high, goal = -LOG_RANGE, LOG_RANGE, math.log(level)
        at = min(max(math.log(m), -LOG_RANGE / 2), LOG_RANGE / 2)
        last = math.inf
        for _ in range(MAX_STEPS):
            m = math.exp(at)
            q1, q2, fall = self.at(m)
            if not (q1 > 0 and q2 > 0):  # concentric wherever both forms see
                break
            miss = up * math.log(q1) - down * math.log(q2) - goal
            if abs(miss) < 1e-10 or high - low < 1e-13:
                break
            low, high = (low, at) if miss > 0 else (at, high)
            step = miss / (m * fall * (up * m / q1 + down / q2) or 1e-300)
            if not low < at - step < high or abs(step) > last / 1.5:
                step = at - (low + high) / 2
            at, last = at - step, abs(step)
        return m


class ExactSolver:
    def solve(self, problem: Problem) -> Solution:
        # Each search starts from the multiplier that would be right for proportional forms.
        path, (b1, b2) = Path(problem.pair), problem.bounds
        if problem.weights is None:
            m = path.root(1, 1, b1 / b2, math.sqrt(b1 / b2 / path.typical))
        else:
            w1, w2 = problem.weights
            m = max(w2 / w1, math.exp(-LOG_RANGE)) if w1 else math.exp(LOG_RANGE)
            q1, q2, _ = path.at(m)
            if q2 > b2:
                m = path.root(0, 1, 1 / (b2 * INSIDE), math.sqrt(q2 / b2) / path.typical)
            elif q1 > b1:
                m = path.root(1, 0, b1 * INSIDE, math.sqrt(b1 / q1) / path.typical)
        return Solution(path.point(m), m)
