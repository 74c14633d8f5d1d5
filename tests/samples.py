"""Simulated source and target rows with known coefficients."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    truth: np.ndarray

    @property
    def data(self):
        return self[:3]

    @property
    def source(self):
        return self.X[self.domain > 0], self.y[self.domain > 0]

    @property
    def target(self):
        return self.X[self.domain < 0], self.y[self.domain < 0]

    def risk(self, model):
        return model.intercept_**2 + np.sum((model.coef_ - self.truth) ** 2)

    def target_only_risk(self):
        return self.risk(LinearRegression().fit(*self.target))


def sample(seed=0, d=6, n_source=400, n_target=40, shifts=(0.0,), noise=1.0):
    """Standard Gaussian features; each source's coefficients are off by a squared length."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, 0.5, d)
    parts = [(rng.normal(size=(n_target, d)), rng.normal(size=n_target), truth)]
    for shift in shifts:
        direction = rng.normal(size=d)
        slopes = truth + direction * np.sqrt(shift) / np.linalg.norm(direction)
        parts.append((rng.normal(size=(n_source, d)), rng.normal(size=n_source), slopes))
    labels = [-1, *range(1, len(parts))]
    return Sample(
        np.vstack([X for X, _, _ in parts]),
        np.concatenate([X @ slopes + noise * errors for X, errors, slopes in parts]),
        np.repeat(labels, [len(X) for X, _, _ in parts]),
        truth,
    )


def point(model):
    return np.append(model.intercept_, model.coef_)
