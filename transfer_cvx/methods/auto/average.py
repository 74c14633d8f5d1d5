"""The average over accounts of the target: near all sources, near the good ones, or near none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.methods.auto import accounts
from transfer_cvx.methods.auto.accounts import Slopes
from transfer_cvx.methods.auto.update import Evidence, Posterior, normalise
from transfer_cvx.sets.frame import Frame, LeastSquares

# Prior odds, against 1 for "near all the sources", of "near none" and "near the best few".
NO_SOURCE_ODDS, SUBSET_ODDS = 0.05, 0.2
# The largest pool is preferred unless a smaller one predicts the target this much better (nats).
TOLERANCE = 2.0
NEGLIGIBLE = 1e-6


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
    frame: Frame,
    target: LeastSquares,
    sources: Sequence[LeastSquares],
    pooled: Callable[[Sequence[int]], LeastSquares],
) -> Estimate:
    """Average the accounts by their evidence. `pooled` fits some of the sources together."""
    everyone = tuple(range(len(sources)))
    whole = pooled(everyone) if len(sources) > 1 else next(iter(sources), None)
    evidence = accounts.target_evidence(target, whole)
    active, size = (frame.shrink[:-1] > 0).astype(float), len(target.center)
    slopes = [Slopes(source, frame.intercept) for source in sources]
    rows = np.array([source.effective_count for source in sources])
    alone = Posterior(accounts.without_source(size, frame.intercept, active), evidence)
    candidates = [(alone, NO_SOURCE_ODDS, np.zeros(len(sources)))]
    pools = {everyone: 1.0} if sources else {}
    if len(sources) > 1:
        pools.setdefault(_best_pool(slopes, rows, alone, evidence), SUBSET_ODDS)
    for members, odds in pools.items():
        pool = Slopes(whole if whole and members == everyone else pooled(members), frame.intercept)
        near = accounts.near_source(pool, [slopes[k] for k in members], active, evidence)
        sparse = accounts.with_sparse_shift(near, pool, Slopes(target, frame.intercept), evidence)
        parts = np.bincount(members, rows[list(members)], len(sources))
        candidates += [
            (Posterior(account, evidence), odds, parts / parts.sum())
            for account in (near, sparse)
            if account is not None
        ]
    return _mix(candidates, evidence)


def _mix(candidates: list[tuple[Posterior, float, Array]], evidence: Evidence) -> Estimate:
    _, weights = normalise(np.array([p.log_evidence + np.log(odds) for p, odds, _ in candidates]))
    kept = np.flatnonzero(weights > NEGLIGIBLE)
    weights = weights[kept] / weights[kept].sum()
    mean = sum(weight * candidates[k][0].moments[0] for k, weight in zip(kept, weights))
    covariance, noise, shares = 0.0, 0.0, 0.0
    for k, weight in zip(kept, weights, strict=True):
        posterior, _, parts = candidates[k]
        center, spread = posterior.moments
        covariance = covariance + weight * (
            spread + np.multiply.outer(center - mean, center - mean)
        )
        noise += weight * posterior.noise
        own = (evidence.design @ spread * evidence.design).sum() / posterior.noise
        shares = shares + weight * max(1 - own / max(len(evidence.design), 1), 0.0) * parts
    return Estimate(mean, covariance, float(noise), evidence.dof, shares)


def _best_pool(
    sources: Sequence[Slopes], rows: Array, alone: Posterior, evidence: Evidence
) -> tuple[int, ...]:
    """Rank the sources by how well each predicts the target, and keep a leading run of them."""
    fits = np.array([accounts.shrunk(source, 0 * source.values) for source in sources])
    order = np.argsort(-_screen(fits, alone, evidence))
    runs = np.cumsum(fits[order] * rows[order, None], axis=0) / np.cumsum(rows[order])[:, None]
    scores = _screen(runs, alone, evidence)
    last = np.flatnonzero(scores >= scores.max() - TOLERANCE)[-1]
    return tuple(sorted(order[: last + 1].tolist()))


def _screen(points: Array, alone: Posterior, evidence: Evidence) -> Array:
    """The evidence for the target being near each point, reusing ridge's eigendecomposition."""
    misfits = alone.seen[:, 2] - points @ alone.design.T
    level = alone.seen[:, 0]
    left = alone.precision @ misfits.T**2
    left -= alone.variances[0] * (alone.precision * level @ misfits.T) ** 2
    scores = evidence.log_likelihood(left, -np.log(alone.precision).sum(1, keepdims=True))
    return np.logaddexp.reduce(scores + accounts.SIZE_WEIGHTS[1:, None])
