from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from transfer_cvx import Moments, Rows
from transfer_cvx.bench import METHODS, Holdout, Simulation, run
from transfer_cvx.bench.methods import Linear, pooled, source_only, target_only
from transfer_cvx.bench.simulation import NOISES, SHIFT_KINDS


def line(seed, n, weights=None):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return Rows(X, X @ [1, 2] + rng.standard_normal(n), weights)


def named(columns):
    return Rows(pd.DataFrame(np.eye(2), columns=list(columns)), [0, 1])


@pytest.mark.parametrize("noise", NOISES)
def test_exact_risk_is_the_excess_error_on_many_rows(noise):
    scenario = Simulation("s", n_source=5, n_target=100_000, n_features=3, noise=noise)
    draw = scenario.draw(np.random.default_rng(0))
    X, y, *_ = draw.target
    best, other = target_only(draw), Linear(0.5, np.array([1.0, 0, -1]))
    floor, error = (np.mean((y - model.predict(X)) ** 2) for model in (best, other))
    assert draw.losses(best) < 1e-3
    assert floor == pytest.approx(1, rel=0.15)
    assert draw.losses(other) == pytest.approx(error - floor, rel=0.03)


@pytest.mark.parametrize(("kind", "moved"), list(zip(SHIFT_KINDS, [4, 2, 0], strict=True)))
def test_shift_is_the_excess_risk_of_the_source(kind, moved):
    scenario = Simulation("s", 50_000, 50_000, 4, shift=3, shift_kind=kind)
    draw = scenario.draw(np.random.default_rng(1))
    assert draw.losses(source_only(draw)) == pytest.approx(3, rel=0.03)
    assert np.sum(abs(source_only(draw).coef_ - target_only(draw).coef_) > 0.04) == moved


def test_covariance_ratio_and_blind_directions():
    scenario = Simulation("s", 20_000, 20_000, 4, covariance_ratio=9)
    draw = scenario.draw(np.random.default_rng(0))
    source, target = np.cov(draw.sources["source 1"].X.T), np.cov(draw.target.X.T)
    ratios = np.sort(np.linalg.eigvals(np.linalg.solve(source, target)))
    np.testing.assert_allclose(ratios, [1, 1, 9, 9], rtol=0.08)
    blind = replace(scenario, blind=1).draw(np.random.default_rng(0))
    assert np.linalg.matrix_rank(blind.sources["source 1"].X) == 3


def test_baselines_match_scikit_learn_and_weights_are_relative_within_a_domain():
    weights = np.linspace(100, 900, 50)
    holdout = Holdout("h", {"s": line(0, 50, weights)}, line(1, 30), n_target=10)
    draw = holdout.draw(np.random.default_rng(0))
    rows, domain = draw.stacked()
    worth = Moments.from_arrays(*draw.sources["s"]).effective_count
    np.testing.assert_allclose(
        rows.sample_weight, [*(weights * worth / weights.sum()), *np.ones(10)]
    )
    for method, kept in [(source_only, domain == 0), (target_only, domain < 0), (pooled, ...)]:
        expected = LinearRegression().fit(*(part[kept] for part in rows[:3]))
        np.testing.assert_allclose(method(draw).predict(rows.X), expected.predict(rows.X))


def test_holdout_never_tests_on_a_row_it_trained_on():
    ids = np.arange(12.0)
    target = Rows(ids[:, None], ids, ids > 0)
    draw = Holdout("h", {}, target, n_target=4).draw(np.random.default_rng(0))
    held_out = np.sqrt(draw.losses(Linear(0.0, np.zeros(1))))
    assert sorted([*draw.target.y, *held_out]) == list(range(1, 12))


def test_a_source_may_be_moments_and_units_do_not_matter():
    source, target = line(0, 200), line(1, 40)
    plain = run([Holdout("h", {"s": source}, target, 15)], METHODS, repeats=3)
    units = np.array([1e-4, 1e5])
    summary = {"s": Moments.from_arrays(source.X * units, source.y)}
    other = run([Holdout("h", summary, Rows(target.X * units, target.y), 15)], METHODS, repeats=3)
    assert [t.risk for t in other.trials] == pytest.approx([t.risk for t in plain.trials])


def test_holdout_standard_error_allows_for_the_finite_pool():
    source = {"s": line(0, 500)}
    cells = [
        run([Holdout("h", source, line(seed, 60), 10)], {"s": source_only}, repeats=10).cells[0]
        for seed in range(1, 41)
    ]
    claimed = np.mean([cell.standard_error for cell in cells])
    assert claimed == pytest.approx(np.std([cell.mean for cell in cells]), rel=0.3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Simulation("s", noise="cauchy"), "noise among"),
        (lambda: Simulation("s", shift=-1), "shifts of at least 0"),
        (lambda: Holdout("h", {}, line(0, 5), 5), "leave at least one"),
        (lambda: Holdout("h", {}, Rows([[1], [np.nan]], [1, 2]), 1), "NaN"),
        (lambda: Holdout("h", {"s": named("ba")}, named("ab"), 1), "same order"),
    ],
)
def test_bad_scenarios_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_draw_has_its_pair_only_for_least_squares_with_one_source():
    rng, one = np.random.default_rng(0), Simulation("one", n_source=30, shift=0.3)
    assert one.draw(rng).pair.pivotal_value() == pytest.approx(0.3)
    assert replace(one, other_shifts=(1,)).draw(rng).pair is None
    assert replace(one, family="poisson").draw(rng).pair is None
