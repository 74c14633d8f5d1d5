"""The average of the sparse and dense fits, by their evidence."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from transfer_cvx._typing import Array
from transfer_cvx.linear.posterior import LowRank, Posterior, mix
from transfer_cvx.linear.wide.dense import WIDE_TEMPER, departures
from transfer_cvx.linear.wide.design import positive_eigenpairs
from transfer_cvx.linear.wide.search import search
from transfer_cvx.linear.wide.stack import Stack
from transfer_cvx.linear.wide.units import same_units
from transfer_cvx.linear.wide.weighting import Weighting

_DIRECTIONS = 32
# A sparse fit's gain over ridge, in nats a row, counts for this many rows besides the target's,
# and over this range it ends the tempering.
_SPARSITY_ROWS, _PLAINLY_SPARSE = 30, (0.05, 0.2)


def average(stack: Stack) -> tuple[Posterior, Array, list[Posterior]]:
    """The mixture of all the posteriors, `Estimate.free`, and the sources' and target's own fits.

    A constant feature's slope is 0.
    """
    varying = stack.varying[:-1]
    free = np.repeat([[0.0], [np.inf]], len(varying), axis=1)
    if not (stack.varying[-1] and varying.any()):
        zeros, shares = np.zeros(len(varying)), np.zeros(len(stack.counts))
        noise = float(stack.weight @ stack.y**2 / max(stack.counts.sum(), 1))
        return Posterior(zeros, LowRank(zeros[:, None], zeros), noise, stack.dof, shares), free, []
    fits, odds = search(stack)
    parts = [part for fit in fits for part in fit.posteriors]
    # How plainly all the rows, and not only the target's few, show some large coefficients.
    sparsity = max(max(fits, key=lambda fit: max(fit.log_evidences)).sparse_gain, 0)
    logs, rivals = _sparse_logs(stack, fits, odds, sparsity), []
    if stack.counts[0] >= 1 and stack.target_varies:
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
    covariance = LowRank(C.factor, np.where(varying, C.diagonal, 0))
    return replace(mixture, covariance=covariance), free, rivals


def _against_dense(stack: Stack, sparsity: float) -> float:
    """The log odds that the dense models lose where the rows show large coefficients."""
    return float(WIDE_TEMPER * (stack.counts[0] + _SPARSITY_ROWS) * sparsity)


def _alone(stack: Stack, fits: list[Weighting], dense: Posterior, dense_log: float) -> Posterior:
    """The mixture of the posteriors that use no source, weighed by the target's rows only."""
    if not (own := [fit for fit in fits if not fit.trust[1:].any()][:1]):
        return dense
    sparsity = max(own[0].sparse_gain, 0)
    dense_log -= _against_dense(stack, sparsity)
    logs = np.append(_sparse_logs(stack, own, [1], sparsity), dense_log)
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
    rest = np.einsum("ij,ij->i", C.factor, C.factor) - np.einsum("ij,ij->i", main, main)
    return LowRank(main, C.diagonal + np.maximum(rest, 0))
