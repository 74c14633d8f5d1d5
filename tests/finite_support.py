"""Random finite problems, and the paper's definitions by plain enumeration."""

import numpy as np
from scipy.stats import binomtest

from transfer_cvx.estimators.losses import loss_tables
from transfer_cvx.finite.sets import choose
from transfer_cvx.theory import FinitePair

SLACK = 1e-9


def random_pair(rng, graded=False, labels=2):
    """Related or unrelated domains. Coarse probabilities and blind spots make ties common."""
    points, candidates = rng.integers(2, 8), rng.integers(2, 12)

    def table():
        weights = rng.integers(0, 5, (points, labels)) ** 2 * (rng.random((points, 1)) < 0.8)
        weights[0, 0] += 1
        return weights / weights.sum()

    source, share = table(), rng.choice([0, 0.3, 0.6, 1])
    loss = rng.random((labels, labels)) if graded else None
    predictions = rng.integers(0, labels, (candidates, points))
    return FinitePair(predictions, source, (1 - share) * source + share * table(), loss)


def run(pair, rng, n_source, n_target, method, calibration, tau=0.05, max_loss=None):
    losses = pair.source.sample_losses(n_source, rng), pair.target.sample_losses(n_target, rng)
    return choose(*loss_tables(*losses, max_loss), method, calibration, tau)


def between(domain, members, low, high):
    """Whether `members` holds every candidate of excess risk `low`, and none above `high`."""
    excess = domain.excess_risks
    return bool(members[excess <= low + SLACK].all() and (excess[members] <= high + SLACK).all())


def is_weak_set(domain, confidence, eps):
    """Definition 7. In a finite class, (i) asks for every candidate as good as the minimiser."""
    return between(domain, confidence.members, domain.excess_risks[confidence.best], eps)


def worst(domain, confidence):
    return float(np.max(domain.excess_risks[confidence.members]))


def assert_rare(failures, tau):
    assert binomtest(sum(failures), len(failures), tau, "greater").pvalue > 0.01
