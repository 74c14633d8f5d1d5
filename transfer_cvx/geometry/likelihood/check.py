"""The one judge of every answer for likelihoods. It trusts no status that a solver reports."""

import math

import numpy as np

from transfer_cvx._errors import SolverError
from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.loss import Loss, RowLoss, Sum
from transfer_cvx.geometry.likelihood.newton import least, newton_member
from transfer_cvx.geometry.likelihood.problem import LossProblem, LossSolution
from transfer_cvx.geometry.solvers import Answer, HypothesisClass
from transfer_cvx.geometry.solvers.check import FEASIBLE, failed

GAP = 1e-4  # the duality gap allowed, as a share of the problem's scale


def check(problem: LossProblem, solution: LossSolution) -> Answer:
    """Evaluate the point on the losses themselves, and bound the optimum by weak duality."""
    point, value = solution.point, problem.objective(solution.point)
    if problem.weights is not None and not problem.levels(point).max() <= 1 + FEASIBLE:
        raise SolverError(failed(f"excesses {problem.excess(point)} pass {problem.bounds}"))
    _check_member(point, problem.hypotheses)
    lower = _dual_bound(problem, solution)
    if not value - lower <= gap_allowed(problem, value):
        raise SolverError(failed(f"objective {value:.6g} is above the bound {lower:.6g}"))
    return Answer(point, value, lower)


def check_least(loss: Loss, hypotheses: HypothesisClass | None, point: Array, gap: float) -> Array:
    """`point`, if it is a member whose loss is within `gap` of the least."""
    _check_member(point, hypotheses)
    if not (found := most_gain(loss, hypotheses, point)) <= gap:
        raise SolverError(failed(f"its loss may be {found:.3g} above the least"))
    return point


def gap_allowed(problem: LossProblem, value: float) -> float:
    return GAP * max(value, 1.0 if problem.weights is None else min(problem.bounds))


def _check_member(point: Array, hypotheses: HypothesisClass | None) -> None:
    if hypotheses is None:
        return
    from transfer_cvx.geometry.solvers.cones import standard_form  # it imports cvxpy

    if not standard_form(hypotheses, len(point), "clarabel").holds(point):
        raise SolverError(failed("it does not satisfy the constraints"))


def _dual_bound(problem: LossProblem, solution: LossSolution) -> float:
    """The least of the Lagrangian,  p . q - (p - w) . b,  with the prices scaled to suit."""
    prices, bounds = np.maximum(solution.prices, 1e-100), np.array(problem.bounds)
    if problem.weights is None:
        prices, paid = prices / prices.dot(bounds), 0.0
    else:
        limited = bounds < math.inf
        prices = prices * np.max(problem.weights / prices)
        prices = np.where(limited, prices, problem.weights)
        paid = (prices - problem.weights)[limited].dot(bounds[limited])
    loss = Sum(problem.losses, prices.tolist())
    point = least(loss, problem.hypotheses, [solution.point])
    gain = most_gain(loss, problem.hypotheses, point)
    return float(prices.dot(problem.excess(point)) - gain - paid)


def most_gain(loss: Loss, hypotheses: HypothesisClass | None, point: Array) -> float:
    """How far below its value at `point` the loss can be, within the class.

    The loss lies above a plane whose slope the constraints' multipliers cancel. What rounding
    leaves of that slope is charged for a move as long as the point itself.
    """
    gradient, hessian = loss.derivatives(point)
    force, slack = np.zeros(len(point)), 0.0
    if hypotheses is not None and (
        duals := newton_member(gradient, hessian, hypotheses, point).duals
    ):
        form, z = duals.form, duals.form.into_dual_cone(duals.z) / 2
        force, residual = np.split(z @ form.A, [len(point)])
        slack = float(z @ (form.b - form.A @ np.append(point, duals.auxiliary)))
        slack += np.abs(residual) @ np.abs(duals.auxiliary)
    inverse, reach = factor(hessian).inverse, max(1.0, float(np.linalg.norm(point)))
    drop, slope = _plane(loss, point, -inverse.dot((gradient + force).dot(inverse)))
    tangent = reach * np.linalg.norm(gradient + force)
    return float(slack + min(tangent, drop + reach * np.linalg.norm(slope + force)))


def _plane(loss: Loss, point: Array, step: Array) -> tuple[float, Array]:
    """A plane under the loss, of slope  gradient + Hessian step:  its drop, and that slope."""
    if isinstance(loss, Sum):
        drops, slopes = zip(*(_plane(part, point, step) for part in loss.losses), strict=True)
        return float(np.dot(loss.weights, drops)), np.dot(loss.weights, slopes)
    if isinstance(loss, RowLoss):
        eta, move = loss.linear_predictor(point), loss.design.dot(step)
        drop, slope = loss.family.support(loss.y, eta, move)
        return float(loss.weight.dot(drop)), (loss.weight * slope).dot(loss.design)
    gradient, hessian = loss.derivatives(point)  # of a quadratic
    return float(step.dot(hessian).dot(step)) / 2, gradient + hessian.dot(step)
