"""Theorems 1 and 3 on random finite problems: exactly on their events, which are not rare."""

from collections import Counter

import numpy as np
import pytest

from tests.finite_support import SLACK, assert_rare, between, is_weak_set, random_pair, run, worst
from transfer_cvx.finite import sets as finite
from transfer_cvx.finite.calibration import uniform_deviation
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import Choice, weak

TAU = 0.05


def trials(count, method, calibration):
    rng = np.random.default_rng(1)
    for _ in range(count):
        pair = random_pair(rng)
        while pair.pivotal_value() == 0 and rng.random() < 0.9:  # favour sources that mislead
            pair = random_pair(rng)
        rows = rng.choice([300, 3000]), rng.choice([50, 400, 1500])
        yield pair, run(pair, rng, *rows, method, calibration, TAU)


def check_theorem_1(calibration, count=150):
    failures, branches = [], Counter()
    for pair, outcome in trials(count, "weak", calibration):
        source, target = outcome.source, outcome.target
        # All that the proof uses of Definition 7 (i), which is all that "auto" promises.
        favourite, excess = pair.source.risks.argmin(), pair.target.excess_risks
        fair = target.members[favourite] or excess[favourite] > excess[target.best]
        failures.append(not (source.members[favourite] and fair))
        if not failures[-1]:
            bound = pair.theorem1_bound(worst(pair.target, target), worst(pair.source, source))
            assert excess[outcome.choice.hypothesis] <= bound + SLACK
            branches[outcome.choice.overlap.common is None] += bound < excess.max()
    assert_rare(failures, 2 * TAU)
    return branches


@pytest.mark.parametrize("calibration", ["auto", "adaptive", "root-n", "localized"])
def test_theorem_1(calibration):
    branches = check_theorem_1(calibration)
    assert min(branches[True], branches[False]) >= 10


def theorem_3_cases(calibration, count):
    failures, cases = [], Counter()
    for pair, outcome in trials(count, "strong", calibration):
        P, Q, outer, inner = pair.source, pair.target, outcome.target, outcome.inner
        if calibration == "root-n":
            u = uniform_deviation(outer.standings.rows, len(Q.risks), TAU)
            low, middle, high = u / 4, max(worst(Q, inner), u / 4), 3.25 * u
        else:
            middle = worst(Q, inner) + 1e-10
            low, high = middle / 8, max(worst(Q, outer), middle)
        eps_source = worst(P, outcome.source)
        held = between(Q, inner.members, low, middle) and between(Q, outer.members, middle, high)
        failures.append(not (held and is_weak_set(P, outcome.source, eps_source)))
        if failures[-1]:
            continue
        chosen, meets = outcome.choice.hypothesis, outcome.choice.overlap.common is not None
        bound = pair.theorem3_bound(
            high,
            eps_source,
            intersects=meets,
            c_outer=high / middle,
            c_inner=middle / low,
            eps_inner=max(P.risks[chosen] - P.risks[inner.members].min(), 0),
        )
        assert Q.excess_risks[chosen] <= bound + SLACK
        same = P.risks[Q.near_best(low)].min() == P.risks[Q.near_best(middle)].min()
        apart = "same source infimum" if same else "lower source infimum"
        cases["meet" if meets else "above the pivot" if high > pair.pivotal_value() else apart] += 1
    assert_rare(failures, 3 * TAU)
    return cases


def test_theorem_3_in_every_case_of_its_proof():
    cases = theorem_3_cases("root-n", 600) + theorem_3_cases("localized", 400)
    assert len(cases) == 4
    assert min(cases.values()) >= 5


def test_the_default_choice_is_within_the_strong_modulus_or_the_inner_set():
    branches = Counter()
    for pair, outcome in trials(150, "strong", "auto"):
        chosen, meets = outcome.choice.hypothesis, outcome.choice.overlap.common is not None
        branches[meets] += 1
        assert outcome.target.members[chosen]
        if meets:
            sizes = worst(pair.target, outcome.target), worst(pair.source, outcome.source)
            assert pair.target.excess_risks[chosen] <= pair.strong_modulus(*sizes) + SLACK
        else:
            source_excess = outcome.source.standings.excess
            assert outcome.inner.members[chosen]
            assert source_excess[chosen] == source_excess[outcome.inner.members].min()
        assert (outcome.choice.overlap.scale <= 1) == meets
    assert min(branches[True], branches[False]) >= 30


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("weak", lambda target, source: weak(source, target)),
        ("weak", lambda target, source: Choice(source.best, target.overlap(source))),
        ("weak_tolerance", lambda standings, calibration, tau: -1e-9 + 0 * standings.excess),
    ],
    ids=["swapped sets", "no fallback", "empty sets"],
)
def test_the_check_of_theorem_1_catches(monkeypatch, name, fault):
    monkeypatch.setattr(algorithms if name == "weak" else finite, name, fault)
    with pytest.raises(AssertionError):
        check_theorem_1("auto", 100)
