"""Which of several sources to pool."""

from collections.abc import Callable, Sequence

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.calibration import f_bound
from transfer_cvx.linear.frame import LeastSquares
from transfer_cvx.linear.narrow.accounts import SIZE_WEIGHTS, Slopes
from transfer_cvx.linear.narrow.update import Posterior

# A source is a good one if its evidence lags the best source's by at most this (nats).
TOLERANCE = 5.0
# The log odds of pooling all fall by this times their mean lag, lest a mix of bad sources whose
# errors partly cancel pass for a good one.
LAG_COST = 0.5
# The chance that a source which is like the good ones is taken for unlike them.
FALSE_ALARM = 0.01

Members = tuple[int, ...]


def choose_pools(
    sources: Sequence[Slopes], pooled: Callable[[Members], LeastSquares], alone: Posterior
) -> dict[Members, float]:
    """The good sources, and all the sources, each with its prior log odds."""
    everyone = tuple(range(len(sources)))
    if len(sources) < 2:
        return {everyone: 0.0} if sources else {}
    scores = _screen(np.array([source.shrunk(0 * source.values) for source in sources]), alone)
    lags = scores.max() - scores
    good = lags <= TOLERANCE
    # A small source can lag by its own sampling error, which the other sources can show.
    pool = pooled(tuple(np.flatnonzero(good).tolist()))
    good |= [_alike(source.fit, pool) for source in sources]
    return {everyone: -LAG_COST * (lags * ~good).mean(), tuple(np.flatnonzero(good).tolist()): 0.0}


def _screen(points: Array, alone: Posterior) -> Array:
    """The evidence for the target being near each point, reusing ridge's eigendecomposition."""
    misfits = alone.seen[:, 2:] - alone.design @ points.T
    left = alone.precision @ misfits**2
    left -= alone.variances[0] * (alone.precision * alone.seen[:, 0] @ misfits) ** 2
    return np.logaddexp.reduce(alone.evidence.log_likelihood(left, alone.log_det) + SIZE_WEIGHTS)


def _alike(source: LeastSquares, pool: LeastSquares) -> bool:
    """Whether the two fits differ by no more than their sampling errors explain."""
    dof = pool.count - pool.rank
    if dof <= pool.rank:
        return False
    error = pool.residual * pool.count / dof * (1 / source.count + 1 / dof)
    gap = source.root.dot(source.center - pool.center)
    return bool(gap.dot(gap) <= error * f_bound(source.rank, dof, FALSE_ALARM))
