"""The ways in which a target may differ from a source, and how likely each is beforehand.

Variances are in units of the target's noise variance, and slopes in standard units. A shift's
size is the excess risk that it would cause on the source's features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.geometry.linalg import eigh
from transfer_cvx.linear.frame import LeastSquares
from transfer_cvx.linear.narrow.update import SIZES, Account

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
# The signal-to-noise ratios tried for a source's own ridge fit.
RIDGES = np.logspace(-3, 15, 37)


def _log_logistic(median: float) -> Array:
    """Prior chances of the positive sizes."""
    odds = 1 / np.cosh(TAIL * np.log(SIZES[1:] / median))
    return odds / odds.sum()


SIZE_WEIGHTS = np.log(np.append(NO_SHIFT, (1 - NO_SHIFT) * _log_logistic(TYPICAL_SIZE)))[:, None]
_SIGNAL_WEIGHTS = np.append(-np.inf, np.log(_log_logistic(4.0)))[:, None]
_VARIANCES = np.array([(a, b) for a in INTERCEPTS for b in FACTORS]).T
_ODDS = np.repeat(INTERCEPT_ODDS, len(FACTORS))
_WEIGHTS = SIZE_WEIGHTS + np.log(_ODDS / _ODDS.sum())


@dataclass(frozen=True)
class Slopes:
    """A fit's slopes apart from its intercept, with its features' covariance."""

    fit: LeastSquares
    intercept: bool

    @cached_property
    def covariance(self) -> Array:
        root = self.fit.root[self.intercept :, self.intercept :]
        return root.T @ root

    @property
    def values(self) -> Array:
        return self.fit.center[self.intercept :]

    def lift(self, slopes: Array) -> Array:
        """Changes of the slopes as changes of the point that keep the domain's mean prediction."""
        if not self.intercept:
            return slopes
        return np.concatenate(([-self.fit.root[0, 1:].dot(slopes)], slopes))

    def with_values(self, slopes: Array) -> Array:
        return self.fit.center + self.lift(slopes - self.values)

    def shrunk(self, towards: Array) -> Array:
        """The fit, drawn `towards` other slopes by the worth of one row per feature."""
        d = len(towards)
        penalised = self.covariance + np.eye(d) * (d / self.fit.effective_count)
        step = np.linalg.solve(penalised, self.covariance.dot(self.values - towards))
        return self.with_values(towards + step)


def without_source(d: int, intercept: bool) -> Account:
    """Ridge regression on the target alone, with a free intercept."""
    zero = np.zeros((d + intercept, d + intercept))
    shape, directions = np.eye(d + intercept) / d, np.zeros((d + intercept, 2))
    if intercept:
        shape[0, 0], directions[0, 0] = 0, 1
    variances = np.array([[INTERCEPTS[-1]], [0.0]])
    return Account(zero[0], zero, shape, directions, variances, _SIGNAL_WEIGHTS)


def near_source(source: Slopes, members: Sequence[Slopes], noise: float) -> Account:
    """The fit of the pooled `members`, give or take its error, an intercept, a factor, a shift."""
    spectrum, basis = eigh(source.covariance)
    spectrum = np.maximum(spectrum, 0)
    slopes, variances, source_noise = _ridge(source, spectrum, basis)
    mean = source.with_values(slopes)
    error = source.lift(basis * np.sqrt(variances * (SOURCE_ERROR * source_noise / noise)))
    fixed, directions = error @ error.T, np.zeros((len(mean), 2))
    directions[:, 1] = source.lift(slopes) / np.sqrt(noise)
    if source.intercept:
        directions[0, 0] = 1
        fixed[0, 0] += source_noise / noise / source.fit.effective_count

    # Correlated features trade their effects with each other, and larger slopes shift more.
    spread = basis * (spectrum + FLAT) ** -0.25
    size = abs(slopes) + max(abs(slopes).mean(), 1e-6)
    spread *= np.sqrt(size / np.square(spread).sum(axis=1))[:, None]
    shape = _unit_shape(source.lift(spread), source)
    if len(members) > 1:  # the target may also differ as the sources differ among themselves
        gaps = np.array([member.shrunk(slopes) - mean for member in members])
        shape = (shape + _unit_shape(gaps.T, source)) / 2
    return Account(mean, fixed, shape, directions, _VARIANCES, _WEIGHTS)


def in_any_direction(account: Account, target: Slopes) -> Account | None:
    """`account` with a shift that the target's rows would see equally in every direction.

    This is James and Stein's prior, the guard against a shift where the source's shape allows
    little. It trusts the target's own least squares, so its odds grow with the spare rows.
    """
    fit, skip = target.fit, target.intercept
    if fit.rank == skip or fit.effective_count <= 2 * fit.rank:
        return None
    spread = target.lift(fit.inverse[skip:, skip:])
    odds = GUARD_ODDS * min((fit.effective_count / fit.rank - 2) / AMPLE, 1.0) ** 2
    weights = account.log_weights + np.log(odds)
    return replace(account, shape=spread @ spread.T / (fit.rank - skip), log_weights=weights)


def _ridge(source: Slopes, spectrum: Array, basis: Array) -> tuple[Array, Array, float]:
    """Empirical-Bayes ridge: slopes, their variances along `basis` per unit noise, and noise."""
    n = source.fit.effective_count
    rows = max(n - source.intercept, 1)
    rotated, priors = source.values.dot(basis), RIDGES[:, None] / len(basis)
    shrinkage = 1 / (1 + priors * (n * spectrum))
    squares = source.fit.residual + shrinkage.dot(spectrum * rotated**2)
    scores = np.log(shrinkage).sum(axis=1) - rows * np.log(squares) - TAIL * abs(np.log(RIDGES))
    best = scores.argmax()
    slopes = basis.dot(rotated * (1 - shrinkage[best]))
    return slopes, priors[best] * shrinkage[best], squares[best] * n / rows


def _unit_shape(spread: Array, source: Slopes) -> Array:
    """`spread @ spread.T`, scaled so that its slopes cause a unit of risk on the source."""
    shape = spread @ spread.T
    risk = np.vdot(shape[source.intercept :, source.intercept :], source.covariance)
    return shape / (risk + FLAT * shape.trace() + 1e-12)
