"""The one judge of every solver's answers. It trusts no status that a solver reports."""

import math
from dataclasses import dataclass

from transfer_cvx._typing import Array
from transfer_cvx.geometry.solvers.problem import Problem, Solution

FEASIBLE = 1e-6  # how far outside a set, as a share of its bound, a point may be
OPTIMAL = 1e-3  # the duality gap allowed, as a share of the problem's scale
ROUNDING = 1e-9
# With side constraints there is no closed-form dual bound, and the solver is given this benefit.
SIDE_GAP = 1e-4


class SolverError(RuntimeError):
    """A solver gave no answer, or one that failed the check."""


@dataclass(frozen=True)
class Answer:
    """A checked point, its objective `value`, and a `lower` bound on the optimum."""

    point: Array
    value: float
    lower: float

    @property
    def meets(self) -> bool | None:
        """For feasibility: True by a point in both sets, False by duality, None if too close."""
        if self.value <= 1 - ROUNDING:
            return True
        return False if self.lower > 1 + ROUNDING else None


def check(problem: Problem, solution: Solution) -> Answer:
    """Evaluate the point on the original forms, and bound the optimum by weak duality."""
    excess = problem.pair.excess(solution.point)
    value = problem.objective(excess)
    scale = 1.0
    if problem.weights is not None:
        if not all(q <= b * (1 + FEASIBLE) for q, b in zip(excess, problem.bounds, strict=True)):
            raise SolverError(_failed(f"excesses {excess} pass the bounds {problem.bounds}"))
        scale = max(problem.weights) * min(*problem.bounds, 1.0)
    if problem.pair.hypotheses is not None:
        return Answer(solution.point, value, value - SIDE_GAP * abs(value))
    lower = _dual_bound(problem, solution.multiplier)
    if not value - lower <= OPTIMAL * max(value, scale):
        raise SolverError(_failed(f"objective {value:.6g} is above the bound {lower:.6g}"))
    return Answer(solution.point, value, lower)


def _dual_bound(problem: Problem, m: float) -> float:
    pencil = problem.pair.pencil
    a, b = pencil.first, m * pencil.second
    least = float((a * b / (a + b)).dot(pencil.gap**2))  # of q1 + m q2, over all points
    b1, b2 = problem.bounds
    if problem.weights is None:
        return least / (b1 + m * b2)
    # Price one constraint so that the Lagrangian becomes a multiple of q1 + m q2.
    w1, w2 = problem.weights
    if w1 * m >= w2:
        return w1 * least - (w1 * m - w2) * b2 if b2 < math.inf else w2 / m * least
    return w2 / m * least - (w2 / m - w1) * b1 if b1 < math.inf else w1 * least


def _failed(reason: str) -> str:
    return f'The solver\'s answer failed the check: {reason}. Try solver="auto" or another solver.'
