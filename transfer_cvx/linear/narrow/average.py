"""The average over priors for the target: near all sources, near the good ones, or near none."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.narrow.pools import choose_pools
from transfer_cvx.linear.narrow.priors import (
    in_any_direction,
    in_own_units,
    near_source,
    without_source,
)
from transfer_cvx.linear.narrow.sparse import with_sparse_shift
from transfer_cvx.linear.narrow.update import Likelihood, Update, normalise
from transfer_cvx.linear.noise import noise_guess
from transfer_cvx.linear.posterior import Posterior, mix
from transfer_cvx.linear.quadratic import Quadratic

# The prior odds that no source is related to the target, against 1 for each other prior.
NO_SOURCE_ODDS = 0.05
NEGLIGIBLE = 1e-9


class Rival(NamedTuple):
    """An updated prior, its prior log odds, and how much of it is due to each source."""

    update: Update
    log_odds: float
    parts: Array


def average(target: Quadratic, sources: Sequence[Quadratic]) -> Posterior:
    """Bayesian model averaging: each posterior's weight is  prior odds x evidence."""
    rivals = _rivals(target, sources)
    weights = normalise(np.array([rival.update.log_evidence + rival.log_odds for rival in rivals]))[
        1
    ]
    kept = np.flatnonzero(weights > NEGLIGIBLE)
    posteriors = [rivals[k].update.posterior(rivals[k].parts) for k in kept]
    return mix(posteriors, weights[kept] / weights[kept].sum())


def _rivals(target: Quadratic, sources: Sequence[Quadratic]) -> list[Rival]:
    rows = np.array([source.effective_count for source in sources])
    everyone = Quadratic.pooled(sources) if sources else None
    guess = noise_guess(target, everyone)
    own_guess = min(guess, noise_guess(target, None))
    alone = Update(without_source(target), Likelihood.of(target, own_guess))
    rivals = [Rival(alone, np.log(NO_SOURCE_ODDS), np.zeros_like(rows))]

    if own := in_own_units(alone.prior, target):
        rivals.append(rivals[0]._replace(update=Update(own, alone.likelihood), log_odds=0.0))

    likelihood = Likelihood.of(target, guess)
    for places, log_odds in choose_pools(sources, alone).items():
        members = [sources[k] for k in places]
        pool = everyone if everyone and len(members) == len(sources) else Quadratic.pooled(members)
        parts = np.bincount(places, rows[list(places)], len(sources))
        near = near_source(pool, members, likelihood.noise)
        for prior in (
            near,
            with_sparse_shift(near, pool, target, likelihood),
            in_any_direction(near, target),
        ):
            if prior is not None:
                rivals.append(Rival(Update(prior, likelihood), log_odds, parts / parts.sum()))
    return rivals
