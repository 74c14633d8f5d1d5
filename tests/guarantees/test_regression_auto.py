"""The guarantee of method="auto" in docs/method.md. Distances are on the target's rows, in the
directions that they resolve.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.linalg import eigh
from scipy.optimize import brentq
from scipy.stats import f as f_distribution

from tests.guarantees.regression import TAU, assert_often_enough, for_all
from transfer_cvx import Moments, Rows, TransferRegressor
from transfer_cvx.geometry.farthest import farthest
from transfer_cvx.linear import narrow, region

ESTIMATE = narrow.estimate


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def source_moments(rng, w, copies):
    """Of `copies` times 100 rows: a design repeated, so that its fit errs that much less."""
    X = rng.standard_normal((100, len(w) - 1))
    noise = rng.standard_normal(100)
    fitted = with_ones(X) @ np.linalg.lstsq(with_ones(X), noise)[0]
    once = Moments.from_arrays(X, with_ones(X) @ w + noise - fitted * (1 - copies**-0.5))
    n = 100 * copies
    return replace(once.with_weight(n), count=n, weight_squared=n)


class Fit:
    def __init__(self, seed, d, copies, shift):
        rng, n = np.random.default_rng(seed), 2 * d + 10
        self.truth = rng.standard_normal(d + 1)
        self.source_truth = self.truth + shift * rng.standard_normal(d + 1) / np.sqrt(n)
        X = rng.standard_normal((n, d))
        y = with_ones(X) @ self.truth + rng.standard_normal(n)
        model = TransferRegressor(tau=TAU)
        model.fit_moments(source_moments(rng, self.source_truth, copies), Rows(X, y))
        self.model, self.target, self.source = model, model.target_set_, model.source_set_
        self.widened = self.source.with_bound(26 * self.source.bound)
        self.answer, self.design = np.append(model.intercept_, model.coef_), with_ones(X) / n**0.5
        self.seen = self.design
        self.resolved = self.resolved_part(X)
        self.design = self.resolved + 1e-5 * (self.seen - self.resolved)
        noise = np.sum((y - with_ones(X) @ self.target.center) ** 2) / (n - d - 1)
        self.t = np.sqrt(2 * f_distribution.isf(TAU, 2, n - d - 1) * noise / n)

    def resolved_part(self, X):
        """The design less the directions in which the source has over ten times its variance."""
        M = self.source.matrix
        ratios, axes = eigh(M[1:, 1:] - np.outer(M[0, 1:], M[0, 1:]), np.cov(X.T, bias=True))
        unresolved = (X - X.mean(axis=0)) @ axes[:, ratios > 10] / len(X) ** 0.5
        return self.seen - unresolved @ unresolved.T @ self.seen

    def length(self, w):
        return np.linalg.norm(self.design @ w)

    def projected(self, w):
        """The length of its part along the intercept and the source's fit."""
        span = np.column_stack([self.seen[:, 0], self.seen @ self.source.center])
        return np.linalg.norm(np.linalg.qr(span)[0].T @ self.seen @ w)

    def distance(self, w, ellipsoid):
        if ellipsoid.contains(w, rtol=0):
            return 0.0
        gram = self.design.T @ self.design
        curvature, axes = eigh(ellipsoid.matrix / ellipsoid.bound, gram)
        u = axes.T @ gram @ (w - ellipsoid.center)
        pull = brentq(lambda m: curvature @ (u / (1 + m * curvature)) ** 2 - 1, 0, 1e9, xtol=1e-20)
        return np.linalg.norm(u - u / (1 + pull * curvature))

    def events(self):
        return (
            self.target.contains(self.truth, rtol=0),
            self.source.contains(self.source_truth, rtol=0),
            self.projected(self.target.center - self.truth) <= self.t,
        )


def check_guarantee():
    reached = Counter()

    def check(fit):
        radius = np.sqrt(fit.target.bound)
        assert fit.length(fit.answer - fit.target.center) <= radius * (1 + 1e-4), (
            "outside the target set"
        )
        gap = max(fit.distance(fit.target.center, fit.source) - radius, 0)
        allowed = fit.projected(fit.target.center - fit.source.center) + 2 * fit.t + 4 * gap
        strayed = fit.distance(fit.answer, fit.widened)
        assert strayed <= allowed * (1 + 1e-4), "too far from the source set"
        reached["meet" if fit.model.intersects_ else "apart"] += 1
        reached["at the limit"] += strayed > 0.9 * allowed
        if all(fit.events()):
            reach = np.sqrt(farthest(replace(fit.target, center=fit.truth), fit.widened)[0])
            bound = min(2 * radius, 6 * reach + 3 * fit.t)
            assert fit.length(fit.answer - fit.truth) <= bound, "the bound is broken"
            reached["the source sets the bound"] += bound < 2 * radius

    sizes, copies = st.sampled_from([40, 3, 20]), st.sampled_from([10**5, 10])
    shifts = st.sampled_from([0, 0.05, 1, 10])
    for_all(st.builds(Fit, st.integers(0, 2**32), sizes, copies, shifts), check, examples=80)
    assert min(reached["meet"], reached["apart"], reached["the source sets the bound"]) >= 3
    return reached


@pytest.fixture
def wild_estimate(monkeypatch):
    """The guarantee comes from the move into the region, so it must survive any estimate."""

    def wild(*args, **kwargs):
        estimate = ESTIMATE(*args, **kwargs)
        size = len(estimate.mean)
        return replace(estimate, mean=10 * np.cos(np.arange(size)), covariance=np.eye(size))

    monkeypatch.setattr(narrow, "estimate", wild)


def test_auto_bound_holds_on_its_events():
    check_guarantee()


@pytest.mark.usefixtures("wild_estimate")
def test_auto_bound_holds_whatever_the_estimate():
    assert check_guarantee()["at the limit"] >= 3


@pytest.mark.usefixtures("wild_estimate")
@pytest.mark.parametrize(
    ("step", "message"),
    [("move_into_target", "outside the target"), ("keep_near_source", "too far from the source")],
)
def test_auto_without_a_step_is_caught(monkeypatch, step, message):
    monkeypatch.setattr(region, step, lambda given, *_: given)
    with pytest.raises(AssertionError, match=message):
        check_guarantee()


def test_auto_events_are_likely():
    for event in zip(*(Fit(seed, 4, 1, 1).events() for seed in range(150)), strict=True):
        assert_often_enough(event, 1 - TAU)
