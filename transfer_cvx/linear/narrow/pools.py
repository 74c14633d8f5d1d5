"""Which of several sources to pool."""

from collections.abc import Sequence

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.calibration import f_bound
from transfer_cvx.linear.narrow.priors import SIZE_WEIGHTS, shrunk
from transfer_cvx.linear.narrow.update import Update
from transfer_cvx.linear.quadratic import Quadratic

# A source is a good one if its evidence lags the best source's by at most this (nats).
TOLERANCE = 5.0
# The log odds of pooling all fall by this times their mean lag, lest a mix of bad sources whose
# errors partly cancel pass for a good one.
LAG_COST = 0.5
# The chance that a source which is like the good ones is taken for unlike them.
FALSE_ALARM = 0.01

Members = tuple[int, ...]


def choose_pools(sources: Sequence[Quadratic], alone: Update) -> dict[Members, float]:
    """The good sources, and all the sources, each with its prior log odds."""
    everyone = tuple(range(len(sources)))
    if len(sources) < 2:
        return {everyone: 0.0} if sources else {}
    fits = np.array([shrunk(source, np.zeros_like(source.slopes)) for source in sources])
    scores = screen(fits, alone)
    lags = scores.max() - scores
    good = lags <= TOLERANCE
    # A small source can lag by its own sampling error, which the other sources can show.
    pool = Quadratic.pooled([sources[k] for k in np.flatnonzero(good).tolist()])
    good |= [alike(source, pool) for source in sources]
    return {
        everyone: -LAG_COST * np.where(good, 0, lags).mean(),
        tuple(np.flatnonzero(good).tolist()): 0.0,
    }


def screen(points: Array, alone: Update) -> Array:
    """The log evidence for  w = point + a free intercept + an isotropic shift,  for each point.

    That is ridge's prior moved to the point, so its rotation serves. With u the intercept's
    column and r the residuals,  misfit = r'Pr - cov(t) (u'Pr)^2.
    """
    rows = alone.rows
    residuals = rows.columns[:, 2:] - rows.design @ points.T
    misfit = rows.precision @ residuals**2
    misfit -= alone.t.covariance[0, 0] * (rows.precision * rows.columns[:, 0] @ residuals) ** 2
    return np.logaddexp.reduce(alone.likelihood.log_marginal(misfit, rows.log_det) + SIZE_WEIGHTS)


def alike(source: Quadratic, pool: Quadratic) -> bool:
    """Whether an F-test finds the two fits no further apart than their sampling errors explain."""
    dof = pool.count - pool.rank
    if dof <= pool.rank:
        return False
    error = pool.residual * pool.count / dof * (1 / source.count + 1 / dof)
    gap = source.root.dot(source.center - pool.center)
    return bool(gap.dot(gap) <= error * f_bound(source.rank, dof, FALSE_ALARM))
