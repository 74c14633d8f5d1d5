import numpy as np
import pytest

from tests.finite_support import random_pair, run
from transfer_cvx import TransferClassifier, select_from_losses


def test_the_choice_follows_the_equations_and_stays_in_the_targets_set():
    rng, trusts, seen = np.random.default_rng(0), np.array([0, 1 / 16, 1 / 4, 1]), set()
    for _ in range(150):
        outcome = run(random_pair(rng), rng, 200, 15, "auto", "auto", tau=0.9)
        theirs, ours = (
            s.rows * s.excess**2 / np.maximum(s.distance, 1e-300)
            for s in (outcome.source.standings, outcome.target.standings)
        )
        prior = np.exp(-np.outer(trusts, theirs) / 2)
        joint = prior / prior.sum(axis=1, keepdims=True) * np.exp(-2 * ours)
        median = np.argmax(joint.sum(axis=1).cumsum() / joint.sum() > 0.5 + 1e-9)
        index, members = outcome.choice.hypothesis, outcome.target.members
        assert outcome.trust == trusts[median]
        assert members[index]
        assert joint[median, index] == pytest.approx(joint[median, members].max(), abs=0)
        seen.add(outcome.trust)
    assert len(seen) >= 3


def stump_errors(rule, rows):
    """Mean excess errors with the source and without it."""
    rng, errors = np.random.default_rng(0), []
    new = rng.normal(size=(1000, 6))
    for _ in range(25):
        X = rng.normal(size=(500 + rows, 6))
        y = np.r_[rule(X[:500]), X[500:, 0] > 0] ^ (rng.random(len(X)) < 0.1)
        both = TransferClassifier().fit(X, y, np.repeat([1, -1], [500, rows]))
        alone = TransferClassifier().fit(X[500:], y[500:])
        errors.append([0.8 * np.mean(m.predict(new) != (new[:, 0] > 0)) for m in (both, alone)])
    return np.mean(errors, axis=0)


@pytest.mark.parametrize(
    ("rule", "rows", "most"),
    [
        (lambda X: X[:, 0] < 0, 15, 0.06),
        (lambda X: X[:, 1] > 0, 30, 0.03),
        (lambda X: X[:, 0] > 0.6, 60, 0.04),
    ],
    ids=["flipped", "other feature", "moved"],
)
def test_a_wrong_source_does_little_harm(rule, rows, most):
    both, alone = stump_errors(rule, rows)
    assert both < alone + most


@pytest.mark.parametrize("rows", [5, 30])
def test_a_right_source_is_followed(rows):
    both, alone = stump_errors(lambda X: X[:, 0] > 0, rows)
    assert both < alone / 3


def test_the_certificate_gives_the_trust_where_algorithm_2_follows_a_wrong_source():
    source, target = np.tile([0, 1], (100, 1)), np.tile([1, 0], (4, 1))
    auto, strong = (select_from_losses(source, target, method) for method in ("auto", "strong"))
    assert (auto.index, auto.certificate.trust, auto.certificate.method) == (1, 0, "auto")
    assert (strong.index, strong.certificate.trust) == (0, None)
    assert "in both" not in str(auto)
    assert select_from_losses(source, 1 - target).certificate.trust > 0
