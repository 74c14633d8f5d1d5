import itertools
import math

import numpy as np
import pytest

from tests.finite_support import SLACK, random_pair
from transfer_cvx.theory import FinitePair

EPS = [1e-7, 0.013, 0.071, 0.23, 0.57, 1.0]


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(0)
    return [random_pair(rng, graded=at % 4 == 0, labels=2 + at % 3 // 2) for at in range(120)]


def zero_one(pairs):
    return [pair for at, pair in enumerate(pairs) if at % 4]


def risks(domain):
    cells = list(np.ndenumerate(domain.probabilities))
    return [sum(p * domain.loss[h[x], y] for (x, y), p in cells) for h in domain.predictions]


def good(risk, eps, among=None):
    among = range(len(risk)) if among is None else among
    return [h for h in among if risk[h] - min(risk[g] for g in among) <= eps + 1e-12]


def disagreement(domain, h, g):
    rules = domain.predictions
    return sum(
        p for (x, _), p in np.ndenumerate(domain.probabilities) if rules[h, x] != rules[g, x]
    )


def test_moduli_and_pivots_match_enumeration(pairs):
    for pair in pairs:
        P, Q = risks(pair.source), risks(pair.target)
        excess = [risk - min(Q) for risk in Q]
        assert pair.pivotal_value() == pytest.approx(min(excess[h] for h in good(P, 0)))
        assert pair.sharp_pivotal_value() == pytest.approx(max(excess[h] for h in good(P, 0)))
        for one, two in itertools.product(EPS[::2], EPS[1::2]):
            assert pair.weak_modulus(one) == pytest.approx(max(excess[h] for h in good(P, one)))
            strong = max(excess[h] for h in good(P, two, good(Q, one)))
            assert pair.strong_modulus(one, two) == pytest.approx(strong)
    assert sum(pair.pivotal_value() < pair.sharp_pivotal_value() for pair in pairs) >= 5


def test_discrepancies_match_enumeration(pairs):
    for pair in pairs[:40]:
        P, Q = np.array(risks(pair.source)), np.array(risks(pair.target))
        assert pair.y_discrepancy() == pytest.approx(max(abs(P - Q)))
        assert pair.excess_discrepancy() == pytest.approx(max(abs(P - min(P) - Q + min(Q))))
        gaps = [
            abs(disagreement(pair.source, h, g) - disagreement(pair.target, h, g))
            for h, g in itertools.combinations(range(len(P)), 2)
        ]
        assert pair.a_discrepancy() == pytest.approx(max(gaps))


def test_proposition_1_the_pivot_is_where_the_constraint_sets_first_meet(pairs):
    for pair in pairs:
        P, Q, pivot = risks(pair.source), risks(pair.target), pair.pivotal_value()
        assert all(set(good(Q, pivot + SLACK)) & set(good(P, eps)) for eps in EPS)
        assert not set(good(Q, pivot - SLACK)) & set(good(P, 1e-10))


def test_proposition_2_both_moduli_are_non_decreasing(pairs):
    for pair in pairs:
        strong = np.array([[pair.strong_modulus(one, two) for two in EPS] for one in EPS])
        assert (np.diff([pair.weak_modulus(eps) for eps in EPS]) >= 0).all()
        assert (np.diff(strong, axis=0) >= 0).all()
        assert (np.diff(strong, axis=1) >= 0).all()


def test_corollary_1_on_each_side_of_the_pivot(pairs):
    above = below = 0
    for pair in pairs:
        P, Q = risks(pair.source), risks(pair.target)
        for one, two in itertools.product(EPS[:4], repeat=2):
            if one > pair.pivotal_value():
                above += 1
                both = set(good(Q, one)) & set(good(P, two))
                expected = max(Q[h] for h in both) - min(Q)
                assert pair.strong_modulus(one, two) == pytest.approx(expected)
            else:
                below += 1
                assert one <= pair.pivotal_value() <= pair.weak_modulus(two)
    assert min(above, below) > 100


def test_corollary_2_the_strong_modulus_refines_the_weak(pairs):
    gaps = [
        min(one, pair.weak_modulus(two)) - pair.strong_modulus(one, two)
        for pair in pairs
        for one, two in itertools.product(EPS, repeat=2)
    ]
    assert min(gaps) >= -SLACK
    assert sum(gap > 0.05 for gap in gaps) > 50


def test_bounds_6_10_11_and_remark_4_hold_and_are_attained(pairs):
    for bound, cases in [
        (FinitePair.y_discrepancy_bound, pairs),
        (FinitePair.excess_discrepancy_bound, pairs),
        (FinitePair.a_discrepancy_bound, zero_one(pairs)),
        (FinitePair.transfer_exponent_bound, pairs),
        (lambda pair, eps: pair.transfer_exponent_bound(eps, rho=2.5), pairs),
    ]:
        gaps = [bound(pair, eps) - pair.weak_modulus(eps) for pair in cases for eps in [0, *EPS]]
        assert min(gaps) == pytest.approx(0, abs=SLACK)


def test_the_transfer_constant_is_the_least(pairs):
    for pair in pairs:
        steps = pair.source.excess_risks[pair.source.excess_risks > 0]
        if pair.transfer_exponent(2.0).constant > 0:
            gaps = [pair.transfer_exponent_bound(e, 2.0) - pair.weak_modulus(e) for e in steps]
            assert min(gaps) == pytest.approx(0, abs=SLACK)


@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_the_bernstein_constant_matches_enumeration(pairs, beta):
    infinite = 0
    for domain in (pair.target for pair in pairs[:40]):
        R = risks(domain)
        ratios = []
        for eps in {max(risk - min(R), 1e-300) for risk in R if risk - min(R) < 0.5 - SLACK}:
            among = itertools.product(good(R, eps), repeat=2)
            ratios.append(max(disagreement(domain, h, g) for h, g in among) / eps**beta)
        infinite += max(ratios) > 1e6
        expected = math.inf if max(ratios) > 1e6 else max(ratios)
        assert domain.bernstein_constant(beta) == pytest.approx(expected)
    assert bool(infinite) == bool(beta)


def test_sampled_losses_average_to_the_risks(pairs):
    for pair in pairs[:4]:
        losses = pair.target.sample_losses(20_000, np.random.default_rng(1))
        assert losses.mean(axis=0) == pytest.approx(risks(pair.target), abs=0.015)


HALVES = [[0.5, 0], [0, 0.5]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: FinitePair([[0, 1]], [[1, 1], [0, 0]], HALVES), "source has .* sums to 2"),
        (lambda: FinitePair([[0, 1, 1]], HALVES, HALVES), "shapes"),
        (lambda: FinitePair([[-1, 1]], HALVES, HALVES), "labels from 0 to 1"),
        (lambda: FinitePair([[0, 1]], HALVES, HALVES, [[0, -1], [1, 0]]), "loss must"),
        (lambda: FinitePair([[0, 1]], HALVES, HALVES).weak_modulus(-1), "eps is -1"),
        (lambda: FinitePair([[0, 1]], HALVES, HALVES, HALVES).a_discrepancy_bound(0), "0-1 loss"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_the_moduli_take_arrays():
    pair = FinitePair([[0, 0], [0, 1]], source=[[0.9, 0], [0, 0.1]], target=[[0.5, 0], [0, 0.5]])
    assert pair.weak_modulus([0.05, 0.2]).tolist() == [0, 0.5]
    assert pair.strong_modulus([0.25, 0.75], 0.2).tolist() == [0, 0.5]
