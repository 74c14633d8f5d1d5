"""The largest value of a convex quadratic on an ellipsoid: a trust-region problem."""

import math

import numpy as np

from transfer_cvx._linalg import COLLINEAR, eigh, factor
from transfer_cvx._typing import Array
from transfer_cvx.geometry.ellipsoid import Ellipsoid


def farthest(form: Ellipsoid, region: Ellipsoid) -> tuple[float, Array | None]:
    """The supremum of `form.squared_distance` on `region`, and a point there if it is finite."""
    if not len(form.root):
        return 0.0, region.center
    inverse = factor(region.matrix).inverse
    if region.bound == math.inf or _free_directions(form, region, inverse).size:
        return math.inf, None
    point = region.center
    if region.bound > 0:
        stretch = inverse * math.sqrt(region.bound)
        offset = form.root @ (region.center - form.center)
        point = point + stretch @ _farthest_on_sphere(form.root @ stretch, offset)
    return form.squared_distance(point), point


def nearest_to_axis(form: Ellipsoid, region: Ellipsoid) -> float:
    """The least `form.squared_distance` among the points at distance 0 from `region`'s centre."""
    offset = form.root @ (region.center - form.center)
    free = _free_directions(form, region, factor(region.matrix).inverse)
    rest = offset - free @ (offset @ free)
    return float(rest @ rest)


def _free_directions(form: Ellipsoid, region: Ellipsoid, inverse: Array) -> Array:
    """An orthonormal basis of the image under `form.root` of `region`'s null space."""
    size, rank = inverse.shape
    if rank == size or not len(form.root):
        return np.zeros((len(form.root), 0))
    seen = inverse @ (inverse.T @ region.matrix)
    # Each column is judged against the terms that cancelled in it, so units play no part.
    terms = np.linalg.norm(abs(form.root) @ (np.eye(size) + abs(seen)), axis=0)
    image = (form.root - form.root @ seen) / np.where(terms > 0, terms, 1)
    basis, lengths, _ = np.linalg.svd(image, full_matrices=False)
    return basis[:, lengths**2 > COLLINEAR]


def _farthest_on_sphere(matrix: Array, offset: Array) -> Array:
    """The unit vector `u` that maximises `|offset + matrix u|`."""
    from scipy.optimize import brentq  # the commands would wait a tenth of a second for it

    curvature, axes = eigh(matrix.T @ matrix)
    slope, deficit = offset @ matrix @ axes, curvature[-1] - curvature

    def overshoot(log_margin: float) -> float:
        return float(np.linalg.norm(slope / (deficit + math.exp(log_margin)))) - 1

    # The multiplier is the top curvature plus a margin. In the hard case the slope has no part
    # along the top axis, no margin reaches the sphere, and that axis makes up the length.
    ceiling = math.log(2 * np.linalg.norm(slope) + curvature[-1])
    log_margin = ceiling - 35
    if overshoot(log_margin) > 0:
        log_margin = brentq(overshoot, log_margin, ceiling, xtol=1e-14)
    step = slope / (deficit + math.exp(log_margin))
    step[-1] = math.copysign(math.sqrt(max(1 - step[:-1] @ step[:-1], 0)), slope[-1])
    return axes @ step
