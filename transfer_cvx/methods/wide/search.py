"""A short search over how far to trust each source."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from transfer_cvx._typing import Array
from transfer_cvx.methods.wide.candidates import Pool, fit_pool, row_shares
from transfer_cvx.methods.wide.stack import Stack

_FEWEST_ALONE = 5  # degrees of freedom; with fewer, a fit to the target alone is a guess
_SAME = 0.05  # weightings that move less than this share of the rows are fitted once
_DROPPED = 0.02
_VARIANCE_ROWS = 10  # a domain's error variance is shrunk to the pool's by this many rows
_TINY = 1e-12


def search(stack: Stack) -> list[Pool]:
    """Fit at most five weightings, however many sources there are.

    It starts from the target alone and from all rows, keeps from each start the sources that
    the target's rows predict, and then those that the rest of the best pool predicts.
    """
    pools: list[Pool] = []

    def visit(trust: Array) -> None:
        shares = row_shares(stack, trust)
        for pool in pools:
            moved = np.abs(row_shares(stack, pool.trust) - shares).sum() / 2
            if moved < _SAME and pool.trust[1:].any():
                return
        pools.append(fit_pool(stack, trust))

    visit(np.ones(len(stack.counts)))
    if stack.counts[0] < 1 or not stack.counts[1:].any():
        return pools
    if stack.counts[0] >= _FEWEST_ALONE and stack.y[stack.domain == 0].any():
        pools.append(fit_pool(stack, np.eye(1, len(stack.counts))[0]))
        for start in pools[:2]:
            visit(_reweigh(stack, start, by_target=True))
    best = max((pool for pool in pools if pool.trust[1:].any()), key=lambda pool: pool.score)
    visit(_reweigh(stack, best, by_target=False))
    return pools


def _reweigh(stack: Stack, pool: Pool, by_target: bool) -> Array:
    """Each domain's chance of being related, over the variance of its errors."""
    plain = stack.design(np.ones(len(pool.trust)))
    y = plain.rows(stack.y)
    witnesses = (
        np.eye(len(pool.trust), 1, dtype=bool)
        if by_target
        else ~np.eye(len(pool.trust), dtype=bool)
    )
    heard = witnesses[stack.domain[pool.trust[stack.domain] > 0]]
    coefs = pool.posterior.respond(pool.posterior.problem.y[:, None] * heard)
    coefs /= np.maximum(row_shares(stack, pool.trust) @ witnesses, _TINY)
    predicted = plain.times(coefs)[np.arange(len(y)), 0 if by_target else stack.domain]
    errors = _error_variances(stack, pool, y - plain.times(pool.posterior.mean))
    trust = _related(stack, y, predicted) / errors
    trust /= trust.max()
    trust[1:] *= trust[1:] >= _DROPPED * trust[1:].max()
    return trust


def _related(stack: Stack, y: Array, predicted: Array) -> Array:
    """The chance that a domain follows `predicted` as the closest source does, or not at all."""
    yy, py, pp = (
        np.bincount(stack.domain, v) + _TINY for v in (y * y, predicted * y, predicted**2)
    )
    slope, error = (py - _TINY) / pp, np.sqrt(yy / pp / np.maximum(stack.counts, 1))
    slope = np.clip(slope, np.clip(np.max((slope - error)[1:]), 0.1, 3), 3)
    left = np.maximum(yy - 2 * slope * py + slope**2 * pp, _TINY)
    chance = expit(1 + stack.counts / 2 * np.log(yy / left))
    sources = chance[1:] * (stack.counts[1:] > 0) + _TINY
    return np.r_[1, sources / sources.max()]


def _error_variances(stack: Stack, pool: Pool, residual: Array) -> Array:
    """Each domain's leave-one-out error variance, taking leverage to be even within it."""
    freedom = np.clip(pool.posterior.freedom, _TINY, 0.9999 * stack.counts @ (pool.trust > 0))
    odds = np.exp(
        brentq(lambda t: stack.counts @ (1 - 1 / (1 + pool.trust * np.exp(t))) - freedom, -99, 99)
    )
    squares = np.bincount(stack.domain, residual**2) * (1 + pool.trust * odds) ** 2 + _TINY
    inside = pool.trust > 0
    typical = squares[inside].sum() / stack.counts[inside].sum()
    variances = (squares + _VARIANCE_ROWS * typical) / (stack.counts + _VARIANCE_ROWS)
    if not inside[1:].any():  # a fit to the target alone flatters the target
        variances[0] = np.min(variances * (1 + np.sqrt(2 / (stack.counts + _VARIANCE_ROWS))))
    return variances
