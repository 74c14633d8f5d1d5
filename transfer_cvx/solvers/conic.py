"""Remark 15's programs through cvxpy, for ECOS, SCS and Clarabel.

Conic solvers test absolute residuals, so in the user's units they call disjoint sets feasible.
Here the variable is a whitened step from a good starting point, and every term is of order 1.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from transfer_cvx._typing import Array
from transfer_cvx.solvers.check import SolverError
from transfer_cvx.solvers.exact import LOG_RANGE, Path
from transfer_cvx.solvers.problem import Pair, Problem, Solution

SETTINGS: dict[str, dict[str, float]] = {
    "ecos": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 200},
    "scs": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 100_000},
    "clarabel": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
}
INSIDE = 1 - 2e-7  # aim within a bound by more than the solvers' error
TIE_BREAK = 1e-6  # weight of the pull towards 0 along directions that neither form sees
VIOLATION = 1e-7


@dataclass(frozen=True)
class ConicSolver:
    name: str

    def solve(self, problem: Problem) -> Solution:
        pair = problem.pair
        origin, units = _start(problem)
        point, excesses, unseen = _whitened(pair, origin, units)
        if problem.weights is None:
            prices, objective = [0.0, 0.0], cp.Variable()
            limits = {side: excesses[side] <= objective for side in (0, 1)}
        else:
            prices = [weight * unit for weight, unit in zip(problem.weights, units, strict=True)]
            prices = [price / sum(prices) for price in prices]
            objective = sum(price * q for price, q in zip(prices, excesses, strict=True) if price)
            limits = {
                side: excesses[side] <= INSIDE * bound / units[side]
                for side, bound in enumerate(problem.bounds)
                if bound < math.inf
            }
        side_constraints = pair.within(point) if pair.within else []
        self._run(objective + unseen, list(limits.values()), side_constraints)
        for side, limit in limits.items():
            prices[side] += np.ravel(limit.dual_value)[0]
        first, second = (math.log(max(p, 1e-300) / u) for p, u in zip(prices, units, strict=True))
        return Solution(point.value, math.exp(min(max(second - first, -LOG_RANGE), LOG_RANGE)))

    def _run(self, objective: Any, limits: list[Any], side_constraints: list[Any]) -> None:
        program = cp.Problem(cp.Minimize(objective), limits + side_constraints)
        try:
            with warnings.catch_warnings():  # accuracy is for the checker to judge
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                program.solve(solver=self.name.upper(), **SETTINGS[self.name])
        except cp.SolverError as error:
            raise SolverError(f'{self.name} failed; try solver="auto" or another.') from error
        if program.status in cp.settings.INF_OR_UNB and not limits:
            raise ValueError(
                "The bounds and constraints contradict each other: no coefficients satisfy them "
                "all. Remove or loosen one."
            )
        if program.status not in cp.settings.SOLUTION_PRESENT:
            raise SolverError(f"{self.name} ended as {program.status}; try another solver.")
        for constraint in side_constraints:
            size = max(1.0, *(np.abs(side.value).max() for side in constraint.args))
            if np.max(constraint.violation()) > VIOLATION * size:
                raise SolverError(f"{self.name} broke a constraint; try another solver.")


def _start(problem: Problem) -> tuple[Array, tuple[float, float]]:
    """A point of about the right excesses, and a unit for each excess there."""
    pair = problem.pair
    steps = np.exp(np.arange(-40.0, 41.0))
    if pair.within is None:
        path = Path(pair)
        trials = [path.point(m) for m in steps]
    elif pair.members is None:
        return pair.first.center, (1.0, 1.0)
    else:
        trials = [(pair.members[0] + m * pair.members[1]) / (1 + m) for m in steps]

    def badness(point: Array) -> tuple[float, float]:
        excess = pair.excess(point)
        outside = max(1.0, *(q / b for q, b in zip(excess, problem.bounds, strict=True)))
        return outside, problem.objective(excess)

    origin = min(trials, key=badness)
    excess, (b1, b2) = pair.excess(origin), problem.bounds
    if problem.weights is None:
        slack = max(problem.objective(excess), 1.0)
        return origin, (b1 * slack, b2 * slack)
    least = min(b1, b2, 1.0)
    return origin, (
        b1 if b1 < math.inf else max(excess[0], least),
        b2 if b2 < math.inf else max(excess[1], least),
    )


def _whitened(pair: Pair, origin: Array, units: tuple[float, float]) -> tuple[Any, list[Any], Any]:
    """The point, each excess over its unit, and the tie-break, as cvxpy expressions."""
    pencil = pair.pencil
    curvatures = pencil.first / units[0], pencil.second / units[1]
    length = (curvatures[0] + curvatures[1]) ** -0.5
    point: Any = cp.Constant(origin)
    excesses = [cp.Constant(q / unit) for q, unit in zip(pair.excess(origin), units, strict=True)]
    if len(length):
        step = cp.Variable(len(length))
        point = point + (pencil.basis * length) @ step
        for side, form in enumerate((pair.first, pair.second)):
            slope = 2 * curvatures[side] * length * pencil.cobasis.dot(origin - form.center)
            bend = cp.sum_squares(cp.multiply(np.sqrt(curvatures[side]) * length, step))
            excesses[side] = excesses[side] + slope @ step + bend
    if pair.within is None or len(length) == len(origin):
        return point, excesses, 0
    unseen = null_space(pencil.cobasis) if len(length) else np.eye(len(origin))
    drift = cp.Variable(unseen.shape[1])
    return point + unseen @ drift, excesses, TIE_BREAK * cp.sum_squares(drift + origin @ unseen)
