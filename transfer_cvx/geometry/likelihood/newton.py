"""The member of a class with the least loss, by Newton's method."""

import math

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.loss import MOST_STEPS, SETTLED, Loss, descend, minimise
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.solvers import HypothesisClass, Pair, Problem, Solution, get_solver

# A ridge of these shares of the curvature and of the slope keeps a step finite where rows saturate.
CURVATURE, SLOPE = 1e-11, 1e-5


def least(
    loss: Loss, hypotheses: HypothesisClass | None, starts: list[Array], settled: float = SETTLED
) -> Array:
    """From the best of `starts`, which are members. Under constraints, a step is a projection."""
    point = min(starts, key=loss.value)
    if hypotheses is None:
        return minimise(loss, point, settled)
    value = loss.value(point)
    for _ in range(MOST_STEPS):
        gradient, hessian = loss.derivatives(point)
        step = newton_member(gradient, hessian, hypotheses, point).point - point
        if -gradient.dot(step) < 2 * settled + 1e-14 * abs(value):
            break
        point, value, before = *descend(loss, point, value, step), value
        if before - value < settled:
            break
    return point


def newton_member(
    gradient: Array, hessian: Array, hypotheses: HypothesisClass, point: Array
) -> Solution:
    """The member that minimises twice a loss's expansion about `point`, with its multipliers."""
    ridge = CURVATURE * hessian.trace() + SLOPE * float(np.linalg.norm(gradient))
    gram = factor(hessian + (ridge or 1.0) * np.eye(len(point)))
    return _projection(point - gram.inverse.dot(gradient.dot(gram.inverse)), gram.root, hypotheses)


def member_near(point: Array, hypotheses: HypothesisClass | None) -> Array:
    if hypotheses is None:
        return point
    return _projection(point, np.eye(len(point)), hypotheses).point


def _projection(center: Array, root: Array, hypotheses: HypothesisClass) -> Solution:
    form = Ellipsoid.from_root(center, root, math.inf)
    problem = Problem(Pair(form, form, hypotheses), (math.inf, math.inf), (1.0, 0.0))
    return get_solver("auto", constrained=True).solve(problem)
