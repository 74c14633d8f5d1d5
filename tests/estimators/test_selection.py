import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression

from tests.finite_support import assert_rare, random_pair
from transfer_cvx import select_from_losses, select_from_models

CALIBRATIONS = ["auto", "adaptive", "root-n", "localized"]


def tables(seed, kind, candidates=12):
    rng = np.random.default_rng(seed)

    def table(rows):
        level = rng.uniform(0.15, 0.5, candidates)
        if kind == "squared":
            return (level * rng.normal(size=(rows, candidates))) ** 2
        return rng.binomial(1 if kind == "zero-one" else 10, level, (rows, candidates)) * 1.0

    return table(int(rng.choice([60, 600]))), table(int(rng.choice([8, 30, 200])))


def sets(selection, names):
    return [set(names[kept].tolist()) for kept in (selection.source_set, selection.target_set)]


@pytest.mark.parametrize("method", ["auto", "weak", "strong"])
@pytest.mark.parametrize(
    ("kind", "calibration"),
    [("squared", "auto"), *((kind, c) for kind in ("zero-one", "graded") for c in CALIBRATIONS)],
)
def test_order_and_units_change_nothing(kind, calibration, method):
    for seed in range(12):
        (source, target), rng = tables(seed, kind), np.random.default_rng(seed)
        order, unit = rng.permutation(12), 10.0 ** rng.uniform(-150, 150)
        limits = (10, 10 * unit) if kind == "graded" else (None, None)
        moved = (np.asfortranarray(unit * rng.permutation(t)[:, order]) for t in (source, target))
        plain = select_from_losses(
            source, target, method, calibration=calibration, max_loss=limits[0]
        )
        other = select_from_losses(*moved, method, calibration=calibration, max_loss=limits[1])
        assert order[other.index] == plain.index
        assert sets(other, order) == sets(plain, np.arange(12))
        assert other.certificate.margin == pytest.approx(plain.certificate.margin)
        if kind != "squared":
            assert other.certificate.risk_bound / unit == pytest.approx(
                plain.certificate.risk_bound
            )


@pytest.mark.parametrize(
    "convert", [np.bool_, np.uint8, np.float32, np.ndarray.tolist, pd.DataFrame, pl.DataFrame]
)
def test_any_container_gives_the_same_certificate_and_is_left_alone(convert):
    source, target = tables(3, "zero-one")
    source.flags.writeable = target.flags.writeable = False
    expected = select_from_losses(source, target).certificate
    assert select_from_losses(convert(source), convert(target)).certificate == expected
    assert json.loads(json.dumps(expected.to_dict()))["candidates"] == 12


def test_a_table_larger_than_one_tile_gives_the_same_in_either_layout():
    source, target = tables(0, "squared", candidates=3000)
    by_rows = select_from_losses(source, target)
    by_columns = select_from_losses(np.asfortranarray(source), np.asfortranarray(target))
    assert by_rows.index == by_columns.index
    assert by_rows.source_set.tolist() == by_columns.source_set.tolist()


@pytest.mark.parametrize("graded", [False, True])
def test_the_certified_bound_holds_and_says_something(graded):
    rng, failures, bounds = np.random.default_rng(0), [], []
    for _ in range(200):
        pair = random_pair(rng, graded)
        losses = pair.source.sample_losses(1000, rng), pair.target.sample_losses(300, rng)
        selection = select_from_losses(*losses, max_loss=1 if graded else None)
        bounds.append(selection.certificate.risk_bound)
        failures.append(pair.target.excess_risks[selection.index] > bounds[-1])
    assert_rare(failures, 0.05)
    assert np.median(bounds) < 0.12


def test_squared_loss_sets_keep_their_level_but_claim_no_finite_sample_bound():
    rng = np.random.default_rng(0)
    selections = [select_from_losses(None, rng.normal(size=(100, 8)) ** 2) for _ in range(300)]
    assert_rare([0 not in selection.target_set for selection in selections], 0.05)
    assert selections[0].certificate.risk_bound is None
    assert "none at a finite sample size" in str(selections[0])


@pytest.mark.parametrize("blunder", [1e3, 1e300])
def test_a_few_huge_target_losses_rule_out_the_sources_favourite(blunder):
    rng = np.random.default_rng(0)
    source, target = rng.chisquare(1, (5000, 2)) * [1, 2], rng.chisquare(1, (50, 2)) * [1, 2]
    assert select_from_losses(source, target).index == 0
    target[:2, 0] = blunder
    assert select_from_losses(source, target).index == 1


@pytest.mark.parametrize("calibration", CALIBRATIONS)
@pytest.mark.parametrize("method", ["auto", "weak", "strong"])
def test_one_domain_one_row_or_one_candidate(method, calibration):
    losses = np.array([[1, 0, 1], [1, 0, 0], [0, 0, 1]])
    for source, target, index in [
        (losses, None, 1),
        (None, losses, 1),
        (losses, losses[:0], 1),
        (losses[:1], losses[:1], 1),
        (losses[:, :1], losses[:, :1], 0),
        (0 * losses, 0 * losses, 0),
    ]:
        assert select_from_losses(source, target, method, calibration=calibration).index == index


def test_the_two_algorithms_differ_when_the_sets_are_apart():
    rng = np.random.default_rng(0)
    source = rng.random((5000, 3)) < [0.05, 0.2, 0.4]
    target = np.arange(400)[:, None] < [300, 41, 40]
    target[:, 1] = target[::-1, 1]
    strong, weak = (select_from_losses(source, target, method) for method in ("strong", "weak"))
    assert (strong.index, strong.intersects, strong.inner_target_set.tolist()) == (1, False, [1, 2])
    assert (weak.index, weak.inner_target_set) == (2, None)
    assert "apart" in str(strong)


GOOD = np.array([[0.1, 0.2], [0.3, 0.4]])


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ([[0, np.nan]], {}, "source_losses contains NaN in row 0, candidate 1"),
        ([[np.inf, 0]], {}, "infinity in row 0, candidate 0"),
        (-GOOD, {}, "negate"),
        ([["a", "b"]], {}, "real numbers"),
        (GOOD[0], {}, "rows, candidates"),
        (np.ones((2, 3)), {}, "same candidates"),
        (GOOD, {"method": "best"}, "method='best'"),
        (GOOD, {"calibration": "gaussian"}, "calibration='gaussian'"),
        (GOOD, {"calibration": "root-n"}, "pass max_loss"),
        (GOOD, {"tau": 5}, "tau=5"),
        (GOOD, {"max_loss": 0.3}, "largest here is 0.4"),
    ],
)
def test_bad_input_is_named(source, options, cause):
    with pytest.raises(ValueError, match=cause):
        select_from_losses(source, GOOD, **options)


def test_frames_with_other_columns_and_no_rows_at_all_are_refused():
    frame = pd.DataFrame(GOOD, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        select_from_losses(frame, frame[["b", "a"]])
    with pytest.raises(ValueError, match="at least one"):
        select_from_losses(None, None)


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400)
    models = [model.fit(X[:100], y[:100]) for model in (DummyRegressor(), LinearRegression())]
    return models, X[100:], y[100:], np.repeat(["Rome", "Bern", "Oslo"], [135, 135, 30])


@pytest.mark.parametrize(
    ("loss", "power"), [("auto", 2), ("absolute", 1), (lambda y, p: (y - p) ** 4, 4)]
)
def test_models_are_judged_by_their_losses(regression, loss, power):
    models, X, y, city = regression
    losses = np.column_stack([abs(model.predict(X) - y) ** power for model in models])
    got = select_from_models(models, X, y, city, target="Oslo", loss=loss, method="weak")
    assert got.certificate == select_from_losses(losses[:270], losses[270:], "weak").certificate


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"models": []}, "list of fitted models"),
        ({"models": [LinearRegression()]}, "not fitted"),
        ({"models": [np.sum]}, 'loss="auto"'),
        ({"models": [DummyClassifier().fit([[0]], ["yes"])]}, "none of which is in y"),
        ({"loss": "hinge"}, "loss='hinge'"),
        ({"loss": lambda y, p: np.mean(y - p)}, "one loss per row"),
        ({"y": np.zeros(5)}, "same rows"),
        ({"y": np.full(300, np.nan)}, "y contains NaN"),
        ({"target": "Olso"}, "No target rows"),
    ],
)
def test_bad_models_are_named(regression, change, cause):
    given = dict(zip(["models", "X", "y", "sample_domain"], regression, strict=True), target="Oslo")
    with pytest.raises(ValueError, match=cause):
        select_from_models(**given | change)
