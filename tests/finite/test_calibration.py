"""The constants of docs/finite-derivations.md, against exact distributions and simulation."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom, multinomial

from tests.finite_support import assert_rare, between, is_weak_set, random_pair, run, worst
from transfer_cvx.finite.calibration import (
    EXACT_TOSSES,
    all_pairs,
    complexity,
    deviation,
    sign_test_limits,
    uniform_deviation,
)
from transfer_cvx.theory import FinitePair

TAU = 0.05


def trials(count, calibration, method="strong", graded=False):
    rng = np.random.default_rng(0)
    for _ in range(count):
        pair, rows = random_pair(rng, graded), int(rng.choice([30, 300, 3000]))
        yield pair.target, rows, run(pair, rng, 1, rows, method, calibration, TAU, graded or None)


@pytest.mark.parametrize("level", [0.4, 1e-2, 1e-5, 1e-14])
def test_the_sign_test_keeps_its_level_and_gives_nothing_away(level):
    tosses = np.arange(3 * EXACT_TOSSES)
    heads = np.floor((tosses + sign_test_limits(tosses[-1], level)) / 2)
    assert (binom.sf(heads, tosses, 0.5) <= level * (1 + 1e-9)).all()
    assert (binom.sf(heads - 1, tosses, 0.5) > level)[:EXACT_TOSSES].all()


@pytest.mark.parametrize("rows", [20, 150])
def test_lemma_1_fails_as_rarely_as_promised_under_exact_laws(rows):
    """A difference of 0-1 losses is trinomial, so the chance of failure is a finite sum."""
    up, down = np.array([c for c in np.ndindex(rows + 1, rows + 1) if sum(c) <= rows]).T
    width = deviation((up + down) / rows, rows, 2, 0.2)
    chances = []
    for p, q in itertools.product([0.002, 0.02, 0.1, 0.3, 0.49], repeat=2):
        mass = multinomial.pmf(np.c_[up, down, rows - up - down], rows, [p, q, 1 - p - q])
        chances.append([mass[(up - down) / rows - (p - q) > width / k].sum() for k in (1, 3)])
    as_given, at_a_third = np.max(chances, axis=0)
    assert as_given <= 0.1 < at_a_third


@pytest.mark.parametrize("rows", [1, 7, 300, 10**6])
def test_lemma_1_is_within_its_closed_form(rows):
    distance, alpha = np.append(0, np.logspace(-8, 0, 200)), complexity(rows, 2, 0.5)
    assert (
        deviation(distance, rows, 2, 0.5) <= 1.5 * np.sqrt(distance * alpha) + 1.34 * alpha
    ).all()


@pytest.mark.parametrize("graded", [False, True])
def test_proposition_3_gives_a_weak_set_at_the_noise_adaptive_rate(graded):
    failures, informative = [], 0
    for domain, rows, outcome in trials(200, "adaptive", "weak", graded):
        alpha = complexity(rows, all_pairs(len(domain.risks)), TAU)
        eps = worst(domain, outcome.target)
        radius = 3 * math.sqrt(domain.diameter(eps) * alpha) + 6 * alpha
        failures.append(not is_weak_set(domain, outcome.target, radius))
        informative += radius < domain.excess_risks.max()
        for beta in (0, 0.5, 1):
            rate = (36 * domain.bernstein_constant(beta) * alpha) ** (1 / (2 - beta))
            assert failures[-1] or eps >= 0.5 or eps <= max(rate, 12 * alpha)
    assert_rare(failures, TAU)
    assert informative > 50


def test_proposition_6_gives_nested_strong_sets():
    failures, informative = [], 0
    for domain, rows, outcome in trials(300, "root-n"):
        u = uniform_deviation(rows, len(domain.risks), TAU)
        inner = between(domain, outcome.inner.members, u / 4, 2.25 * u)
        middle = max(worst(domain, outcome.inner), 1.25 * u)
        failures.append(not (inner and between(domain, outcome.target.members, middle, 3.25 * u)))
        informative += 3.25 * u < domain.excess_risks.max()
    assert_rare(failures, TAU)
    assert informative > 50


@pytest.mark.parametrize("graded", [False, True])
def test_proposition_7_gives_nested_strong_sets(graded):
    failures, informative = [], 0
    for domain, _, outcome in trials(200, "localized", graded=graded):
        eps = worst(domain, outcome.inner)
        inner = between(domain, outcome.inner.members, eps / 8, eps)
        failures.append(not (inner and between(domain, outcome.target.members, eps, 1)))
        informative += not outcome.target.members.all()
    assert_rare(failures, TAU)
    assert informative > 50


@pytest.mark.parametrize(
    ("calibration", "slope"), [("auto", -1), ("adaptive", -1), ("localized", -1), ("root-n", -0.5)]
)
def test_low_noise_gives_the_fast_rate_to_all_but_the_root_n_set(calibration, slope):
    """Thresholds on a geometric grid, without noise: the Bernstein condition with beta = 1."""
    mass = np.diff(np.append(0, np.geomspace(1e-5, 1, 40)))
    table = np.c_[0 * mass, mass]
    pair, sizes = FinitePair(np.triu(np.ones((40, 40))), table, table), [3000, 60_000]
    rng = np.random.default_rng(0)
    outcomes = ([run(pair, rng, 1, n, "strong", calibration) for _ in range(2)] for n in sizes)
    eps = [np.mean([worst(pair.target, one.target) for one in some]) for some in outcomes]
    assert np.polyfit(np.log(sizes), np.log(eps), 1)[0] == pytest.approx(slope, abs=0.17)


def test_proposition_7s_seven_conditions_cannot_all_hold_but_its_first_three_can():
    c1, c2, c3, c4, c5, c6 = np.meshgrid(*[2.0 ** np.arange(1, 9)] * 6, sparse=True)
    spill = 2 * c6 / (c1 * c2)
    assert ((2 * c6 >= c1) & (1 / c5 + spill <= 1) & (1.5 + spill <= c6)).any()
    assert not ((c1 + 2 / c4 <= c3) & (2 * c2 <= c4) & (spill * c3 <= 1 / c4)).any()


@pytest.mark.parametrize("max_loss", [None, 1])
def test_the_default_set_keeps_a_best_candidate_when_all_rivals_tie_with_it(max_loss):
    """Independent, equally good rivals are the worst case for a union bound."""
    rules = np.array(list(itertools.product((0, 1), repeat=10))).T
    table = np.c_[np.ones(1024), np.zeros(1024)] / 1024
    pair, rng = FinitePair(rules, table, table), np.random.default_rng(0)
    outcomes = [run(pair, rng, 1, 200, "weak", "auto", 0.2, max_loss) for _ in range(300)]
    failures = [not outcome.target.members[0] for outcome in outcomes]
    assert_rare(failures, 0.2)
    assert max_loss or np.mean(failures) > 0.2 / 4  # and the sign test wastes little
