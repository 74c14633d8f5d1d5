"""The ways in which a target may differ from a source, and how likely each is beforehand.

Variances are in units of the target's noise variance, and slopes in standard units. A shift's
size is the excess risk that it would cause on the source's features.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import eigh
from transfer_cvx._typing import Array
from transfer_cvx.linear.narrow.update import SIZES, Prior
from transfer_cvx.linear.quadratic import Quadratic

# A dense shift is absent or has a log-logistic size, whose tail lets any shift be believed.
NO_SHIFT, TYPICAL_SIZE, TAIL = 0.15, 0.05, 0.5
# The variances of a shift of the intercept, with their odds.
INTERCEPTS, INTERCEPT_ODDS = (0, 0.03, 0.3, 3, 100, 1e4), (2, 1, 1, 1, 0.3, 0.03)
# The variances of a common factor on the slopes, at even odds. These are not relative to noise.
FACTORS = (0, 0.003, 0.05)
# Real sources have uneven noise and dependent rows, so their textbook variance is too small.
SOURCE_ERROR = 2.0
# No direction of the standardised features is taken to have less variance than this.
FLAT = 0.01
# The odds of a shift in any direction, reached at this many more than two rows per parameter.
GUARD_ODDS, AMPLE = 0.5, 3.0
# A feature is narrow below this share of the source's variance, if spare rows are there to fit it.
NARROW, MIN_SPARE = 0.25, 3
# The signal-to-noise ratios tried for a source's own ridge fit.
RIDGES = np.logspace(-3, 15, 37)


def _log_logistic(median: float) -> Array:
    """Prior chances of the positive sizes s, in proportion to  1 / cosh(TAIL log(s / median))."""
    odds = 1 / np.cosh(TAIL * np.log(SIZES[1:] / median))
    return odds / odds.sum()


SIZE_WEIGHTS = np.log(np.append(NO_SHIFT, (1 - NO_SHIFT) * _log_logistic(TYPICAL_SIZE)))[:, None]
_SIGNAL_WEIGHTS = np.append(-np.inf, np.log(_log_logistic(4.0)))[:, None]


def without_source(target: Quadratic) -> Prior:
    """Ridge regression on the target alone, with a free intercept:  slopes ~ N(0, s I / d)."""
    p, d = len(target.center), len(target.slopes)
    shape, directions = np.eye(p) / d, np.zeros((p, 2))
    if target.first_slope:
        shape[0, 0], directions[0, 0] = 0, 1
    variances = np.array([[INTERCEPTS[-1]], [0.0]])
    return Prior(np.zeros(p), np.zeros((p, p)), shape, directions, variances, _SIGNAL_WEIGHTS)


def in_own_units(prior: Prior, target: Quadratic) -> Prior | None:
    """`prior` with each feature's shift in the target's standard units, not the source's.

    A feature that varies far less in the target would otherwise have its slope crushed.
    """
    variance = target.feature_covariance.diagonal()
    if target.dof < MIN_SPARE or not np.any((variance > 0) & (variance < NARROW)):
        return None
    stretch = np.ones(len(target.center))
    stretch[target.first_slope :] = np.where(variance > 0, variance, 1.0) ** -0.5
    return replace(prior, shape=prior.shape * np.outer(stretch, stretch))


def near_source(source: Quadratic, members: Sequence[Quadratic], noise: float) -> Prior:
    """w = the source's ridge fit b + its error + an intercept + a factor times b + a dense shift.

    `source` pools `members`, and `noise` is a first estimate of the target's noise variance.
    """
    spectrum, basis = eigh(source.feature_covariance)
    spectrum = np.maximum(spectrum, 0)
    slopes, variances, source_noise = ridge(source, spectrum, basis)
    mean = source.with_slopes(slopes)
    error = source.lift(basis * np.sqrt(variances * (SOURCE_ERROR * source_noise / noise)))
    fixed, directions = error @ error.T, np.zeros((len(mean), 2))
    directions[:, 1] = source.lift(slopes) / np.sqrt(noise)
    if source.first_slope:
        directions[0, 0] = 1
        fixed[0, 0] += source_noise / noise / source.effective_count
    shape = dense_shift(source, slopes, spectrum, basis)
    if len(members) > 1:
        shape = (shape + between_sources(source, members, slopes)) / 2
    variances, log_weights = _grid()
    return Prior(mean, fixed, shape, directions, variances, log_weights)


def dense_shift(source: Quadratic, slopes: Array, spectrum: Array, basis: Array) -> Array:
    """A shape with the correlations of (Sigma + FLAT I)^-1/2, and variances |b_j| + mean |b|.

    Correlated features trade their effects with each other, and larger slopes shift more.
    """
    root = basis * (spectrum + FLAT) ** -0.25
    variances = abs(slopes) + max(abs(slopes).mean(), 1e-6)
    root *= np.sqrt(variances / np.square(root).sum(axis=1))[:, None]
    return _unit_shape(source.lift(root), source)


def between_sources(source: Quadratic, members: Sequence[Quadratic], slopes: Array) -> Array:
    """The shape  sum_k (w_k - w)(w_k - w)':  the target may differ as the sources do."""
    gaps = np.array([shrunk(member, slopes) for member in members]) - source.with_slopes(slopes)
    return _unit_shape(gaps.T, source)


def in_any_direction(prior: Prior, target: Quadratic) -> Prior | None:
    """`prior` with James and Stein's shape, the inverse of the target's feature covariance.

    It guards against a shift where the source's shape allows little. It trusts the target's own
    least squares, so its odds grow with the rows n to each of p parameters:

        odds = GUARD_ODDS min((n / p - 2) / AMPLE, 1)^2
    """
    first = target.first_slope
    if target.rank == first or target.effective_count <= 2 * target.rank:
        return None
    root = target.lift(target.inverse[first:, first:])
    odds = GUARD_ODDS * min((target.effective_count / target.rank - 2) / AMPLE, 1.0) ** 2
    shape = root @ root.T / (target.rank - first)
    return replace(prior, shape=shape, log_weights=prior.log_weights + np.log(odds))


def shrunk(domain: Quadratic, towards: Array) -> Array:
    """The fit that minimises  risk + (d / n) |slopes - towards|^2:  a row for each feature."""
    d, covariance = len(towards), domain.feature_covariance
    penalised = covariance + np.eye(d) * (d / domain.effective_count)
    step = np.linalg.solve(penalised, covariance.dot(domain.slopes - towards))
    return domain.with_slopes(towards + step)


def ridge(source: Quadratic, spectrum: Array, basis: Array) -> tuple[Array, Array, float]:
    """Empirical-Bayes ridge: slopes, their variances along `basis` per unit noise, and the noise.

    Under  slopes ~ N(0, sigma^2 g I),  the least-squares slope b_i along an eigenvector of variance
    l_i keeps the share 1 - c_i, with  c_i = 1 / (1 + g n l_i).  g maximises

        sum log c_i - (n - 1) log(residual + sum c_i l_i b_i^2) - TAIL |log(g d)|
    """
    n = source.effective_count
    dof = max(n - source.first_slope, 1)
    b, g = source.slopes.dot(basis), RIDGES[:, None] / len(basis)
    c = 1 / (1 + g * (n * spectrum))
    squares = source.residual + c.dot(spectrum * b**2)
    best = (np.log(c).sum(axis=1) - dof * np.log(squares) - TAIL * abs(np.log(RIDGES))).argmax()
    return basis.dot(b * (1 - c[best])), g[best] * c[best], squares[best] * n / dof


def _grid() -> tuple[Array, Array]:
    """Every pair of variances of the intercept and the factor, and the grid's log weights."""
    variances = np.array([(a, b) for a in INTERCEPTS for b in FACTORS]).T
    odds = np.repeat(INTERCEPT_ODDS, len(FACTORS))
    return variances, SIZE_WEIGHTS + np.log(odds / odds.sum())


def _unit_shape(root: Array, source: Quadratic) -> Array:
    """S = root root' / c,  with c such that  tr(S Sigma) + FLAT tr S = 1  on the source."""
    shape, first = root @ root.T, source.first_slope
    risk = np.vdot(shape[first:, first:], source.feature_covariance)
    return shape / (risk + FLAT * shape.trace() + 1e-12)
