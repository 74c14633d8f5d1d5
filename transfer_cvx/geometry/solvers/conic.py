"""Remark 15's programs through cvxpy, for ECOS, SCS and Clarabel.

Conic solvers test absolute residuals, so in the user's units they call disjoint sets feasible.
Here the variable is a scaled step from a good starting point, and every term is of order 1.
"""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from transfer_cvx._typing import Array
from transfer_cvx.geometry.solvers.check import SolverError
from transfer_cvx.geometry.solvers.exact import LOG_RANGE, Path
from transfer_cvx.geometry.solvers.problem import Pair, Problem, Solution

SETTINGS: dict[str, dict[str, float]] = {
    "ecos": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 200},
    "scs": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 50_000},
    "clarabel": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
}
LAST_RESORT = {"clarabel": {"accept_unknown": 1.0}}  # its best point so far, for the checker
INSIDE = 1 - 2e-7  # aim within a bound by more than the solvers' error
TIE_BREAK = 1e-6  # weight of the pull towards 0 along directions that neither form sees
VIOLATION = 1e-8
# How far the class is from an unconstrained fit is not known beforehand, so these are tried.
REACHES = (1.0, 1e4, 1e8, 1e12, 1e16)

Units = tuple[float, float]


class _InfeasibleError(SolverError):
    pass


@dataclass(frozen=True)
class ConicSolver:
    name: str

    def solve(self, problem: Problem) -> Solution:
        pair = problem.pair
        if pair.hypotheses is None or pair.members is not None:
            return self._solve_from(problem, *_start(problem))
        failures = []
        for reach in REACHES:
            try:
                return self._solve_from(problem, pair.first.center, (reach, reach))
            except SolverError as error:
                failures.append(error)
        if all(isinstance(error, _InfeasibleError) for error in failures[:2]):
            raise ValueError(
                "The bounds and constraints contradict each other: no coefficients satisfy them "
                "all. Remove or loosen one."
            )
        raise failures[-1]

    def _solve_from(self, problem: Problem, origin: Array, units: Units) -> Solution:
        pair = problem.pair
        point, excesses, tie_break = _scaled(pair, origin, units)
        if problem.weights is None:
            objective: Any = cp.Variable()
            prices = [0.0, 0.0]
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
        self._run(objective + tie_break, [*limits.values(), *(pair.hypotheses or _free)(point)])
        for side, limit in limits.items():
            prices[side] += np.ravel(limit.dual_value)[0]
        first, second = (math.log(max(p, 1e-300) / u) for p, u in zip(prices, units, strict=True))
        multiplier = math.exp(min(max(second - first, -LOG_RANGE), LOG_RANGE))
        return Solution(self._onto_class(pair, point.value), multiplier)

    def _onto_class(self, pair: Pair, point: Array) -> Array:
        """Remove what violation of the side constraints is left, by the shortest step."""
        hypotheses = pair.hypotheses or _free
        for _ in range(3):
            violations = [(np.max(c.violation()), c) for c in hypotheses(cp.Constant(point))]
            worst = max((v for v, c in violations if v > VIOLATION * _size(c)), default=0.0)
            if not worst:
                return point
            step = cp.Variable(len(point))
            moved = point + math.sqrt(worst) * step
            self._run(cp.norm(step), hypotheses(moved))
            point = moved.value
        raise SolverError(f"{self.name} broke a constraint; try another solver.")

    def _run(self, objective: Any, constraints: list[Any]) -> None:
        program = cp.Problem(cp.Minimize(objective), constraints)
        # A solver that stalls short of our tolerances may still reach its own.
        for settings in (SETTINGS[self.name], LAST_RESORT.get(self.name, {})):
            with warnings.catch_warnings(), suppress(cp.SolverError):
                warnings.filterwarnings(
                    "ignore", "Solution may be inaccurate"
                )  # the checker judges
                program.solve(solver=self.name.upper(), warm_start=False, **settings)
                break
        if program.status not in cp.settings.SOLUTION_PRESENT:
            kind = _InfeasibleError if "infeasible" in str(program.status) else SolverError
            raise kind(f"{self.name} ended as {program.status or 'failed'}; try another solver.")


def _free(point: Any) -> list[Any]:
    return []


def _size(constraint: Any) -> float:
    return max(1.0, *(np.abs(side.value).max() for side in constraint.args))


def _start(problem: Problem) -> tuple[Array, Units]:
    """A point of about the right excesses, and a unit for each excess there."""
    pair, steps = problem.pair, np.exp(np.arange(-40.0, 41.0))
    if pair.members is None:
        path = Path(pair)
        trials = [path.point(m) for m in steps]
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
        b1 if b1 < math.inf else max(pair.first.squared_distance(origin), least),
        b2 if b2 < math.inf else max(pair.second.squared_distance(origin), least),
    )


def _scaled(pair: Pair, origin: Array, units: Units) -> tuple[Any, list[Any], Any]:
    """The point, each excess over its unit, and the tie-break, as cvxpy expressions."""
    pencil, forms = pair.pencil, (pair.first, pair.second)
    if pair.hypotheses is None and len(pencil.first):
        basis = pencil.basis / np.sqrt(pencil.first / units[0] + pencil.second / units[1])
    else:  # whitening would hand the forms' conditioning to the constraints, which bear it worse
        curvature = (pair.first.matrix / units[0] + pair.second.matrix / units[1]).diagonal()
        basis = np.diag(np.where(curvature > 0, curvature, 1.0) ** -0.5)
    step = cp.Variable(basis.shape[1])
    point, excesses = origin + basis @ step, []
    for form, excess, unit in zip(forms, pair.excess(origin), units, strict=True):
        root = form.root @ basis / math.sqrt(unit)
        slope = 2 * form.root.dot(origin - form.center) / math.sqrt(unit) @ root
        excesses.append(
            excess / unit + slope @ step + (cp.sum_squares(root @ step) if len(root) else 0)
        )
    if basis.shape[1] == len(pencil.first):
        return point, excesses, 0
    unseen = null_space(pencil.cobasis) if len(pencil.first) else np.eye(len(origin))
    reach = max(1.0, basis.max(), np.abs(origin @ unseen).max())
    return point, excesses, TIE_BREAK * cp.sum_squares(unseen.T / reach @ point)
