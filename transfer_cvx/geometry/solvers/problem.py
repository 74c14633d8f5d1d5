"""What goes into every solver and what comes out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.geometry.form import Form
from transfer_cvx.geometry.solvers.pencil import Pencil, diagonalise

# Side constraints: given a cvxpy expression for a point, the cvxpy constraints it must satisfy.
HypothesisClass = Callable[[Any], list[Any]]


@dataclass(frozen=True)
class Pair:
    """Two quadratic forms, which several problems may share.

    With side constraints, `members` holds each form's minimiser within the class, and a form's
    excess is counted from its value there.
    """

    first: Form
    second: Form
    hypotheses: HypothesisClass | None = None
    members: tuple[Array, Array] | None = None

    @cached_property
    def pencil(self) -> Pencil:
        return diagonalise(self.first, self.second)

    @cached_property
    def unseen(self) -> Array:
        """An orthonormal basis of the directions that neither form sees."""
        seen = self.pencil.cobasis
        return np.linalg.qr(seen.T, mode="complete")[0][:, len(seen) :]

    @cached_property
    def floors(self) -> tuple[float, float]:
        """The value of each form from which its excess is counted."""
        if self.members is None:
            return 0.0, 0.0
        first, second = self.members
        return self.first.squared_distance(first), self.second.squared_distance(second)

    def excess(self, point: Array) -> tuple[float, float]:
        first, second = self.first.squared_distance(point), self.second.squared_distance(point)
        return first - self.floors[0], second - self.floors[1]


@dataclass(frozen=True)
class Problem:
    """One of Remark 15's two programs, in the excesses `q1`, `q2` of a pair.

    With no `weights`, feasibility: minimise the slack `max(q1 / b1, q2 / b2)`, which is at most
    1 where the sets meet. With them, constrained least squares: minimise `w1 q1 + w2 q2` subject
    to `q1 <= b1` and `q2 <= b2`, which must be feasible. Bounds are positive; an infinite one is
    no constraint, and is for least squares only.
    """

    pair: Pair
    bounds: tuple[float, float]
    weights: tuple[float, float] | None = None

    @property
    def is_projection(self) -> bool:
        """Whether nothing but the class limits the point."""
        return min(self.bounds) == math.inf

    def objective(self, excess: tuple[float, float]) -> float:
        if self.weights is None:
            return max(excess[0] / self.bounds[0], excess[1] / self.bounds[1])
        return self.weights[0] * excess[0] + self.weights[1] * excess[1]


class StandardForm(Protocol):
    """A class as the points for which `b - A (point, auxiliary)` can lie in a cone."""

    @property
    def A(self) -> Array: ...

    @property
    def b(self) -> Array: ...

    def holds(self, point: Array) -> bool: ...

    def into_dual_cone(self, z: Array) -> Array: ...


@dataclass(frozen=True)
class Duals:
    """A claim that the point minimises `prices @ (q1, q2) - z @ (b - A (point, auxiliary))`."""

    prices: tuple[float, float]
    form: StandardForm
    z: Array
    auxiliary: Array


@dataclass(frozen=True)
class Solution:
    """A solver's claim: a point, and the `multiplier` m for which it minimises `q1 + m q2`.

    With side constraints, `duals` take the multiplier's place.
    """

    point: Array
    multiplier: float
    duals: Duals | None = None


class Solver(Protocol):
    def solve(self, problem: Problem) -> Solution: ...
