"""Simulated yes/no outcomes and counts."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit

from transfer_cvx import TransferLogisticRegression as Logistic
from transfer_cvx import TransferPoissonRegressor as Poisson

both = pytest.mark.parametrize("kind", [Logistic, Poisson])


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    coef: np.ndarray  # the target's


def mean(kind, eta):
    return expit(eta) if kind is Logistic else np.exp(eta)


def draw(kind, eta, seed=0):
    rng, m = np.random.default_rng([seed, 1]), mean(kind, eta)
    return (rng.binomial(1, m) if kind is Logistic else rng.poisson(m)).astype(float)


def study(kind, seed=0, sources=(600,), n=60, d=4, shift=0.0, level=-0.5, signal=1.0):
    """The target's slopes have length `signal`, and the sources' are `shift` away."""
    rng = np.random.default_rng(seed)
    coef, away = (v / np.linalg.norm(v) for v in rng.normal(size=(2, d)))
    domain = np.repeat([*range(1, len(sources) + 1), -1], [*sources, n])
    X = rng.normal(size=(len(domain), d))
    eta = level + signal * X @ coef + shift * (X @ away) * (domain > 0)
    return Study(X, draw(kind, eta, seed), domain, signal * coef)


def linear(model, X):
    return X @ model.coef_ + model.intercept_


def error(model, coef):
    return np.sum((model.coef_ - coef) ** 2)


def covered(interval, truth):
    return np.mean((interval[:, 0] <= truth) & (truth <= interval[:, 1]))


NOT_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weight is not a count of rows"
    for kind in ("dense", "sparse")
}
