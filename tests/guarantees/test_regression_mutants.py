"""The theorem tests bite: each of these faults, put into the library, makes one of them fail."""

import pytest

from tests.guarantees import test_regression_theorems as theorems
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import Choice, strong, weak
from transfer_cvx.linear import sets
from transfer_cvx.linear.calibration import calibrate


def halved_radius(*args, **kwargs):
    bound, core = calibrate(*args, **kwargs)
    return bound / 4, core / 4


def no_fallback(target, source):
    overlap = target.overlap(source)
    return Choice(source.best if overlap.common is None else overlap.common, overlap)


def proposition_8():
    theorems.test_proposition_8_and_the_events_of_theorems_1_and_3_are_likely(2)


THEOREM_1 = theorems.test_theorem_1_bound_holds_on_its_events, "the bound is broken"
THEOREM_3 = theorems.test_theorem_3_bound_holds_on_its_events, "the bound is broken"
LEVEL = theorems.test_gaussian_sets_have_exactly_their_level, "the level is wrong"
MUTANTS = {
    "halved radius": ("calibrate", halved_radius, proposition_8, "too rare"),
    "halved radius of F-sets": ("calibrate", halved_radius, *LEVEL),
    "swapped domains in 1": ("weak", lambda q, p: weak(p, q), *THEOREM_1),
    "swapped domains in 2": ("strong", lambda outer, inner, p: strong(p, p, outer), *THEOREM_3),
    "swapped inner and outer": ("strong", lambda o, i, p: strong(i, o, p), *THEOREM_3),
    "dropped fallback in 1": ("weak", no_fallback, *THEOREM_1),
    "dropped fallback in 2": ("strong", lambda outer, inner, p: no_fallback(outer, p), *THEOREM_3),
    "ignored source": ("weak", lambda q, p: Choice(q.best, q.overlap(p)), *THEOREM_1),
}


@pytest.mark.parametrize(("name", "mutant", "test", "message"), MUTANTS.values(), ids=MUTANTS)
def test_mutant_is_caught(monkeypatch, name, mutant, test, message):
    monkeypatch.setattr(sets if name == "calibrate" else algorithms, name, mutant)
    with pytest.raises(AssertionError, match=message):
        test()
