"""What goes into every solver and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from transfer_cvx._typing import Array
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.solvers.pencil import Pencil, diagonalise

# Side constraints: given a cvxpy expression for a point, the cvxpy constraints it must satisfy.
HypothesisClass = Callable[[Any], list[Any]]


@dataclass(frozen=True)
class Pair:
    """Two quadratic forms, which several problems may share. Their own bounds are not read.

    With side constraints, `members` holds each form's minimiser within the class, and a form's
    excess is counted from its value there.
    """

    first: Ellipsoid
    second: Ellipsoid
    hypotheses: HypothesisClass | None = None
    members: tuple[Array, Array] | None = None

    @cached_property
    def pencil(self) -> Pencil:
        return diagonalise(self.first, self.second)

    def excess(self, point: Array) -> tuple[float, float]:
        first, second = self.first.squared_distance(point), self.second.squared_distance(point)
        if self.members is None:
            return first, second
        return (
            first - self.first.squared_distance(self.members[0]),
            second - self.second.squared_distance(self.members[1]),
        )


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

    def objective(self, excess: tuple[float, float]) -> float:
        if self.weights is None:
            return max(excess[0] / self.bounds[0], excess[1] / self.bounds[1])
        return self.weights[0] * excess[0] + self.weights[1] * excess[1]


@dataclass(frozen=True)
class Solution:
    """A solver's claim: a point, and the `multiplier` m for which it minimises `q1 + m q2`."""

    point: Array
    multiplier: float


class Solver(Protocol):
    def solve(self, problem: Problem) -> Solution: ...
