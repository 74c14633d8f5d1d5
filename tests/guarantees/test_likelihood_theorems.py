"""Theorems 1 and 3 for the logistic sets, and what the default promises of its answer.

A population has one feature with nine values, so risks are exact sums. Every set is then a convex
region of the plane, and a convex risk is greatest on its edge, which is found along rays.
"""

import importlib
from collections import Counter
from dataclasses import dataclass
from itertools import product
from unittest import mock

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from tests.guarantees.regression import TAU, assert_often_enough
from transfer_cvx import TransferLogisticRegression, TransferPoissonRegressor
from transfer_cvx.geometry import algorithms
from transfer_cvx.theory.bounds import TheoremBounds

FIT = importlib.import_module("transfer_cvx.linear.glm.reduced")
VALUES = np.linspace(-2, 2, 9)
DESIGN = np.c_[np.ones(9), VALUES]
ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
RAYS = np.c_[np.cos(ANGLES), np.sin(ANGLES)]
BETWEEN_RAYS = 1.01  # the greatest risk may lie between two rays


class Risk:
    """The excess log loss of (intercept, slope), given the rows and events at each value."""

    def __init__(self, rows, events):
        self.rows, self.events = rows, events
        self.best = minimize(lambda w: self.loss(w) / rows.sum(), [0, 0], tol=1e-9).x
        self.floor = self.loss(self.best)

    def loss(self, w):
        eta = w @ DESIGN.T
        return np.logaddexp(0, eta) @ self.rows - eta @ self.events

    def __call__(self, w):
        return self.loss(w) - self.floor

    def edge(self, bound):
        low, high = np.zeros((len(RAYS), 1)), np.full((len(RAYS), 1), 100.0)
        for _ in range(28):
            middle = (low + high) / 2
            inside = self(self.best + middle * RAYS)[:, None] <= bound
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return self.best + low * RAYS


@dataclass
class Domain:
    """A population, and a sample from it. Its log odds bend, so the model is misspecified."""

    risk: Risk
    empirical: Risk
    x: np.ndarray
    y: np.ndarray

    @classmethod
    def drawn(cls, rng, w, n):
        mass = rng.dirichlet(np.full(9, 5))
        chance = expit(DESIGN @ w + rng.uniform(-0.1, 0.1) * VALUES**2)
        at = rng.choice(9, n, p=mass)
        y = rng.binomial(1, chance[at])
        empirical = Risk(np.bincount(at, minlength=9), np.bincount(at, y, 9))
        return cls(Risk(mass, mass * chance), empirical, VALUES[at], y)

    def size(self, bound):
        """The least eps for which the set lies in H(eps)."""
        return BETWEEN_RAYS * self.risk(self.empirical.edge(bound)).max()

    def holds_all_within(self, bound, eps):
        return self.empirical(self.risk.edge(eps)).max() < bound

    def is_weak_set(self, bound):
        return self.holds_all_within(bound, self.risk(self.empirical.best))


class Problem(TheoremBounds):
    def __init__(self, seed, n_source, n_target, shift):
        rng = np.random.default_rng(seed)
        w, step = rng.uniform(-0.7, 0.7, 2), RAYS[rng.integers(len(RAYS))]
        self.source = Domain.drawn(rng, w + shift * step, n_source)
        self.target = Domain.drawn(rng, w, n_target)

    def fit(self, method, **options):
        """The answer, whether the sets met, and the target's, the inner and the source's bound."""
        source, target = self.source, self.target
        X, y = np.r_[source.x, target.x][:, None], np.r_[source.y, target.y]
        domain = np.repeat([1, -1], [len(source.y), len(target.y)])
        with mock.patch.object(algorithms, "choose", wraps=algorithms.choose) as choose:
            model = TransferLogisticRegression(method, **options).fit(X, y, sample_domain=domain)
        bounds = [found.bound for found in choose.call_args.args[1:]]
        return np.r_[model.intercept_, model.coef_], model.certificate_.sources[0].meets, bounds

    def weak_modulus(self, eps):
        return BETWEEN_RAYS * self.target.risk(self.source.risk.edge(eps)).max()

    def strong_modulus(self, eps_target, eps_source):
        return min(eps_target, self.weak_modulus(eps_source))  # as the class is convex

    def pivotal_value(self):
        return self.target.risk(self.source.risk.best)


def for_all_problems(check, shifts, draws=3):
    for seed, (_, *sizes) in enumerate(product(range(draws), [10_000, 300], [100, 400], shifts)):
        check(Problem(seed, *sizes))


def test_theorem_1_bound_holds_on_its_events():
    reached = Counter()

    def check(problem):
        target, source = problem.target, problem.source
        answer, meet, (ours, _, theirs) = problem.fit("weak")
        if not (target.is_weak_set(ours) and source.is_weak_set(theirs)):
            return
        eps_target = target.size(ours)
        risk, bound = target.risk(answer), problem.theorem1_bound(eps_target, source.size(theirs))
        assert risk <= bound, "the bound is broken"
        reached["meet" if meet else "fall back"] += 1
        reached["the source sets the bound"] += bound < eps_target / 2
        reached["within four times the risk"] += bound < 4 * risk

    for_all_problems(check, shifts=[0, 0, 0.7, 2])
    assert len(reached) == 4
    assert min(reached.values()) >= 3, reached


def test_theorem_3_bound_holds_on_its_events():
    """At the usual `tau` the inner set seldom holds the truth, so these sets are larger."""
    reached = Counter()

    def check(problem):
        target, source = problem.target, problem.source
        answer, meet, (outer, inner, theirs) = problem.fit("strong", tau=1e-8)
        eps_target, eps_inner = target.size(outer), target.size(inner)
        eps_least = eps_inner / algorithms.WIDENING**2
        if not (
            source.is_weak_set(theirs)
            and target.holds_all_within(outer, eps_inner)
            and target.holds_all_within(inner, eps_least)
        ):
            return
        constants = {"c_outer": eps_target / eps_inner, "c_inner": eps_inner / eps_least}
        bound = problem.theorem3_bound(
            eps_target, source.size(theirs), intersects=meet, **constants
        )
        # Where the sets are apart, the proof shows this smaller bound on the way.
        risk, sharper = target.risk(answer), bound if meet else min(bound, eps_inner)
        assert risk <= sharper, "the bound is broken"
        if not meet:
            assert source.empirical(answer) <= source.empirical(target.empirical.edge(inner)).min()
        reached["meet" if meet else "apart"] += 1
        reached["the source sets the bound"] += bound < eps_target / 4
        reached["within twice the risk"] += sharper < 2 * risk

    for_all_problems(check, shifts=[0, 0, 4])
    assert len(reached) == 4
    assert min(reached.values()) >= 3, reached


def default_fit(seed, poisson, n, shift, d=3, **options):
    """The answer's and the truth's excess over the set's bound, the error, and `risk_bound`."""
    rng = np.random.default_rng(seed)
    X, domain = rng.normal(size=(300 + n, d)), np.repeat([1, -1], [300, n])
    eta = X[:, :3] @ [0.5, -0.3, 0] + shift * (domain > 0) * X[:, 2] - 0.5
    y = rng.poisson(np.exp(eta)) if poisson else rng.binomial(1, expit(eta))
    model = (TransferPoissonRegressor if poisson else TransferLogisticRegression)(**options)
    with mock.patch.object(FIT, "_risk_bound", wraps=FIT._risk_bound) as spy:
        model.fit(X, y, sample_domain=domain)
    members, truth, answer = (
        spy.call_args.args[2],
        eta[300:],
        model.intercept_ + X[300:] @ model.coef_,
    )
    cumulant = np.exp if poisson else lambda eta: np.logaddexp(0, eta)
    metric = (lambda eta: np.exp(eta / 2)) if poisson else expit
    levels = [
        (np.sum(cumulant(eta) - y[300:] * eta) - members.floor) / members.bound
        for eta in (answer, truth)
    ]
    return *levels, np.mean((metric(answer) - metric(truth)) ** 2), model.certificate_.risk_bound


@pytest.mark.parametrize("poisson", [False, True])
def test_the_set_is_likely_to_hold_the_truth_and_then_the_risk_bound_holds(poisson):
    fits = [default_fit(seed, poisson, (20, 100)[seed % 2], seed % 3) for seed in range(30)]
    answer, truth, risk, bound = np.transpose(fits)
    assert answer.max() <= 1 + 1e-9
    assert_often_enough((truth <= 1).tolist(), 1 - TAU)
    assert (risk <= bound)[truth <= 1].all()
    assert (risk / bound).max() > 0.1, "the bound is too loose to mean much"


def test_the_set_holds_the_truth_where_the_rows_start_to_separate():
    held = [default_fit(seed, False, 50, 0, d=20)[1] <= 1 for seed in range(25)]
    assert_often_enough(held, 1 - TAU)


@pytest.mark.parametrize("options", [{}, {"bounds": (0, None)}])
@pytest.mark.parametrize("poisson", [False, True])
def test_the_default_stops_at_the_edge_of_a_small_set(poisson, options):
    level = default_fit(0, poisson, 40, 0, tau=0.999, **options)[0]
    assert level == pytest.approx(1)
