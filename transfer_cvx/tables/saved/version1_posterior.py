"""The posterior that format version 1 worked out on loading a file with no `spread`.

Such a file's intervals must never change, so neither may any number here, and nothing is shared
with the default rule. A point w is (intercept, slopes) in the file's frame, with its slopes from
index `first`. A prior's variances are in units of the noise's:

    w ~ Normal(mean, fixed + size * shape + directions @ diag(a, b) @ directions.T)

The posterior averages over a few such priors, and within each over a grid of `size` and (a, b).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import chdtri, logsumexp, softmax

from transfer_cvx._typing import Array

SIZES = np.append(0.0, np.logspace(-3, 8, 23))
A, B = np.repeat([0, 0.03, 0.3, 3, 100, 1e4], 3), np.tile([0, 0.003, 0.05], 6)
AB_ODDS = np.repeat([2, 1, 1, 1, 0.3, 0.03], 3)
RIDGES = np.logspace(-3, 15, 37)
TEMPER, NOISE_ROWS, FLAT, SLAB = 0.8, 3, 0.01, 0.3


@dataclass(frozen=True)
class LeastSquares:
    """A domain's fit, under the file's keys. The risk of w is |root (w - center)|^2 + residual."""

    center: Array
    root: Array
    inverse: Array
    residual: float
    exact: bool
    count: int
    effective_count: float


class _Prior(NamedTuple):
    mean: Array
    fixed: Array
    shape: Array
    directions: Array
    log_odds: Array  # a row for each size, a column for each (a, b)


def version1_posterior(
    target: LeastSquares, source: LeastSquares | None, shrink: Array, noise: float, dof: float
) -> tuple[Array, Array, float, float, Array]:
    """The mean, covariance, noise, dof and shares, given the frame's `shrink` of each feature.

    `noise` and `dof` are those of the target's set, which a well-determined lone domain keeps.
    """
    first, rank = len(target.center) - len(shrink), len(target.root)
    varying = np.append(np.ones(first, bool), shrink > 0)
    if source is None and dof and rank == varying.sum():
        covariance = target.inverse @ target.inverse.T * noise / (dof + rank)
        return target.center, covariance, noise, dof, np.zeros(0)
    # Constant columns are set aside, but for one if there would be no slope left.
    kept = np.flatnonzero(varying) if shrink.any() else np.arange(first + 1)
    target, *sources = (
        replace(fit, center=fit.center[kept], root=fit.root[:, kept], inverse=fit.inverse[kept])
        for fit in (target, source)
        if fit
    )
    guess = _noise_guess(target, source)
    found = [_update(_alone(len(kept), first), target, min(guess, _noise_guess(target, None)))]
    if sources:
        found += [_update(p, target, guess) for p in _near(sources[0], target, first, guess)]
    evidence, means, errors, noises, lent = map(np.array, zip(*found, strict=True))
    weights = softmax(evidence)
    weights = softmax(np.where(weights > 1e-9, evidence, -np.inf))
    mean, restore = weights @ means, np.diag(varying)[:, kept]
    covariance = (means - mean).T * weights @ (means - mean) + np.tensordot(weights, errors, 1)
    shares, dof = np.full(len(sources), weights[1:] @ lent[1:]), target.effective_count + NOISE_ROWS
    return restore @ mean, restore @ covariance @ restore.T, float(weights @ noises), dof, shares


def _noise_guess(target: LeastSquares, source: LeastSquares | None) -> float:
    """The source's noise variance, as far as the target's rows allow it."""
    guess, spare = 0.25, target.effective_count - len(target.root)
    if source and source.count >= len(source.root) + 5:
        guess = min(source.residual * source.count / (source.count - len(source.root)), 3.0)
    if spare >= 1 and not (target.exact and spare < 2 * len(target.root) + 5):
        guess = min(guess, target.effective_count * target.residual / chdtri(spare, 0.999))
    return max(guess, 1e-12)


def _size_chances(median: float) -> Array:
    """A log-logistic law on the positive sizes."""
    odds = 1 / np.cosh(0.5 * np.log(SIZES[1:] / median))
    return odds / odds.sum()


def _alone(p: int, first: int) -> _Prior:
    """Ridge regression with a free intercept."""
    level = np.eye(p)[0] * first
    log_odds = np.append(-np.inf, np.log(0.05 * _size_chances(4.0)))[:, None]
    log_odds = np.where((A == 1e4) & (B == 0), log_odds, -np.inf)
    shape = np.diag(1 - level) / (p - first)
    return _Prior(np.zeros(p), np.zeros((p, p)), shape, np.outer(level, [1, 0]), log_odds)


def _near(source: LeastSquares, target: LeastSquares, first: int, guess: float) -> list[_Prior]:
    """The source's ridge fit, give or take its error, an intercept, a factor and a shift.

    The shift is dense, or sparse as well, or has James and Stein's shape, the inverse of X'X.
    """
    n, m, rank = target.effective_count, source.effective_count, len(target.root)
    noise = (n * target.residual + NOISE_ROWS * guess) / (max(n - rank, 0) + NOISE_ROWS)
    gram = source.root[first:, first:].T @ source.root[first:, first:]
    spectrum, basis = np.linalg.eigh(gram, "U")
    spectrum, rows, d = np.maximum(spectrum, 0), max(m - first, 1), len(gram)
    rotated, left = source.center[first:] @ basis, 1 / (1 + RIDGES[:, None] / d * (m * spectrum))
    squares = source.residual + left @ (spectrum * rotated**2)
    best = np.argmax(np.log(left).sum(axis=1) - rows * np.log(squares) - 0.5 * abs(np.log(RIDGES)))
    slopes, ratio = basis @ (rotated * (1 - left[best])), squares[best] * m / rows / noise

    # `lift` turns a change of the slopes into one of w that keeps the source's mean prediction.
    lift = np.vstack([-source.root[:first, first:], np.eye(d)])
    level = np.eye(first + d)[0] * first
    error = lift @ basis * np.sqrt(2 * ratio * RIDGES[best] / d * left[best])
    spread, size = basis * (spectrum + FLAT) ** -0.25, abs(slopes) + max(abs(slopes).mean(), 1e-6)
    spread = lift @ (spread * np.sqrt(size / np.square(spread).sum(axis=1))[:, None])
    shape = spread @ spread.T
    dense = _Prior(
        source.center + lift @ (slopes - source.center[first:]),
        error @ error.T + np.diag(level * ratio / m),
        shape / (np.vdot(shape[first:, first:], gram) + FLAT * shape.trace() + 1e-12),
        np.column_stack([level, lift @ slopes / np.sqrt(noise)]),
        np.log(np.outer(np.append(0.15, 0.85 * _size_chances(0.05)), AB_ODDS / AB_ODDS.sum())),
    )
    well_seen = 2 * np.square(target.root[first:, first:]).sum(axis=0) > gram.diagonal()
    priors = [dense, *_sparse(dense, target, guess, lift, well_seen)]
    if rank > first and n > 2 * rank:
        spread = (
            np.vstack([-target.root[:first, first:], np.eye(d)]) @ target.inverse[first:, first:]
        )
        log_odds = dense.log_odds + np.log(0.5 * min((n / rank - 2) / 3, 1.0) ** 2)
        priors.append(dense._replace(shape=spread @ spread.T / (rank - first), log_odds=log_odds))
    return priors


def _sparse(
    prior: _Prior, target: LeastSquares, guess: float, lift: Array, allowed: Array
) -> list[_Prior]:
    """`prior` with a few of the `allowed` slopes set free, if a greedy search finds any.

    `gram` holds the whitened products of the slopes' columns and, last, of the misfit. Freeing a
    slope conditions the rest on it, which is one step of a Cholesky factorisation.
    """
    design, d = np.sqrt(target.effective_count) * target.root, len(allowed)
    usual = prior.fixed + 0.05 * prior.shape + prior.directions * (0.3, 0.003) @ prior.directions.T
    seen = _whitener(design, usual) @ design @ np.column_stack([lift, target.center - prior.mean])
    gram, cost = seen.T @ seen, -np.log(0.03)
    chosen: list[int] = []
    for count in range(1, min(d // 2, 8) + 1):
        misfit, precision = gram[d, d], np.maximum(gram.diagonal()[:d], 0) + 1 / SLAB
        left = misfit - gram[d, :d] ** 2 / precision
        freed = _score(target, guess, left, np.log(precision * SLAB))[0]
        gains = np.where(allowed, freed - _score(target, guess, misfit, 0.0)[0], -np.inf)
        gains[chosen] = -np.inf
        best, search = int(gains.argmax()), TEMPER * np.log(d / count)
        if gains[best] < 1.5 * search:
            break
        gram, cost = gram - np.outer(gram[best], gram[best]) / precision[best], cost + search
        chosen.append(best)
    fixed = prior.fixed + SLAB * lift[:, chosen] @ lift[:, chosen].T
    return [prior._replace(fixed=fixed, log_odds=prior.log_odds - cost)] if chosen else []


def _update(
    prior: _Prior, target: LeastSquares, guess: float
) -> tuple[float, Array, Array, float, float]:
    """The log evidence, mean, mean square error, noise, and share of the fit left to the prior.

    The rows are rotated so that their misfit is  r = Z (w - mean) + noise,  with the covariance
    1 / P + U diag(a, b) U',  where P is diagonal and U = Z directions. At each grid point,

        C = fixed + size * shape        K = C Z' P        T = (diag(1 / a, 1 / b) + U' P U)^-1
        E w = mean + K r + M t          Cov w = noise * (C - K Z C + M T M')

    with  M = directions - K U  and  t = T U' P r.
    """
    design = np.sqrt(target.effective_count) * target.root
    white = _whitener(design, prior.fixed)
    spectrum, basis = np.linalg.eigh(white @ design @ prior.shape @ (white @ design).T, "U")
    rotate, P = basis.T @ white, 1 / (1 + SIZES[:, None] * np.maximum(spectrum, 0))
    Z = rotate @ design
    U, r = Z @ prior.directions, Z @ (target.center - prior.mean)
    g00, g01, g11 = (P @ (U[:, i] * U[:, j])[:, None] for i, j in ((0, 0), (0, 1), (1, 1)))
    det = 1 + A * g00 + B * g11 + A * B * np.maximum(g00 * g11 - g01**2, 0)
    T = np.array([[A * (1 + B * g11), -A * B * g01], [-A * B * g01, B * (1 + A * g00)]]) / det
    pull = P * r @ U
    t = np.einsum("ijsv,sj->svi", T, pull)
    misfit = (P @ r**2)[:, None] - np.einsum("svi,si->sv", t, pull)
    log_det = np.log(det) - np.log(P * white.diagonal() ** 2).sum(axis=1, keepdims=True)
    likelihood, noises = _score(target, guess, misfit, log_det)
    weights = softmax(likelihood + prior.log_odds)
    # The error is averaged untempered, and with odds against the sizes too small to detect.
    wary = softmax(
        likelihood / TEMPER + prior.log_odds + np.log(np.fmin(SIZES + 0.003, 1))[:, None]
    )

    means, error, unused = [], np.zeros_like(prior.fixed), 0.0
    for s, size in enumerate(SIZES):
        C, noise = prior.fixed + size * prior.shape, wary[s] * noises[s]
        ZC = Z @ C
        K = ZC.T * P[s]
        M, back = prior.directions - K @ U, rotate.T * P[s] @ U
        means.append(prior.mean + K @ r + t[s] @ M.T)
        error += noise.sum() * (C - K @ ZC) + M @ (T[:, :, s] @ noise) @ M.T
        unused += weights[s].sum() * P[s] @ np.square(rotate).sum(axis=1)
        unused -= np.vdot(back.T @ back, T[:, :, s] @ weights[s])
    mean = weights.ravel() @ np.vstack(means)
    gaps = np.vstack(means) - mean
    error += gaps.T * wary.ravel() @ gaps
    lent = max(1 - (len(Z) - unused) / max(len(Z), 1), 0.0)
    return logsumexp(likelihood + prior.log_odds), mean, error, np.sum(wary * noises), lent


def _score(
    target: LeastSquares, guess: float, misfit: Array, log_det: Array | float
) -> tuple[Array, Array]:
    """The tempered log likelihood with the noise variance integrated out, and that variance."""
    n = target.effective_count
    squares = np.maximum(misfit, 0) + (n * target.residual + NOISE_ROWS * guess)
    return -TEMPER / 2 * (log_det + (n + NOISE_ROWS) * np.log(squares)), squares / (n + NOISE_ROWS)


def _whitener(design: Array, covariance: Array) -> Array:
    """The triangular W with  W (I + design covariance design') W' = I,  with room for rounding."""
    seen, eye = design @ covariance @ design.T, np.eye(len(design))
    root = cholesky(seen + eye * (1 + 1e-13 * seen.trace()), lower=True)
    return solve_triangular(root, eye, lower=True)
