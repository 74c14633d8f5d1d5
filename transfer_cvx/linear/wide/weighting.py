"""For one weighting of the domains: the common fit, and the target's departure from it."""

from dataclasses import dataclass, replace

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.noise import Noise
from transfer_cvx.linear.posterior import LowRank, Posterior
from transfer_cvx.linear.wide.approximation import Approximation
from transfer_cvx.linear.wide.regression import Hints, regress
from transfer_cvx.linear.wide.stack import Stack
from transfer_cvx.linear.wide.variances import best_ridge

_NOISE_ROWS = 1.5  # the target's noise is like the pool's, as surely as this many rows would show
LEARNING_COST = 2.5  # log evidence that a fit gains by learning its prior from the same rows


@dataclass(frozen=True)
class Weighting:
    """The `common` fit to all rows, each domain's weighted by its `trust`, and what follows.

    `posteriors` are of the target's slopes, and their shares are of the stack's domains. Each
    one's log evidence is the log density of the target's responses given the sources.
    `sparse_gain` is the log evidence, for each row, that `common` has over a plain ridge.
    """

    trust: Array
    common: Approximation
    posteriors: tuple[Posterior, ...]
    log_evidences: tuple[float, ...]
    sparse_gain: float


def row_shares(stack: Stack, trust: Array) -> Array:
    """Each domain's part of the weighted rows:  trust_k n_k / sum of trust n."""
    return trust * stack.counts / (trust @ stack.counts)


def fit_weighting(stack: Stack, trust: Array) -> Weighting:
    """Fit coefficients b common to the trusted domains, then the target's departure from them.

        y_k = Z_k b + N(0, noise / trust_k)
        y_0 = Z_0 (b + departure) + N(0, ratio noise / trust_0)

    Without a departure, and with e the whitened errors of the sources' prediction of the target's
    n rows,  ratio = (e'e + m) / (n + m),  where m is `_NOISE_ROWS`.
    """
    if np.all(trust == 1):
        design = stack.every_row
    else:
        design = stack.design(trust) if trust[1:].any() else stack.target
    shares, count = row_shares(stack, trust), stack.counts[0]
    fit = regress(design, design.rows(stack.y))
    common = fit.approximation
    pooled = Posterior(common.mean, common.covariance(), common.noise / trust[0], stack.dof, shares)
    jacobian = count / 2 * np.log(trust[0])
    model, whole = common.model, common.log_evidence(fit.prior) - LEARNING_COST
    ridge = best_ridge(design, model.rotated_y, model.outside)[2]
    gain = (whole - ridge) / design.count
    if count < 1:
        return Weighting(trust, common, (pooled,), (0.0,), gain)
    if not shares[1:].any():
        return Weighting(trust, common, (pooled,), (whole + jacobian,), gain)

    span = stack.target_span
    probes = np.pad(span, ((0, design.combine.shape[0] - len(span)), (0, 0)))
    held = common.hold_out(probes, count, fit.prior)
    log_scale = held.log_scale + jacobian
    ratio = Noise(held.errors @ held.errors, count).pooled(Noise.guessed(1, _NOISE_ROWS)).variance
    plain = replace(pooled, noise=pooled.noise * ratio)
    plain_evidence = log_scale - (count + _NOISE_ROWS) / 2 * np.log(ratio) - count / 2

    # What the sources alone would get wrong on the target is a regression on the departure.
    unwhiten = probes @ held.colour
    from_sources = common.mean - common.respond(unwhiten @ held.errors)
    own = stack.target_design(np.sqrt(trust[0]) * held.whiten @ span.T)
    own = replace(own, least_noise=own.least_noise / pooled.noise)
    second = regress(own, held.errors, Hints(fit.found, from_sources, _NOISE_ROWS))
    departure = second.approximation
    evidence = log_scale + departure.log_evidence(second.prior) - LEARNING_COST
    evidence -= _NOISE_ROWS / 2 * (np.log(departure.noise) + 1 / departure.noise - 1)
    departed = _departed(pooled, common, departure, unwhiten)
    return Weighting(trust, common, (plain, departed), (plain_evidence, evidence), gain)


def _departed(
    pooled: Posterior, common: Approximation, departure: Approximation, unwhiten: Array
) -> Posterior:
    """The slopes  b + (I - H) departure,  as the pooled fit b has already followed H departure.

    The sources' shares fall by the factor  1 - |Z_0 departure|^2 / |Z_0 slopes|^2.
    """
    own, before, added = departure.model.design, pooled.low_rank, departure.covariance()
    moves = np.c_[departure.mean, added.factor]
    moves -= common.respond(unwhiten @ own.times(moves))
    mean = pooled.mean + moves[:, 0]
    covariance = LowRank(np.c_[before.factor, moves[:, 1:]], before.diagonal + added.diagonal)
    part, whole = (np.sum(own.times(slopes) ** 2) for slopes in (departure.mean, mean))
    kept = 1 - part / whole if part < whole else 0.0
    noise = pooled.noise * departure.noise
    return Posterior(mean, covariance, noise, pooled.dof, kept * pooled.shares)
