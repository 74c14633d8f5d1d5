"""Each theorem in two halves: the bound holds on the confidence events, and they are likely."""

from collections import Counter

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.stats import binomtest

from tests.guarantees.regression import (
    PAPER,
    TAU,
    assert_often_enough,
    for_all_problems,
    holds_all_within,
    is_weak_set,
    make_problem,
    proposition_8_eps,
)
from transfer_cvx import Moments, TransferRegressor
from transfer_cvx.geometry.farthest import farthest

DRAWS = 200


def test_theorem_1_bound_holds_on_its_events():
    reached = Counter()

    def check(problem):
        pair, model = problem.pair, problem.fit("weak")
        target, source = model.target_set_, model.source_set_
        if not (is_weak_set(target, pair.target) and is_weak_set(source, pair.source)):
            return
        # The least sizes that Definition 7 (ii) allows, which give the hardest bound.
        eps_target, eps_source = pair.set_sizes(target, source)
        risk, bound = (
            pair.target_excess_risk(model.coef_),
            pair.theorem1_bound(eps_target, eps_source),
        )
        assert risk <= bound, "the bound is broken"
        reached["meet" if model.intersects_ else "fall back"] += 1
        reached["the source sets the bound"] += bound < eps_target / 4
        reached["within twice the risk"] += bound < 2 * risk

    for_all_problems(check, shifts=[0, 0.5, 3, 8, 30, 1000])
    assert len(reached) == 4
    assert min(reached.values()) >= 3, reached


def test_theorem_3_bound_holds_on_its_events():
    reached = Counter()

    def check(problem):
        pair, model = problem.pair, problem.fit("strong")
        outer, inner, source = model.target_set_, model.inner_target_set_, model.source_set_
        eps_target, eps_source = pair.set_sizes(outer, source)
        eps_inner = farthest(pair.target, inner)[0]
        eps_least = proposition_8_eps(*problem.target.X.shape[::-1])
        if not (
            is_weak_set(source, pair.source)
            and holds_all_within(outer, pair.target, eps_inner)
            and holds_all_within(inner, pair.target, eps_least)
        ):
            return
        constants = {"c_outer": eps_target / eps_inner, "c_inner": eps_inner / eps_least}
        meet, risk = model.intersects_, pair.target_excess_risk(model.coef_)
        bound = pair.theorem3_bound(eps_target, eps_source, intersects=meet, **constants)
        # Where the sets are apart, the proof shows this smaller bound on the way.
        sharper = bound if meet else min(bound, eps_inner)
        assert risk <= sharper, "the bound is broken"
        above = eps_target > pair.pivotal_value()
        reached["meet" if meet else "apart, above the pivot" if above else "apart, below it"] += 1
        reached["the source sets the bound"] += bound < eps_target / 4
        reached["within twice the risk"] += sharper < 2 * risk

    for_all_problems(check, shifts=[0, 30, 180, 200, 220, 240, 300, 10_000], examples=300)
    assert len(reached) == 5
    assert min(reached.values()) >= 3, reached


@pytest.mark.parametrize("d", [2, 5])
def test_proposition_8_and_the_events_of_theorems_1_and_3_are_likely(d):
    events = []
    for seed in range(DRAWS):
        problem = make_problem(seed, d, 400, 200, shift=1)
        pair, model, eps = problem.pair, problem.fit("strong"), proposition_8_eps(d, 200)
        inner, outer = model.inner_target_set_, model.target_set_
        assert inner.bound == pytest.approx(problem.fit("weak").target_set_.bound)
        strong = [
            holds_all_within(s, pair.target, size) and farthest(pair.target, s)[0] <= 26 * size
            for s, size in [(inner, eps), (outer, 26 * eps)]  # the second is Remark 14
        ]
        weak = is_weak_set(inner, pair.target), is_weak_set(model.source_set_, pair.source)
        events.append((all(strong), all(weak), all(strong) and weak[1]))
    proposition_8, theorem_1, theorem_3 = zip(*events, strict=True)
    assert_often_enough(proposition_8, 1 - 2 * TAU)
    assert_often_enough(theorem_1, 1 - 2 * TAU)
    assert_often_enough(theorem_3, 1 - 3 * TAU)


def lemma_3_holds(problem, sample_covariance):
    ratios = eigh(sample_covariance, problem.pair.target.matrix, eigvals_only=True)
    return bool(ratios[0] >= 0.5 and ratios[-1] <= 1.5)


def test_proposition_8_inclusions_hold_on_its_events():
    reached = Counter()

    def check(problem):
        pair, found = problem.pair, problem.fit("weak").target_set_
        eps = proposition_8_eps(*problem.target.X.shape[::-1])
        if lemma_3_holds(problem, found.matrix) and pair.target_excess_risk(found.center) <= eps:
            assert found.bound == pytest.approx(6 * eps)
            assert holds_all_within(found, pair.target, eps)
            assert farthest(pair.target, found)[0] <= 26 * eps
            reached["events"] += 1

    for_all_problems(check, shifts=[0], examples=60)
    assert reached["events"] >= 30


def test_lemma_3_holds_with_enough_rows_and_not_with_few():
    d = 3
    # Matrix Chernoff: whitened rows have squared norm d, and 0.108 is 1.5 log 1.5 - 0.5.
    enough = int(np.ceil(d * np.log(2 * d / TAU) / 0.108))

    def events(n):
        problems = [make_problem(seed, d, 10, n, shift=0) for seed in range(100)]
        return [lemma_3_holds(p, p.fit("weak").target_set_.matrix) for p in problems]

    assert_often_enough(events(enough), 1 - TAU)
    assert np.mean(events(2 * d)) < 0.5


def test_gaussian_sets_have_exactly_their_level():
    problems = [make_problem(seed, 3, 10, 8, shift=0) for seed in range(2 * DRAWS)]
    held = [p.fit("weak", "gaussian").target_set_.contains(p.pair.target.center) for p in problems]
    assert binomtest(sum(held), len(held), 1 - TAU).pvalue > 1e-3, "the level is wrong"


def test_remark_8_with_no_target_rows_the_weak_modulus_bounds_the_risk():
    def check(problem):
        pair = problem.pair
        model = TransferRegressor("weak", calibration=PAPER, fit_intercept=False)
        model.fit_moments(Moments.from_arrays(*problem.source), None)
        np.testing.assert_allclose(model.coef_, np.linalg.lstsq(*problem.source[:2])[0])
        eps_source = farthest(pair.source, model.source_set_)[0]
        assert pair.target_excess_risk(model.coef_) <= pair.theorem1_bound(np.inf, eps_source)

    for_all_problems(check, shifts=[0, 30], examples=20)
