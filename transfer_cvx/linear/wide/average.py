"""The average of the sparse and dense fits, by their evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from transfer_cvx._typing import Array
from transfer_cvx.linear.posterior import LowRank, Posterior, mix
from transfer_cvx.linear.wide.dense import WIDE_TEMPER, Departure, Ridge, Stated, departures
from transfer_cvx.linear.wide.design import positive_eigenpairs
from transfer_cvx.linear.wide.models import Model
from transfer_cvx.linear.wide.search import search
from transfer_cvx.linear.wide.stack import Stack
from transfer_cvx.linear.wide.units import same_units
from transfer_cvx.linear.wide.weighting import Weighting

_DIRECTIONS = 32
# A sparse fit's gain over ridge, in nats a row, counts for this many rows besides the target's,
# and over this range it ends the tempering.
_SPARSITY_ROWS, _PLAINLY_SPARSE = 30, (0.05, 0.2)


class Average(NamedTuple):
    """The mixture of all the posteriors of the slopes, and `Estimate.free`.

    `rivals` are the sources' own fit and the target's, if there is a source.
    """

    posterior: Posterior
    free: Array
    rivals: list[Posterior]


def average(stack: Stack, models: Sequence[Model] = ()) -> Average:
    """Shares are of the stack's domains, then the models. Only a model gives a constant a slope."""
    varying, count = stack.varying[:-1], len(stack.parts) + len(models)
    free = np.repeat([[0.0], [np.inf]], len(varying), axis=1)
    judges = stack.counts[0] >= 1 and stack.target_varies and varying.any()
    parts, logs, rivals = _unjudged(stack, [] if judges else models), np.zeros(1), []
    if stack.varying[-1] and varying.any() and (judges or stack.counts[1:].any() or not models):
        fits, odds = search(stack)
        parts = [part for fit in fits for part in fit.posteriors]
        # How plainly all the rows, and not only the target's few, show some large coefficients.
        sparsity = max(max(fits, key=lambda fit: max(fit.log_evidences)).sparse_gain, 0)
        departed = [model.departed(stack) for model in models if judges]
        others = [(m.log_odds, log) for m, (_, log) in zip(models, departed, strict=False)]
        parts += [part for part, _ in departed]
        logs = _sparse_logs(stack, fits, odds, sparsity, others)
    if judges:
        dense, dense_odds = departures(stack, _trusts(stack, fits), models)
        dense_logs = dense_odds + [departure.log_evidence for departure in dense]
        alone_log = float(dense_logs[0])
        dense_logs -= _against_dense(stack, sparsity)
        parts += [departure.posterior() for departure in dense]
        logs, free = np.append(logs, dense_logs), dense[dense_logs.argmax()].each_left_free()
    parts = [replace(p, shares=np.pad(p.shares, (0, count - len(p.shares)))) for p in parts]
    mixture = mix(parts, softmax(logs))
    mixture = replace(mixture, covariance=_truncated(mixture.low_rank, varying))
    if judges and len(dense) > 1:
        source, alone = _leading(dense[1:], mixture.shares, len(stack.parts)), parts[-len(dense)]
        doubt = LowRank(alone.low_rank.factor, np.full(len(varying), source.ridge))
        rivals = [replace(alone, mean=source.mean, covariance=doubt)]
        rivals.append(_alone(stack, fits, dense[0].posterior(), alone_log))
    return Average(mixture, free, rivals)


def _unjudged(stack: Stack, models: Sequence[Model]) -> list[Posterior]:
    """Where no rows show a slope: the mean of the models, or else no slopes."""
    zeros = np.zeros(len(stack.deviations))
    noise = float(np.square(stack.every_row.rows(stack.y)).sum() / max(stack.counts.sum(), 1))
    noise = max(noise, stack.least_noise)
    slopes = np.mean([model.slopes for model in models] or [zeros], axis=0)
    shares = np.append(0 * stack.counts, np.full(len(models), 1 / max(len(models), 1)))
    return [Posterior(slopes, LowRank(slopes[:, None], zeros), noise, stack.dof, shares)]


def _leading(dense: Sequence[Departure], shares: Array, domains: int) -> Ridge | Stated:
    """The fit to the sources' rows, unless there is none or a model has a larger share."""
    first, of_models = dense[0].source, shares[domains:]
    if len(of_models) and (isinstance(first, Stated) or of_models.max() > shares[1:domains].sum()):
        first = dense[int(of_models.argmax()) - len(of_models)].source
    assert first is not None
    return first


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
    """With its variances only, as factors are large, and no shares."""
    none = np.zeros((len(part.mean), 0))
    return replace(part, covariance=LowRank(none, part.low_rank.variances()), shares=np.zeros(0))


def _sparse_logs(
    stack: Stack,
    fits: list[Weighting],
    odds: list[float],
    sparsity: float,
    others: Sequence[tuple[float, float]] = (),
) -> Array:
    """log odds + tempered log evidence, for the fits' posteriors and then for `others` of those.

    Among themselves, plainly sparse fits are not tempered.
    """
    pairs = [
        (np.log(odd / sum(odds) / 2) + same_units(stack, fit.trust), evidence)
        for odd, fit in zip(odds, fits, strict=True)
        for evidence in fit.log_evidences
    ]
    priors, evidences = np.transpose([*pairs, *others])
    temper, best = np.interp(sparsity, _PLAINLY_SPARSE, (WIDE_TEMPER, 1)), evidences.max()
    return priors + WIDE_TEMPER * best + temper * (evidences - best)


def _trusts(stack: Stack, fits: list[Weighting]) -> list[Array]:
    """All the sources alike, and as the best weighting has them if that differs."""
    with_sources = [fit for fit in fits if fit.trust[1:] @ stack.counts[1:] >= 1]
    if not with_sources:
        return []
    best = max(with_sources, key=lambda fit: max(fit.log_evidences)).trust
    return [fits[0].trust] if np.ptp(best[1:]) == 0 else [fits[0].trust, best]


def _truncated(C: LowRank, varying: NDArray[np.bool_]) -> LowRank:
    """The factor's leading principal directions; the diagonal keeps each variance as it was."""
    main = C.factor @ positive_eigenpairs(C.factor.T @ C.factor)[1][:, -_DIRECTIONS:]
    rest = np.einsum("ij,ij->i", C.factor, C.factor) - np.einsum("ij,ij->i", main, main)
    return LowRank(main, np.where(varying, C.diagonal + np.maximum(rest, 0), 0))
