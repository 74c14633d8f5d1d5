"""For one weighting of the domains: the pooled fit, and that fit corrected for the target."""

from dataclasses import dataclass

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.posterior import Posterior
from transfer_cvx.linear.wide.regression import Hints, regress
from transfer_cvx.linear.wide.stack import Stack

_NOISE_ROWS = 1.5  # the target's noise is like the pool's, as surely as this many rows would show
_LEARNING_COST = 2.5  # log evidence that a fit gains by learning its prior from the same rows


@dataclass(frozen=True)
class Candidate:
    """One estimate of the target's coefficients, in the stack's units.

    Attributes
    ----------
    score : float
        The log density of the target's responses given the sources.
    factor, variance : ndarray of shape (d, k) and (d,)
        The covariance is about ``factor @ factor.T + diag(variance)``.
    noise : float
        The target's noise variance.
    shares : ndarray of shape (domains,)
        How far `coef` leans on each domain.
    """

    coef: Array
    score: float
    factor: Array
    variance: Array
    noise: float
    shares: Array


@dataclass(frozen=True)
class Pool:
    """The fit to all rows, each domain weighted by its `trust`, and its candidates."""

    trust: Array
    posterior: Posterior
    candidates: tuple[Candidate, ...]

    @property
    def score(self) -> float:
        return max(candidate.score for candidate in self.candidates)


def row_shares(stack: Stack, trust: Array) -> Array:
    """Each domain's part of the weighted rows."""
    return trust * stack.counts / (trust @ stack.counts)


def fit_pool(stack: Stack, trust: Array) -> Pool:
    """Fit coefficients common to the trusted domains, then the target's departure from them."""
    design, shares, count = stack.design(trust), row_shares(stack, trust), stack.counts[0]
    fit = regress(design, design.rows(stack.y))
    common = fit.posterior
    factor, variance = common.covariance()
    noise, jacobian = common.noise / trust[0], count / 2 * np.log(trust[0])
    if count < 1 or not shares[1:].any():
        score = common.log_evidence(fit.prior) + jacobian - _LEARNING_COST if count >= 1 else 0
        return Pool(
            trust, common, (Candidate(common.mean, score, factor, variance, noise, shares),)
        )

    span = stack.target_span
    probes = np.pad(span, ((0, design.mix.shape[0] - len(span)), (0, 0)))
    held = common.hold_out(probes, count, fit.prior)
    level = (held.errors @ held.errors + _NOISE_ROWS) / (count + _NOISE_ROWS)
    score = held.log_scale + jacobian - (count + _NOISE_ROWS) / 2 * np.log(level) - count / 2
    plain = Candidate(common.mean, score, factor, variance, noise * level, shares)

    # What the sources alone would get wrong on the target is a regression on the departure.
    from_sources = common.mean - common.respond(probes @ (held.colour @ held.errors))
    own = stack.target_design(np.sqrt(trust[0]) * held.whiten @ span.T)
    fix = regress(own, held.errors, Hints(fit.found, from_sources, _NOISE_ROWS))
    level = fix.posterior.noise
    score = held.log_scale + jacobian + fix.posterior.log_evidence(fix.prior) - _LEARNING_COST
    score -= _NOISE_ROWS / 2 * (np.log(level) + 1 / level - 1)

    # The pooled fit has already followed the departure part of the way.
    fix_factor, fix_variance = fix.posterior.covariance()
    moves = np.c_[fix.posterior.mean, fix_factor]
    moves -= common.respond(probes @ (held.colour @ own.times(moves)))
    coef = common.mean + moves[:, 0]
    departure, whole = (np.sum(own.times(v) ** 2) for v in (fix.posterior.mean, coef))
    corrected = Candidate(
        coef,
        score,
        np.c_[factor, moves[:, 1:]],
        variance + fix_variance,
        noise * level,
        shares * (1 - departure / whole if departure < whole else 0),
    )
    return Pool(trust, common, (plain, corrected))
