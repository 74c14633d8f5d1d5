"""Confidence sets by likelihood ratio, for Algorithms 1 and 2.

    {w : loss(w) - min loss <= bound}

They are convex, and exist under separation, where the minimum is only approached. Without side
constraints, every program is solved on the path  w(m) = argmin target's loss + m source's loss.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.loss import MOST_STEPS, SETTLED, Loss, Sum, descend, minimise
from transfer_cvx.geometry.algorithms import Overlap
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.linear.calibration import ALLOWANCE
from transfer_cvx.linear.sets import LinearClass, least_member

LOG_RANGE = 25.0


def wilks_bound(rank: int, inflation: float, tau: float) -> float:
    """ALLOWANCE inflation chi-square(rank; 1 - tau) / 2,  for a dispersion and design effect."""
    return ALLOWANCE * inflation * float(chdtri(max(rank, 1), tau)) / 2


@dataclass(frozen=True)
class LikelihoodSet:
    """The members of a class whose loss is within `bound` of that of the `best`."""

    loss: Loss
    best: Array
    bound: float
    allowed: LinearClass

    @classmethod
    def of(
        cls, loss: Loss, bound: float, allowed: LinearClass, start: Array, settled: float = SETTLED
    ) -> "LikelihoodSet":
        return cls(loss, least(loss, allowed, start, settled), bound, allowed)

    @cached_property
    def floor(self) -> float:
        return self.loss.value(self.best)

    def excess(self, point: Array) -> float:
        return max(self.loss.value(point) - self.floor, 0.0)

    def resized(self, factor: float) -> "LikelihoodSet":
        return replace(self, bound=self.bound * factor)

    def towards(self, point: Array) -> Array:
        """`point`, or else the member that is nearest to it on the line to `best`."""
        if self.excess(point) <= self.bound:
            return point
        step = self.best - point
        return point + step * brentq(lambda t: self.excess(point + t * step) - self.bound, 0, 1)

    def overlap(self, source: "LikelihoodSet") -> Overlap[Array]:
        """The paper's "any h" is the common member of least loss on both samples together."""
        path = Path(self, source)
        touch = path.root(1, 1, 0)
        scale = max(path.levels(touch))
        if scale > 1:
            return Overlap(None, scale)
        ours, theirs = path.levels(0.0)
        at = path.root(1, 0, 1) if ours > 1 else path.root(0, 1, -1) if theirs > 1 else 0.0
        return Overlap(path.point(at), scale)

    def best_for(self, source: "LikelihoodSet") -> Array:
        path = Path(self, source)
        return path.point(path.root(1, 0, 1))


class Path:
    """w(m) by log m, along which the target's excess rises and the source's falls."""

    def __init__(self, target: LikelihoodSet, source: LikelihoodSet) -> None:
        self.target, self.source, self.found = target, source, {LOG_RANGE + 1: source.best}

    def point(self, at: float) -> Array:
        if at not in self.found:
            loss = Sum([self.target.loss, self.source.loss], (math.exp(-at / 2), math.exp(at / 2)))
            start = self.found[min(self.found, key=lambda known: abs(known - at))]
            self.found[at] = least(loss, self.target.allowed, start)
        return self.found[at]

    def levels(self, at: float) -> tuple[float, float]:
        """Each excess over its bound."""
        point, target, source = self.point(at), self.target, self.source
        return target.excess(point) / target.bound, source.excess(point) / source.bound

    def root(self, ours: float, theirs: float, goal: float) -> float:
        """Where  ours * the target's level - theirs * the source's = goal,  or the nearer end."""

        def gap(at: float) -> float:
            return float(np.dot((ours, -theirs), self.levels(at))) - goal

        near, step = 0.0, -2.0 if gap(0.0) > 0 else 2.0
        while abs(near) < LOG_RANGE:
            if gap(near) * gap(near + step) <= 0:
                return float(brentq(gap, near, near + step, xtol=1e-9))
            near += step
        return near


def least(loss: Loss, allowed: LinearClass, start: Array, settled: float = SETTLED) -> Array:
    """The member of least loss. Under constraints, each of Newton's steps is a conic program."""
    if allowed.hypotheses is None:
        return minimise(loss, start, settled)
    point, value = start, math.inf
    for _ in range(MOST_STEPS):
        gradient, hessian = loss.derivatives(point)
        gram = factor(hessian + 1e-9 * hessian.trace() * np.eye(len(point)))
        center = point - gram.inverse.dot(gradient.dot(gram.inverse))
        member = least_member(
            Ellipsoid.from_root(center, gram.root, math.inf), allowed.solver, allowed.hypotheses
        )
        point, value, before = *descend(loss, point, value, member - point), value
        if before - value < max(settled, 1e-8):
            break
    return point
