"""The region that the confidence sets certify, and the move into it.

docs/method.md states the guarantee that follows, with its proof. Distances are root mean squares
over the target's rows.
"""

import math
from dataclasses import replace

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.geometry.algorithms import Overlap
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.linalg import factor
from transfer_cvx.linear.calibration import WIDENING
from transfer_cvx.linear.sets import LinearSet, least_within

# The answer may stray from the widened source set by the refitted intercept and scale, plus
# SLACK times the radius of a confidence set for those two, plus STRETCH times the sets' gap.
SLACK, STRETCH = 2.0, 4.0


def move_into_target(mean: Array, covariance: Array, target: LinearSet) -> Array:
    """The most probable member of the target set under the posterior."""
    if target.within is None and target.form.squared_distance(mean) <= target.bound:
        return mean
    root = factor(covariance).inverse.T
    return _nearest(target, Ellipsoid.from_root(mean, root, math.inf))


def keep_near_source(
    point: Array,
    target: LinearSet,
    source: LinearSet,
    overlap: Overlap[Array],
    radius: float,
    intercept: bool,
) -> Array:
    """Draw a member of the target set towards the source, if it strays further than allowed.

    `radius` is that of a target confidence set for two parameters.
    """
    seen = target.form.root
    allowed = SLACK * radius + _refit(seen, source.best, target.best, intercept)
    # The way to the widened set along the line to its centre is short enough in most fits.
    reach = source.form.squared_distance(point) / (WIDENING * source.bound)
    outside = 1.0 if source.within else 1 - 1 / math.sqrt(max(reach, 1.0))
    direct = outside * np.linalg.norm(seen.dot(point - source.best))
    if source.bound == math.inf or direct <= allowed:
        return point

    def closest(to: Array, within: LinearSet) -> tuple[Array, float]:
        member = _nearest(within, replace(target.form, center=to))
        return member, float(np.linalg.norm(seen.dot(member - to)))

    anchor, gap = overlap.common, 0.0
    if anchor is None:
        if target.within is not None:  # the gap below is that to a ball, which this set is not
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


def _nearest(within: LinearSet, form: Ellipsoid) -> Array:
    if within.bound == math.inf:
        return least_within(form, within.solver, within.within)
    # Any member serves as the form's `best`: it only sets the zero of the objective.
    return within.best_for(replace(within, form=form))


def _refit(seen: Array, source: Array, target: Array, intercept: bool) -> float:
    """How far the source's fit moves when the target sets its intercept and overall scale."""
    # The first row of a root is the mean prediction, and the others are orthogonal to it.
    gap, shape = seen.dot(target - source), seen.dot(source)[intercept:]
    scaled = shape.dot(gap[intercept:]) ** 2 / (shape.dot(shape) or 1.0)
    return math.sqrt(scaled + (gap[0] ** 2 if intercept else 0.0))
