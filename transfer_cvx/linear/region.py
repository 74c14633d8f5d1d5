"""The region that the confidence sets certify, and the move into it.

docs/method.md states the guarantee that follows, with its proof. Distances are root mean squares
over the target's rows.
"""

import math
from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.geometry.algorithms import WIDENING
from transfer_cvx.geometry.form import Form
from transfer_cvx.geometry.programs import LinearSet, least_member
from transfer_cvx.linear.calibration import f_bound
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic

# The answer may stray from the widened source set by the refitted intercept and scale, plus
# SLACK times the radius of a confidence set for those two, plus STRETCH times the sets' gap.
SLACK, STRETCH = 2.0, 4.0


def into_region(
    estimate: Posterior,
    target: LinearSet,
    fit: Quadratic,
    source: LinearSet | None,
    tau: float,
) -> Array:
    """The estimate moved into the core of the target's set, then near a lone source's set."""
    point = move_into_target(estimate, replace(target, bound=target.core))
    if source is None or not fit.dof:
        return point
    # Weights that may not be precisions enlarge the target's set, and so must enlarge this too.
    effect = max(fit.worst_effect, min(fit.weight_effect, target.bound / target.core))
    radius = math.sqrt(f_bound(2, fit.dof, tau) * fit.noise.variance * effect / fit.count)
    return keep_near_source(point, target, source, radius, fit.first_slope)


def move_into_target(estimate: Posterior, target: LinearSet) -> Array:
    """The most probable member of the target set under the posterior."""
    mean = estimate.mean
    if target.hypotheses is None and target.form.squared_distance(mean) <= target.bound:
        return mean
    root = factor(estimate.dense).inverse.T
    return _nearest(target, Form.about(mean, root))


def keep_near_source(
    point: Array,
    target: LinearSet,
    source: LinearSet,
    radius: float,
    first_slope: int,
) -> Array:
    """Draw a member of the target set towards the source, if it strays further than allowed.

    `radius` is that of a target confidence set for two parameters.
    """
    seen = target.form.root
    allowed = SLACK * radius + _refit(seen, source.best, target.best, first_slope)
    # The way to the widened set along the line to its centre is short enough in most fits.
    reach = source.form.squared_distance(point) / (WIDENING * source.bound)
    outside = 1.0 if source.hypotheses else 1 - 1 / math.sqrt(max(reach, 1.0))
    direct = outside * np.linalg.norm(seen.dot(point - source.best))
    if source.bound == math.inf or direct <= allowed:
        return point

    def closest(to: Array, members: LinearSet) -> tuple[Array, float]:
        member = _nearest(members, replace(target.form, center=to))
        return member, float(np.linalg.norm(seen.dot(member - to)))

    anchor, gap = target.touch(source).common, 0.0
    if anchor is None:
        if target.hypotheses is not None:  # the gap below is that to a ball, which this set is not
            return point
        member, distance = closest(target.best, source)
        gap = max(distance - math.sqrt(target.bound), 0.0)
        anchor = member + (target.best - member) * (gap / distance)
    allowed += STRETCH * gap
    if direct <= allowed:
        return point
    distance = closest(point, source.resized(WIDENING))[1]
    if distance <= allowed:
        return point
    # The distance to a convex set is convex, and it is at most `gap` at the anchor.
    return anchor + (point - anchor) * ((allowed - gap) / (distance - gap))


def _nearest(members: LinearSet, form: Form) -> Array:
    if members.bound == math.inf:
        return least_member(form, members.solver, members.hypotheses)
    # Any member serves as the form's `best`: it only sets the zero of the objective.
    return members.best_for(replace(members, form=form))


def _refit(seen: Array, source: Array, target: Array, first_slope: int) -> float:
    """How far the source's fit moves when the target sets its intercept and overall scale."""
    # The first row of a root is the mean prediction, and the others are orthogonal to it.
    gap, shape = seen.dot(target - source), seen.dot(source)[first_slope:]
    scaled = shape.dot(gap[first_slope:]) ** 2 / (shape.dot(shape) or 1.0)
    return math.sqrt(scaled + np.square(gap[:first_slope]).sum())
