"""The wide rule, from rows to the posterior of the target's point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.special import softmax

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.account import Background
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import LowRank, Posterior, mix
from transfer_cvx.linear.wide.dense import WIDE_TEMPER, departures
from transfer_cvx.linear.wide.design import positive_eigenpairs
from transfer_cvx.linear.wide.intercept import fit_level
from transfer_cvx.linear.wide.merging import arrange
from transfer_cvx.linear.wide.repeats import noise_within
from transfer_cvx.linear.wide.search import search
from transfer_cvx.linear.wide.stack import Stack
from transfer_cvx.linear.wide.units import same_units
from transfer_cvx.linear.wide.weighting import Weighting

MAX_SIDE = 15_000
_DIRECTIONS, _COMPONENTS = 32, 40
# A sparse fit's gain over ridge, in nats a row, counts for this many rows besides the target's,
# and over this range it ends the tempering.
_SPARSITY_ROWS, _PLAINLY_SPARSE = 30, (0.05, 0.2)


class Estimate(NamedTuple):
    """The posterior of a point in `frame`, and what is known besides.

    `free` (2, d) is each slope's mean and variance had it no prior. `spread` is the covariance of
    the features, in the frame.
    """

    frame: Frame
    posterior: Posterior
    free: Array
    spread: LowRank
    background: Background


def estimate(target: Sample, sources: Sequence[Sample], intercept: bool) -> Estimate:
    """Average sparse and dense fits to several weightings of the sources, by their evidence.

    The samples have been read, and are finite with positive weights.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(230, 400))
    >>> y = 2 * X[:, 0] + rng.normal(size=230)
    >>> useful, useless = Sample.of(X[:100], y[:100]), Sample.of(X[100:200], 2 * X[100:200, 1])
    >>> own = Sample.of(X[200:], y[200:])
    >>> frame, posterior, *_ = estimate(own, [useful, useless], True)
    >>> round(frame.coefficients(posterior.mean)[1][0]), (posterior.shares > 0.5).tolist()
    (2, [True, False])
    """
    domains, assignment = arrange(target, sources)
    _check_size(sum(len(rows.y) for rows in domains), target.n_features)
    stack = Stack.of(domains, intercept)
    (posterior, free, rivals), spread = _slopes(stack), _spread(stack)
    posterior = replace(posterior, covariance=_settled(stack, posterior, spread))
    if intercept:
        posterior = _with_level(posterior, *fit_level(stack, posterior))
    coef = stack.frame.coefficients(posterior.mean)[1]
    noise = posterior.noise + noise_within(target, coef) / stack.frame.y_unit**2
    posterior = replace(posterior, noise=noise, shares=assignment @ posterior.shares)
    return Estimate(stack.frame, posterior, free, spread, _background(stack, spread, noise, rivals))


def _check_size(n_rows: int, n_features: int) -> None:
    if min(n_rows, n_features) > MAX_SIDE:
        raise ValueError(
            f"{n_rows:,} rows by {n_features:,} features is too large: one of the two must be "
            f"at most {MAX_SIDE:,}. Drop rare features, or sample the sources' rows."
        )


def _slopes(stack: Stack) -> tuple[Posterior, Array, list[Posterior]]:
    """The mixture of all the posteriors, `Estimate.free`, and the sources' and target's own fits.

    A constant feature's slope is 0.
    """
    varying = stack.varying[:-1]
    free = np.outer([0, 1], np.ones(len(varying)))
    free[1] = np.inf
    if not (stack.varying[-1] and varying.any()):
        zeros, shares = np.zeros(len(varying)), np.zeros(len(stack.counts))
        noise = float(stack.weight @ stack.y**2 / max(stack.counts.sum(), 1))
        return Posterior(zeros, LowRank(zeros[:, None], zeros), noise, stack.dof, shares), free, []
    fits, odds = search(stack)
    parts = [part for fit in fits for part in fit.posteriors]
    # How plainly all the rows, and not only the target's few, show some large coefficients.
    sparsity = max(max(fits, key=lambda fit: max(fit.log_evidences)).sparse_gain, 0)
    logs, rivals = _sparse_logs(stack, fits, odds, sparsity), []
    if stack.counts[0] >= 1 and np.ptp(stack.y[stack.domain == 0]) > 0:
        dense, dense_odds = departures(stack, _trusts(stack, fits))
        dense_logs = dense_odds + [departure.log_evidence for departure in dense]
        alone_log = float(dense_logs[0])
        dense_logs -= _against_dense(stack, sparsity)
        parts += [departure.posterior(len(stack.counts)) for departure in dense]
        logs, free = np.append(logs, dense_logs), dense[dense_logs.argmax()].each_left_free()
        if len(dense) > 1 and (ridge := dense[1].source):
            alone = parts[-len(dense)]
            doubt = LowRank(alone.low_rank.factor, np.full(len(varying), ridge.ridge))
            rivals = [replace(alone, mean=ridge.slopes(ridge.y), covariance=doubt)]
            rivals.append(_alone(stack, fits, alone, alone_log))
    mixture = mix(parts, softmax(logs))
    C = _truncated(mixture.low_rank)
    return (
        replace(mixture, covariance=LowRank(C.factor, np.where(varying, C.diagonal, 0))),
        free,
        rivals,
    )


def _against_dense(stack: Stack, sparsity: float) -> float:
    return float(WIDE_TEMPER * (stack.counts[0] + _SPARSITY_ROWS) * sparsity)


def _alone(stack: Stack, fits: list[Weighting], dense: Posterior, dense_log: float) -> Posterior:
    """The mixture of the posteriors that use no source, weighed by the target's rows only."""
    if not (own := [fit for fit in fits if not fit.trust[1:].any()][:1]):
        return dense
    sparsity = max(own[0].sparse_gain, 0)
    logs = np.append(
        _sparse_logs(stack, own, [1], sparsity), dense_log - _against_dense(stack, sparsity)
    )
    return _diagonal(mix([*map(_diagonal, own[0].posteriors), _diagonal(dense)], softmax(logs)))


def _diagonal(part: Posterior) -> Posterior:
    """With its variances only, as factors are large."""
    none = np.zeros((len(part.mean), 0))
    return replace(part, covariance=LowRank(none, part.low_rank.variances()))


def _sparse_logs(stack: Stack, fits: list[Weighting], odds: list[float], sparsity: float) -> Array:
    """log odds + tempered log evidence. Among themselves, plainly sparse fits are not tempered."""
    priors = [
        np.log(odd / sum(odds) / 2) + same_units(stack, fit.trust)
        for odd, fit in zip(odds, fits, strict=True)
    ]
    evidences = np.concatenate([fit.log_evidences for fit in fits])
    temper, best = np.interp(sparsity, _PLAINLY_SPARSE, (WIDE_TEMPER, 1)), evidences.max()
    sizes = [len(fit.posteriors) for fit in fits]
    return np.repeat(priors, sizes) + WIDE_TEMPER * best + temper * (evidences - best)


def _trusts(stack: Stack, fits: list[Weighting]) -> list[Array]:
    """All the sources alike, and as the best weighting has them if that differs."""
    with_sources = [fit for fit in fits if fit.trust[1:] @ stack.counts[1:] >= 1]
    if not with_sources:
        return []
    best = max(with_sources, key=lambda fit: max(fit.log_evidences)).trust
    return [fits[0].trust] if np.ptp(best[1:]) == 0 else [fits[0].trust, best]


def _truncated(C: LowRank) -> LowRank:
    """The factor's leading principal directions; the diagonal keeps each variance as it was."""
    main = C.factor @ positive_eigenpairs(C.factor.T @ C.factor)[1][:, -_DIRECTIONS:]
    rest = np.maximum(
        np.einsum("ij,ij->i", C.factor, C.factor) - np.einsum("ij,ij->i", main, main), 0
    )
    return LowRank(main, C.diagonal + rest)


def _spread(stack: Stack) -> LowRank:
    """The features' covariance: its leading principal components, and an even rest."""
    design, d = stack.every_row, len(stack.deviations)
    values, basis = design.spectrum
    count = min(len(values), _COMPONENTS)
    picked = np.eye(len(values), count, count - len(values))
    main = design.correlate(basis.lift(picked)) / np.sqrt(max(design.count, 1))
    rest = values[: len(values) - count].sum() / max(design.count, 1) / max(d - count, 1)
    return LowRank(main, np.full(d, rest), main / np.linalg.norm(main, axis=0))


def _settled(stack: Stack, slopes: Posterior, spread: LowRank) -> LowRank:
    """The covariance, less what the rows tell along the features' principal components v:

        variance = 1 / (1 / v'Dv + (|Z_0 v|^2 + lean |Z_sources v|^2) / noise)

    The diagonal D alone would spread the doubt over directions that the rows fix.
    """
    C, V = slopes.low_rank, cast(Array, spread.settled)
    squares = np.square(stack.every_row.times(V))
    information = np.where(stack.domain == 0, 1, slopes.shares[1:].sum()) @ squares
    before = C.diagonal @ V**2
    after = before * slopes.noise / np.maximum(slopes.noise + before * information, 1e-300)
    return LowRank(np.hstack([C.factor, V * np.sqrt(after)]), C.diagonal, V)


def _background(stack: Stack, spread: LowRank, noise: float, rivals: list[Posterior]) -> Background:
    """New rows are taken to vary as all the rows do, about the target's mean."""
    first, gain = stack.frame.first_slope, stack.frame.y_unit**2
    rows = LowRank(
        np.pad(spread.factor, ((first, 0), (0, 0))), np.append(np.ones(first), spread.diagonal)
    )
    if rivals and stack.intercept:
        source, alone = rivals
        gap = np.average((stack.means[1:] - stack.means[0]) / stack.scale, 0, stack.counts[1:])
        doubt = source.low_rank.along(gap[None, :-1])[0] + noise / stack.counts[1:].sum()
        rivals = [
            _with_level(source, gap[-1] - gap[:-1] @ source.mean, doubt),
            _with_level(alone, 0, 0),
        ]
    return Background(rows, noise * gain, gain, *rivals)


def _with_level(slopes: Posterior, level: float, variance: float) -> Posterior:
    """The law of (level, slopes), the two being independent."""
    C = slopes.low_rank
    factor = np.pad(C.factor, ((1, 0), (1, 0)))
    factor[0, 0] = np.sqrt(variance)
    settled = None if C.settled is None else np.pad(C.settled, ((1, 0), (0, 0)))
    covariance = LowRank(factor, np.append(0, C.diagonal), settled)
    return replace(slopes, mean=np.append(level, slopes.mean), covariance=covariance)
