"""The ways in which a target may differ from a source, and how likely each is beforehand.

Variances are in units of the target's noise variance, and slopes in standard units. A shift's
size is the excess risk that it would cause on the source's features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from transfer_cvx._typing import Array
from transfer_cvx.methods.auto.update import NOISE_ROWS, TEMPER, Account, Evidence
from transfer_cvx.sets.calibration import MIN_EXACT_DOF
from transfer_cvx.sets.frame import LeastSquares
from transfer_cvx.sets.linalg import eigh, whitener

# Dense shifts: none, or a size from a log-logistic law, whose tail lets any shift be believed.
SIZES = np.append(0.0, np.logspace(-3, 8, 23))
TYPICAL_SIZE, TAIL, NO_SHIFT = 0.05, 0.7, 0.15
# The intercept's variances and their odds; those of a common factor on the slopes, at even odds.
INTERCEPTS, INTERCEPT_ODDS = (
    np.array([0, 0.03, 0.3, 3, 100, 1e4]),
    np.array([2, 1, 1, 1, 0.3, 0.03]),
)
FACTORS = np.array([0, 0.01, 0.1])
# Real sources are heteroscedastic and their rows dependent, so their textbook error is too small.
SOURCE_ERROR = 2.0
# Correlations below this, in any direction, are treated as this.
FLAT = 0.01
# One coefficient's own shift: its variance, and the prior odds that there are any such shifts.
SLAB, SPARSE_ODDS, MAX_SPARSE = 0.3, 0.03, 8
RIDGES = np.logspace(-3, 12, 31)
GATE = 3.0
THR = 1.5
BC = 0.3
DR = 1.0


def _log_odds(odds: Array) -> Array:
    return np.log(odds / odds.sum())


def _weights():
    ratio = (SIZES[1:] / TYPICAL_SIZE) ** TAIL
    odds = 1 / (ratio + 1 / ratio)
    sizes = np.log(np.append(NO_SHIFT, (1 - NO_SHIFT) * odds / odds.sum()))
    return sizes, sizes[:, None] + _log_odds(np.repeat(INTERCEPT_ODDS, len(FACTORS)))


SIZE_WEIGHTS, _WEIGHTS = _weights()


@dataclass(frozen=True)
class Slopes:
    """A fit's slopes apart from its intercept, with its features' means and covariance."""

    fit: LeastSquares
    intercept: bool

    @property
    def covariance(self) -> Array:
        root = self.fit.root[self.intercept :, self.intercept :]
        return root.T @ root

    @property
    def values(self) -> Array:
        return self.fit.center[self.intercept :]

    def lift(self, slopes: Array) -> Array:
        """Changes of slope (in rows) as changes of the point that keep the domain's mean fit."""
        if not self.intercept:
            return slopes
        return np.concatenate(([-self.fit.root[0, 1:].dot(slopes)], slopes))

    def with_values(self, slopes: Array) -> Array:
        return self.fit.center + self.lift(slopes - self.values)


def target_evidence(target: LeastSquares, source: LeastSquares | None) -> Evidence:
    """The target's rows, with the source's noise as the first guess of theirs."""
    n, spare = target.effective_count, target.effective_count - target.rank
    noise = 0.5  # in the frame, the target's response has variance 1
    if source is not None and source.count >= source.rank + MIN_EXACT_DOF:
        noise = min(source.residual * source.count / (source.count - source.rank), 3.0)
    if spare >= 1 and not (target.exact and target.count < 3 * target.rank + MIN_EXACT_DOF):
        noise = min(noise, n * target.residual / chdtri(spare, 0.99))  # unless they refute it
    design = np.sqrt(n) * target.root
    return Evidence(design, design.dot(target.center), n * target.residual, n, max(noise, 1e-9))


def without_source(size: int, intercept: bool, active: Array) -> Account:
    """Ridge regression on the target alone."""
    directions = np.zeros((size, 2))
    directions[0, 0] = intercept
    shape = np.diag(np.append([0.0] * intercept, active / max(active.sum(), 1)))
    ratio = SIZES[1:] ** 0.5
    weights = _log_odds(1 / (ratio + 1 / ratio))[:, None]
    zero = np.zeros((size, size))
    return Account(zero[0], zero, shape, directions, SIZES[1:], np.array([[1e4], [0.0]]), weights)


def near_source(
    source: Slopes, members: Sequence[Slopes], active: Array, evidence: Evidence
) -> Account:
    """The source's fit, give or take its own error, an intercept, a factor and a dense shift."""
    n, covariance = source.fit.effective_count, source.covariance
    spectrum, basis = eigh(covariance)
    spectrum, basis = np.maximum(spectrum, 0), basis * active[:, None]
    slopes, variances, source_noise = _ridge(source, spectrum, basis)
    noise = (evidence.residual + NOISE_ROWS * evidence.noise) / max(
        evidence.dof - len(evidence.design), NOISE_ROWS
    )
    error = source.lift(basis * np.sqrt(variances * (SOURCE_ERROR * source_noise / noise)))
    fixed = error @ error.T
    directions = np.zeros((len(fixed), 2))
    directions[:, 1] = source.lift(slopes) / np.sqrt(noise)
    if source.intercept:
        directions[0, 0] = 1
        fixed[0, 0] += source_noise / noise / n

    # Larger slopes shift more, and correlated features trade their effects with each other.
    spread = basis * (spectrum + FLAT) ** -0.25
    size = abs(slopes) + BC * abs(slopes).mean() + 1e-100
    spread *= np.sqrt(size / np.maximum(np.square(spread).sum(1), 1e-100))[:, None]
    shape = _unit_shape(source.lift(spread), source)
    mean = source.with_values(slopes)
    if len(members) > 1:  # the target may also differ as the sources differ among themselves
        gaps = np.array([shrunk(member, slopes) - mean for member in members])
        shape = (shape + _unit_shape(gaps.T, source)) / 2
    variances = np.array([np.repeat(INTERCEPTS, len(FACTORS)), np.tile(FACTORS, len(INTERCEPTS))])
    return Account(mean, fixed, shape, directions, SIZES, variances, _WEIGHTS)


def with_sparse_shift(
    account: Account, source: Slopes, target: Slopes, evidence: Evidence
) -> Account | None:
    """`account` with a few coefficients set free, if a greedy search finds any that call for it."""
    d = len(source.values)
    columns = source.lift(np.eye(d))
    usual = account.fixed + TYPICAL_SIZE * account.shape
    usual += account.directions * [INTERCEPTS[2], FACTORS[1]] @ account.directions.T
    white = whitener(evidence.design @ usual @ evidence.design.T)
    seen = white @ (evidence.design @ columns)
    misfit = white.dot(evidence.response - evidence.design.dot(account.mean))
    gram, pull = seen.T @ seen + np.eye(d) / SLAB, misfit.dot(seen)
    left, chosen, cost = misfit.dot(misfit), [], -np.log(SPARSE_ODDS)
    spread = target.covariance.diagonal()
    allowed = (spread * GATE > 1) & (
        spread < GATE * source.covariance.diagonal() + 1e9 * (GATE2 == 0)
    )
    while len(chosen) < min(d // 2, MAX_SPARSE):
        diagonal = np.maximum(gram.diagonal(), 1 / SLAB)
        gains = evidence.log_likelihood(left - pull**2 / diagonal, np.log(diagonal * SLAB))
        gains = np.where(allowed, gains - evidence.log_likelihood(left, 0.0), -np.inf)
        best, search = int(gains.argmax()), TEMPER * np.log(d / (len(chosen) + 1))
        if gains[best] < THR * search:
            break
        chosen.append(best)
        allowed[best], cost = False, cost + search
        along = gram[best] / diagonal[best]
        left, pull = left - pull[best] ** 2 / diagonal[best], pull - along * pull[best]
        gram = gram - np.multiply.outer(along, gram[best])
    if not chosen:
        return None
    fixed = account.fixed + SLAB * columns[:, chosen] @ columns[:, chosen].T
    return replace(account, fixed=fixed, log_weights=account.log_weights - cost)


GATE2 = 0


def shrunk(source: Slopes, towards: Array) -> Array:
    """A source's fit, drawn `towards` other slopes by the worth of one row per feature."""
    covariance, d = source.covariance, len(towards)
    penalised = covariance + np.eye(d) * (DR * d / source.fit.effective_count)
    step = np.linalg.solve(penalised, covariance.dot(source.values - towards))
    return source.with_values(towards + step)


def _ridge(source: Slopes, spectrum: Array, basis: Array) -> tuple[Array, Array, float]:
    """Empirical-Bayes ridge: slopes, their variances along `basis` per unit noise, and noise."""
    n = source.fit.effective_count
    rotated, priors = source.values.dot(basis), RIDGES[:, None] / len(basis)
    kept = 1 / (1 + priors * (n * spectrum))
    squares = source.fit.residual + kept.dot(spectrum * rotated**2)
    rows = max(n - source.intercept, 1)
    best = (np.log(kept).sum(1) - rows * np.log(squares) - abs(np.log(RIDGES)) * 0.5).argmax()
    return (
        basis.dot(rotated * (1 - kept[best])),
        priors[best] * kept[best],
        squares[best] * n / rows,
    )


def _unit_shape(spread: Array, source: Slopes) -> Array:
    """`spread @ spread.T`, scaled so that its slopes cause a unit of risk on the source."""
    slopes = spread[source.intercept :]
    risk = np.square(source.fit.root[source.intercept :, source.intercept :] @ slopes).sum()
    return (
        spread
        @ spread.T
        / (risk + FLAT * np.square(slopes).sum() + 1e-8 * np.square(spread).sum() or 1.0)
    )
