"""Every program's answer lies on the path  w(m) = argmin q1 + m q2,  so it is one root in m."""

import math

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.loss import Sum
from transfer_cvx.geometry.likelihood.newton import least, member_near
from transfer_cvx.geometry.likelihood.problem import LossProblem, LossSolution

LOG_RANGE, STRIDE = 40.0, 2.0
# An excess below this, in nats, is at its end of the path.
ARRIVED = 1e-9


def solve(problem: LossProblem) -> LossSolution:
    path, (b1, b2) = LossPath(problem), problem.bounds
    if problem.weights is None:
        at = path.root((1 / b1, -1 / b2), 0)
    elif not problem.weights[0]:
        at = path.root((1 / b1, 0), 1)
    else:
        at = math.log(problem.weights[1] / problem.weights[0])
        ours, theirs = problem.levels(path.point(at))
        if max(ours, theirs) > 1:
            at = path.root((1 / b1, 0), 1) if ours > 1 else path.root((0, -1 / b2), -1)
    return LossSolution(problem.within_bounds(path.point(at)), _prices(at))


class LossPath:
    """w(m) by log m, along which q1 rises and q2 falls."""

    def __init__(self, problem: LossProblem) -> None:
        self.problem = problem
        # Under separation both ends are far out, where Newton's method sees no curvature.
        self.starts = [*problem.bests, member_near(0 * problem.bests[0], problem.hypotheses)]
        self.found: dict[float, Array] = {}

    def point(self, at: float) -> Array:
        if at not in self.found:
            nearest = sorted(self.found, key=lambda known: abs(known - at))[:1]
            starts = [self.found[known] for known in nearest] or self.starts
            loss = Sum(self.problem.losses, _prices(at))
            self.found[at] = least(loss, self.problem.hypotheses, starts)
        return self.found[at]

    def root(self, factors: tuple[float, float], goal: float) -> float:
        """Where  factors . (q1, q2),  which rises, is `goal`; or else the nearer end."""
        from scipy.optimize import brentq  # slow to import, and least squares never needs it

        def gap(at: float) -> float:
            miss = float(np.dot(factors, self.problem.excess(self.point(at)))) - goal
            return miss if abs(miss) > ARRIVED else 0.0

        near, (step, falling) = 0.0, (-STRIDE, 0) if gap(0.0) > 0 else (STRIDE, 1)
        while abs(near) < LOG_RANGE:
            if gap(near) * gap(near + step) <= 0:
                return float(brentq(gap, near, near + step, xtol=1e-8))
            near += step
            if self.problem.excess(self.point(near))[falling] < ARRIVED * math.exp(-STRIDE):
                break
        return near


def _prices(at: float) -> tuple[float, float]:
    return math.exp(-at / 2), math.exp(at / 2)
