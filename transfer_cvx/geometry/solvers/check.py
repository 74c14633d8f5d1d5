"""The one judge of every solver's answers. It trusts no status that a solver reports."""

import math
from dataclasses import dataclass

import numpy as np

from transfer_cvx._errors import SolverError
from transfer_cvx._typing import Array
from transfer_cvx.geometry.solvers.problem import Duals, Problem, Solution

FEASIBLE = 1e-6  # how far outside a set, as a share of its bound, a point may be
OPTIMAL = 1e-3  # the duality gap allowed, as a share of the problem's scale
ROUNDING = 1e-9
SIDE_GAP = 1e-4  # the same under side constraints
PROJECTION_GAP = 1e-6  # and for a constrained fit, from which excesses are counted
NO_RISK = 1e-12  # a standardised risk that counts as 0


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
    if problem.weights is not None and not all(
        q <= b * (1 + FEASIBLE) for q, b in zip(excess, problem.bounds, strict=True)
    ):
        raise SolverError(failed(f"excesses {excess} pass the bounds {problem.bounds}"))
    if problem.pair.hypotheses is None:
        lower = _dual_bound(problem, solution.multiplier)
    elif solution.duals is None or not solution.duals.form.holds(solution.point):
        raise SolverError(failed("it is not shown to satisfy the constraints"))
    else:
        lower = _lagrangian_bound(problem, solution.point, solution.duals)
    if not value - lower <= gap_allowed(problem, value):
        raise SolverError(failed(f"objective {value:.6g} is above the bound {lower:.6g}"))
    return Answer(solution.point, value, lower)


def gap_allowed(problem: Problem, value: float) -> float:
    """How far above its lower bound an objective `value` may be."""
    scale = 1.0 if problem.weights is None else max(problem.weights) * min(*problem.bounds, 1.0)
    if problem.pair.hypotheses is None:
        return OPTIMAL * max(value, scale)
    if problem.is_projection:
        return PROJECTION_GAP * abs(value) + NO_RISK * scale
    if problem.weights is not None:  # an excess is no more exact than the risk it is taken from
        scale = max(scale, PROJECTION_GAP * float(np.dot(problem.weights, problem.pair.floors)))
    return SIDE_GAP * max(abs(value), scale)


def _lagrangian_bound(problem: Problem, point: Array, duals: Duals) -> float:
    """The Lagrangian's least value: that at the point, less what its gradient could still gain.

    Where it has no curvature, the gradient is a KKT residual, and is charged for a move as long
    as the point itself.
    """
    pair, form, pencil = problem.pair, duals.form, problem.pair.pencil
    prices, z = np.maximum(duals.prices, 0), form.into_dual_cone(duals.z)
    if problem.weights is None:
        total = float(prices @ problem.bounds)
        prices, z, paid = prices / total, z / total, 0.0
    else:
        limited = np.isfinite(problem.bounds)
        prices = np.where(limited, np.maximum(prices, problem.weights), problem.weights)
        paid = float((prices - problem.weights)[limited] @ np.array(problem.bounds)[limited])
    value = prices @ pair.excess(point) - paid
    value -= z @ (form.b - form.A @ np.append(point, duals.auxiliary))

    gradient, residual = np.split(z @ form.A, [len(point)])
    for price, ellipsoid in zip(prices, (pair.first, pair.second), strict=True):
        gradient = (
            gradient + 2 * price * ellipsoid.root.dot(point - ellipsoid.center) @ ellipsoid.root
        )
    reach = max(1.0, float(np.linalg.norm(point)))
    slope, curvature = np.abs(gradient @ pencil.basis), prices @ (pencil.first, pencil.second)
    move = np.minimum(
        slope / np.maximum(2 * curvature, 1e-200), reach * np.linalg.norm(pencil.cobasis, axis=1)
    )
    gain = move @ (slope - curvature * move)
    gain += reach * np.linalg.norm(gradient @ pair.unseen) + np.abs(residual) @ np.abs(
        duals.auxiliary
    )
    return max(float(value - gain), problem.objective((-pair.floors[0], -pair.floors[1])))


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


def failed(reason: str) -> str:
    return f"The solver's answer failed the check: {reason}. Try another solver."
