"""A short search over how far to trust each source."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.candidates import Candidate, Pool, fit_pool, row_shares
from transfer_cvx.linear.wide.stack import Stack

_FEWEST_ALONE = 5  # degrees of freedom; with fewer, a fit to the target alone is a guess
_SAME = 0.05  # weightings that move less than this share of the rows are fitted once
_DROPPED = 0.02
_VARIANCE_ROWS = 10  # a domain's error variance is shrunk to the pool's by this many rows
_SIGNIFICANT = 2.0
_TINY = 1e-12

# Prior weights of the weightings. One chosen by the target's rows is flattered by its score.
_PRIOR_ALL = 1.0
_PRIOR_ALONE = 2.0
_PRIOR_CHOSEN = 0.1
_PRIOR_AGREED = 1.0


def search(stack: Stack) -> list[Candidate]:
    """Fit at most five weightings, however many sources there are; scores include the prior.

    It starts from all rows and from the target alone. From each start it keeps the sources
    that the target's rows predict, and then those that the rest of the best pool predicts.
    """
    pools = [fit_pool(stack, np.ones(len(stack.counts)))]
    priors = [_PRIOR_ALL]

    def visit(trust: Array | None, prior: float) -> None:
        if trust is None:
            return
        shares = row_shares(stack, trust)
        for at, pool in enumerate(pools):
            moved = np.abs(row_shares(stack, pool.trust) - shares).sum() / 2
            if moved < _SAME and pool.trust[1:].any() == trust[1:].any():
                priors[at] += prior
                return
        pools.append(fit_pool(stack, trust))
        priors.append(prior)

    if stack.counts[0] >= 1 and stack.counts[1:].any():
        if stack.counts[0] >= _FEWEST_ALONE and np.ptp(stack.y[stack.domain == 0]):
            visit(np.eye(1, len(stack.counts))[0], _PRIOR_ALONE)
            for start in pools[:2]:
                visit(_reweigh(stack, start, by_target=True), _PRIOR_CHOSEN)
        best = pools[np.argmax([pool.score for pool in pools] + np.log(priors))]
        if best.trust[1:].any():
            visit(_reweigh(stack, best, by_target=False), _PRIOR_AGREED)
    return [
        replace(candidate, score=candidate.score + np.log(prior))
        for pool, prior in zip(pools, priors, strict=True)
        for candidate in pool.candidates
    ]


def _reweigh(stack: Stack, pool: Pool, by_target: bool) -> Array | None:
    """Each domain's chance of being related over its error variance; None if none seems to be.

    A source is never its own witness: it is compared with the part of the fit that is due to
    the target, or else to all other domains.
    """
    itself = np.eye(len(pool.trust), dtype=bool)
    witnesses = itself[:, :1] if by_target else ~itself
    heard = witnesses[stack.domain[pool.trust[stack.domain] > 0]]
    coefs = pool.posterior.respond(pool.posterior.problem.y[:, None] * heard)
    coefs /= np.maximum(row_shares(stack, pool.trust) @ witnesses, _TINY)
    plain = stack.design(np.ones(len(pool.trust)))
    y = plain.rows(stack.y)
    predicted = plain.times(coefs)[np.arange(len(y)), 0 if by_target else stack.domain]
    related = _related(stack, y, predicted)
    if related is None:
        return None
    trust = related / _error_variances(stack, pool, y - plain.times(pool.posterior.mean))
    trust[1:] *= trust[1:] >= _DROPPED * trust[1:].max()
    return trust / trust.max()


def _related(stack: Stack, y: Array, predicted: Array) -> Array | None:
    """The chance that a domain follows `predicted` as the closest source does, not by chance."""
    yy, pp = (np.bincount(stack.domain, v**2)[1:] + _TINY for v in (y, predicted))
    py, counts = np.bincount(stack.domain, predicted * y)[1:], stack.counts[1:]
    slope, error = py / pp, np.sqrt(yy / pp / np.maximum(counts, 1))
    if max(np.max(slope / error), np.sum(slope / error) / np.sqrt(len(slope))) < _SIGNIFICANT:
        return None
    slope = np.clip(slope, np.clip(np.max(slope - error), 0.1, 3), 3)
    left = np.maximum(yy - 2 * slope * py + slope**2 * pp, _TINY)
    chance = expit(1 + counts / 2 * np.log(yy / left)) * (counts > 0) + _TINY
    return np.r_[1, chance / chance.max()]


def _error_variances(stack: Stack, pool: Pool, residual: Array) -> Array:
    """Each domain's leave-one-out error variance, taking leverage to be even within it."""
    # A row's leverage is about t / (1 + t), with t in proportion to its domain's trust.
    logs = np.linspace(-15, 15, 121)
    leverages = 1 - 1 / (1 + np.outer(np.exp(logs), pool.trust))
    odds = np.exp(np.interp(pool.posterior.freedom, leverages @ stack.counts, logs))
    squares = np.bincount(stack.domain, residual**2) * (1 + pool.trust * odds) ** 2 + _TINY
    inside = pool.trust > 0
    typical = squares[inside].sum() / stack.counts[inside].sum()
    variances = (squares + _VARIANCE_ROWS * typical) / (stack.counts + _VARIANCE_ROWS)
    if not inside[1:].any():  # a fit to the target alone flatters the target
        variances[0] = np.min(variances * (1 + np.sqrt(2 / (stack.counts + _VARIANCE_ROWS))))
    return variances
