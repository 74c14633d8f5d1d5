"""Every pair of choices along the library's axes. These checks need no reference answer."""

from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

import transfer_cvx as tc
from tests.axes import AXES, Problem

PAIRS = [
    {first: a, second: b}
    for first, second in combinations(AXES, 2)
    for a, b in product(AXES[first][1:], AXES[second][1:])
]


def refusal(problem):
    """The error and its reason, for a pair that makes no sense."""
    if problem.targets != "one" and problem.source_model is not None:
        return TypeError, "source_model"
    if problem.targets != "one" and problem.source == "moments":
        return AttributeError, "fit_moments"
    if problem.source == "moments" and problem.container == "frame":
        return ValueError, "not numbers; encode it"
    return None


@cache
def fitted(problem):
    return problem.fit()


def risk(problem):
    return problem.risk(fitted(problem))


def named(choices):
    return "-".join(choices.values())


@pytest.mark.parametrize("pair", PAIRS, ids=named)
def test_a_pair_works_whole_and_what_is_harmless_costs_little(tmp_path, pair):
    problem = Problem(**pair)
    if refused := refusal(problem):
        with pytest.raises(refused[0], match=refused[1]):
            problem.fit()
        return
    model, alone = fitted(problem), problem.source == "none"
    plain = Problem(
        problem.outcome, "none" if alone else "rows", shape=problem.shape, targets=problem.targets
    )
    assert risk(problem) < 2 * risk(plain) + 0.02
    assert risk(problem) < (0.8 if alone else 0.25)

    certificate = model.certificate_ if problem.targets == "one" else model.certificate(0)
    assert alone or certificate.route == problem.shape
    assert 0.7 * certificate.target_rows < certificate.effective_rows <= certificate.target_rows
    assert "Expected error" in model.summary()
    assert len(model.summary(detail=True)) > len(model.summary())

    limits = problem.asked(model.predict_interval)
    assert (limits[:, 0] < limits[:, 1]).all()
    tc.save_model(model, tmp_path / "model.json")
    again = tc.load_model(tmp_path / "model.json", getattr(model, "predictors_", None) or None)
    np.testing.assert_allclose(problem.asked(again.predict_interval), limits, rtol=1e-7)
    np.testing.assert_allclose(again.coef_interval(), model.coef_interval(), 1e-7, 1e-10)


def with_each(*axes, but=()):
    choices = [{axis: choice} for axis in axes for choice in AXES[axis][1:] if choice not in but]
    return pytest.mark.parametrize("choice", [{"outcome": "gaussian"}, *choices], ids=named)


def gap(first, second):
    """The mean squared difference of two fits' linear predictors, over the first one's risk."""
    ours, theirs = (problem.linear_predictor(fitted(problem)) for problem in (first, second))
    return np.mean((ours - theirs) ** 2) / ours.var() / risk(first)


@with_each("outcome", "source", "errors", "shape", "targets", but=["unfitted"])
def test_sparse_rows_give_the_dense_fit(choice):
    assert gap(Problem(**choice), Problem(**choice, container="sparse")) < 1e-8


@with_each("outcome", "errors", "shape")
def test_moments_give_the_fit_of_their_rows(choice):
    """Exactly, but for wide fits' fourth powers and where a likelihood is expanded."""
    problem = Problem(**choice)
    exact = problem.shape == "narrow" and problem.family == "gaussian"
    assert gap(problem, replace(problem, source="moments")) < (1e-8 if exact else 1)


@with_each("source", "shape", "container", "targets")
def test_weighted_rates_give_the_fit_of_counts_with_exposures(choice):
    counts, rates = (Problem(**choice | {"outcome": name}) for name in ("counts", "rates"))
    assert gap(counts, rates) < 0.01


@pytest.mark.parametrize("outcome", ["gaussian", "yes/no", "counts"])
@pytest.mark.parametrize("targets", ["one", "many"])
@pytest.mark.parametrize(
    ("start", "step"),
    [
        ({"features": 30}, {"features": 31}),
        ({"features": 44}, {"features": 45}),
        ({"features": 59}, {"features": 60}),
        ({"features": 199}, {"features": 200}),
        ({"features": 40, "rows": 399}, {"rows": 400}),
    ],
    ids=str,
)
def test_one_more_feature_or_row_causes_no_jump(outcome, targets, start, step):
    problems = [Problem(outcome, targets=targets, seed=seed, **start) for seed in range(2)]
    before, after = (sum(risk(replace(one, **change)) for one in problems) for change in ({}, step))
    assert after == pytest.approx(before, rel=0.25, abs=0.01)


@pytest.mark.parametrize("outcome", ["gaussian", "yes/no", "counts"])
@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_a_ninth_group_causes_no_jump(outcome, shape):
    """The same rows are dealt into eight groups and into nine."""
    eight, nine = (Problem(outcome, shape=shape, targets="many", sites=k) for k in (8, 9))
    assert risk(nine) < 1.5 * risk(eight) + 0.02


@pytest.mark.parametrize("targets", ["one", "few", "many"])
@pytest.mark.parametrize("shape", ["narrow", "wide"])
@pytest.mark.parametrize("outcome", ["gaussian", "counts"])
def test_rows_that_repeat_one_patient_count_as_fewer(targets, shape, outcome):
    problem, rng = Problem(outcome, shape=shape, targets=targets), np.random.default_rng(0)
    sites, patient = problem.site.max() + 1, np.arange(480) // 10
    X = (
        rng.normal(size=(48, len(problem.slopes)))[patient] * 3
        + rng.normal(size=(480, len(problem.slopes)))
    ) / 3
    eta = X @ problem.slopes + rng.normal(size=48)[patient]
    y = eta + rng.normal(size=480) / 2 if outcome == "gaussian" else rng.poisson(np.exp(eta + 2))
    model = type(fitted(replace(problem, shape="narrow")))()
    model.fit(X, y, patient % sites - (targets == "one"), sample_group=patient)
    certificate = model.certificate_ if targets == "one" else model.certificate(0)
    assert certificate.discounted_for == "groups"
    assert certificate.effective_rows < 0.5 * certificate.target_rows
