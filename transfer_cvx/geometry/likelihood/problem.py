"""What goes into every solver for two likelihoods, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.loss import Loss
from transfer_cvx.geometry.solvers import HypothesisClass


@dataclass(frozen=True)
class LossProblem:
    """A program in the excesses  q_k = loss_k - loss_k(best_k),  over the members of a class.

    With no `weights`, feasibility: minimise  max(q1 / b1, q2 / b2),  which is at most 1 where the
    sets meet. With them: minimise  w1 q1 + w2 q2  subject to  q1 <= b1  and  q2 <= b2,  of which
    `inside` must be a solution with room to spare. There, b2 may be infinite.
    """

    losses: tuple[Loss, Loss]
    bests: tuple[Array, Array]
    hypotheses: HypothesisClass | None
    bounds: tuple[float, float]
    weights: tuple[float, float] | None = None
    inside: Array | None = None

    @cached_property
    def floors(self) -> Array:
        return np.array([loss.value(w) for loss, w in zip(self.losses, self.bests, strict=True)])

    def excess(self, point: Array) -> Array:
        return np.array([loss.value(point) for loss in self.losses]) - self.floors

    def levels(self, point: Array) -> Array:
        """Each excess over its bound."""
        return self.excess(point) / self.bounds

    def objective(self, point: Array) -> float:
        if self.weights is None:
            return float(self.levels(point).max())
        return float(self.excess(point).dot(self.weights))

    def within_bounds(self, point: Array) -> Array:
        """`point`, or else the nearest to it on the line to `inside` that keeps the bounds."""
        if self.inside is None:
            return point
        return pulled(point, self.inside, lambda w: self.levels(w).max())


@dataclass(frozen=True)
class LossSolution:
    """A solver's claim: a point, and `prices` p for which it minimises  p1 q1 + p2 q2."""

    point: Array
    prices: tuple[float, float]


def pulled(point: Array, inside: Array, level: Callable[[Array], float]) -> Array:
    """The first point on the line from `point` to `inside` whose convex `level` is at most 1."""
    if level(point) <= 1:
        return point
    from scipy.optimize import brentq  # slow to import, and least squares never needs it

    step = point - inside
    share = brentq(lambda t: min(level(inside + t * step), 1e3) - 1, 0, 1 + 1e-9, xtol=1e-15)
    return inside + share * step
