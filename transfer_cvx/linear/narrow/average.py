"""The average over accounts of the target: near all sources, near the good ones, or near none."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.calibration import noise_guess
from transfer_cvx.linear.frame import Frame, LeastSquares
from transfer_cvx.linear.narrow.accounts import (
    Slopes,
    in_any_direction,
    near_source,
    without_source,
)
from transfer_cvx.linear.narrow.pools import Members, choose_pools
from transfer_cvx.linear.narrow.sparse import with_sparse_shift
from transfer_cvx.linear.narrow.update import Evidence, Posterior, normalise

# The prior odds that no source is related to the target, against 1 for each other account.
NO_SOURCE_ODDS = 0.05
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Estimate:
    """The posterior `mean` and `covariance`, the `noise` variance with its `dof`, and `shares`.

    A source's share is the part of the fit's degrees of freedom that it, and not the target's
    rows, settled.
    """

    mean: Array
    covariance: Array
    noise: float
    dof: float
    shares: Array


def estimate(
    frame: Frame, n_sources: int, pooled: Callable[[Members], LeastSquares], target: LeastSquares
) -> Estimate:
    """Average the accounts by their evidence. `pooled` fits the sources at some positions."""
    varying = np.append([True] * frame.intercept, frame.shrink[:-1] > 0).astype(bool)
    if varying.all():
        return _estimate(frame.intercept, n_sources, pooled, target)
    # Columns that never vary are set aside, but for one if there would be no slope left.
    kept = np.flatnonzero(varying)
    if len(kept) == frame.intercept:
        kept = np.arange(len(kept) + 1)

    def narrowed(fit: LeastSquares) -> LeastSquares:
        return replace(
            fit, center=fit.center[kept], root=fit.root[:, kept], inverse=fit.inverse[kept]
        )

    found = _estimate(frame.intercept, n_sources, lambda k: narrowed(pooled(k)), narrowed(target))
    mean, covariance = np.zeros(len(varying)), np.zeros((len(varying), len(varying)))
    mean[kept], covariance[np.ix_(kept, kept)] = found.mean, found.covariance
    return replace(found, mean=mean * varying, covariance=covariance * np.outer(varying, varying))


def _estimate(
    intercept: bool, n_sources: int, pooled: Callable[[Members], LeastSquares], target: LeastSquares
) -> Estimate:
    sources = [Slopes(pooled((k,)), intercept) for k in range(n_sources)]
    rows = np.array([source.fit.effective_count for source in sources])
    guess = noise_guess(target, pooled(tuple(range(n_sources))) if sources else None)
    ridge = without_source(len(target.center) - intercept, intercept)
    alone = Posterior(ridge, Evidence.of(target, min(guess, noise_guess(target, None))))
    candidates = [(alone, np.log(NO_SOURCE_ODDS), 0 * rows)]
    evidence = Evidence.of(target, guess)
    for members, log_odds in choose_pools(sources, pooled, alone).items():
        pool = Slopes(pooled(members), intercept)
        near = near_source(pool, [sources[k] for k in members], evidence.noise)
        parts = np.bincount(members, rows[list(members)], n_sources)
        guard = in_any_direction(near, Slopes(target, intercept))
        for account in (near, with_sparse_shift(near, pool, evidence), guard):
            if account is not None:
                candidates.append((Posterior(account, evidence), log_odds, parts / parts.sum()))
    return _mix(candidates)


def _mix(candidates: list[tuple[Posterior, float, Array]]) -> Estimate:
    """Weigh (posterior, prior log odds, each source's part of its pool) by their evidence."""
    weights = normalise(np.array([p.log_evidence + odds for p, odds, _ in candidates]))[1]
    kept = np.flatnonzero(weights > NEGLIGIBLE)
    weights, beliefs = (
        weights[kept] / weights[kept].sum(),
        [candidates[k][0].belief() for k in kept],
    )
    means = np.array([belief.mean for belief in beliefs])
    mean, evidence = weights @ means, candidates[0][0].evidence
    covariance = (means - mean).T * weights @ (means - mean)
    for weight, belief in zip(weights, beliefs, strict=True):
        covariance += weight * belief.error
    lent = [max(1 - belief.freedom / max(len(evidence.design), 1), 0.0) for belief in beliefs]
    shares = weights * lent @ np.array([candidates[k][2] for k in kept])
    noise = float(weights @ [belief.noise for belief in beliefs])
    return Estimate(mean, covariance, noise, evidence.dof, shares)
