"""The estimator as a scikit-learn citizen, and its answers to bad input."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.outcomes import NOT_REPEATS
from tests.samples import point, sample
from transfer_cvx import Moments, Rows, TargetKFold, TransferRegressor

DATA = sample(1, shifts=(0.3,))
X, Y, DOMAIN = DATA.data
NAMES = list("abcdef")


@parametrize_with_checks(
    [TransferRegressor(), TransferRegressor("strong")],
    expected_failed_checks=lambda model: NOT_REPEATS if model.method == "auto" else {},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames_keep_their_names(library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    cities = library.Series(np.where(DOMAIN < 0, "Oslo", "Rome"))
    model = TransferRegressor(target="Oslo").fit(frame, library.Series(Y), cities)
    assert model.feature_names_in_.tolist() == NAMES
    assert model.certificate_.sources[0].name == "Rome"
    expected = TransferRegressor().fit(X, Y, DOMAIN).predict(X)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(frame), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches_score_on_target_rows(routing):
    expected = [
        TransferRegressor().fit(X[train], Y[train], DOMAIN[train]).score(X[test], Y[test])
        for train, test in TargetKFold(4).split(X, sample_domain=DOMAIN)
    ]
    pipeline = make_pipeline(StandardScaler(), TransferRegressor())
    params = {"sample_domain" if routing else "transferregressor__sample_domain": DOMAIN}
    groups = {} if routing else {"groups": DOMAIN}
    grid = {"transferregressor__method": ["auto", "weak"]}
    with config_context(enable_metadata_routing=routing):
        scores = cross_val_score(pipeline, X, Y, cv=TargetKFold(4), params=params, **groups)
        search = GridSearchCV(pipeline, grid, cv=TargetKFold(4)).fit(X, Y, **params, **groups)
    np.testing.assert_allclose(scores, expected)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(expected))


def test_the_splitter_holds_out_each_target_row_once():
    splits = list(TargetKFold(3, shuffle=True, random_state=0).split(X, groups=DOMAIN))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(40))
    assert all(sorted([*train, *test]) == list(range(440)) for train, test in splits)
    with pytest.raises(ValueError, match="no domain labels"):
        next(TargetKFold().split(X))


@pytest.mark.parametrize("method", ["auto", "weak", "strong"])
def test_moments_and_rows_give_the_same_fit_without_outliers(method):
    expected = point(TransferRegressor(method).fit(X, Y, DOMAIN))
    source = Moments.from_arrays(*DATA.source)
    for given in (source, [source], {"old": source}, Rows(*DATA.source)):
        for target in (Rows(*DATA.target), Moments.from_arrays(*DATA.target)):
            model = TransferRegressor(method).fit_moments(given, target)
            np.testing.assert_allclose(point(model), expected, rtol=1e-9)


def test_named_moments_are_matched_by_name():
    frame = pd.DataFrame(X, columns=NAMES)
    source = Moments.from_arrays(frame[40:][NAMES[::-1]], Y[40:])
    model = TransferRegressor().fit_moments(source, Rows(frame[:40], Y[:40]))
    np.testing.assert_allclose(point(model), point(TransferRegressor().fit(X, Y, DOMAIN)))


def test_many_targets_match_separate_fits():
    targets = {seed: Rows(*sample(seed, n_target=5 + 9 * seed).target) for seed in range(4)}
    template = TransferRegressor(tau=0.1)
    models = template.fit_targets(Rows(*DATA.source), targets)
    assert not hasattr(template, "coef_")
    for seed, target in targets.items():
        alone = TransferRegressor(tau=0.1).fit_moments(Rows(*DATA.source), target)
        np.testing.assert_allclose(point(models[seed]), point(alone), atol=1e-10)
    with pytest.raises(ValueError, match="Target 'shop': X contains NaN"):
        template.fit_targets(Rows(*DATA.source), {"shop": Rows(X * np.nan, Y)})


def test_the_certificate_says_what_happened():
    near, far = (TransferRegressor().fit(*sample(shifts=(s,)).data) for s in (0, 100))
    assert (near.intersects_, far.intersects_) == (True, False)
    assert near.certificate_.lean > 0.7 > 0.2 > far.certificate_.lean
    assert "meets the target's" in str(near.certificate_)
    assert "misses the target's" in " ".join(far.summary(detail=True).split())
    assert json.loads(json.dumps(far.certificate_.to_dict()))["scope"] == "design"
    assert TransferRegressor().fit(*sample(n_target=400).data).certificate_.scope == "design"


def test_sources_are_reported_in_the_order_of_their_labels():
    labels = np.append(DOMAIN[:40], np.repeat([10, 2, 7, 1], 100))
    reports = TransferRegressor().fit(X, Y, labels).certificate_.sources
    assert [report.name for report in reports] == ["1", "2", "7", "10"]


def spoiled(array, value):
    array = np.array(array, dtype=object if value is None else float)
    array.flat[9] = value
    return array


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"X": spoiled(X, np.nan)}, "NaN in row 1, column 3"),
        ({}, {"X": pd.DataFrame(spoiled(X, -np.inf), columns=NAMES)}, "infinity.*column 'd'"),
        ({}, {"X": pd.DataFrame({"city": ["Oslo"] * 440})}, "no feature varies"),
        ({}, {"sample_domain": "city"}, "names no column: X is not a data frame"),
        ({}, {"X": X * 1e200}, "too large"),
        ({}, {"y": spoiled(Y, np.nan)}, "y contains NaN.*skada"),
        ({}, {"y": spoiled(Y, np.inf)}, "y contains infinity"),
        ({}, {"y": Y[1:]}, "X has 440 rows"),
        ({}, {"sample_domain": DOMAIN[1:]}, "one label per row"),
        ({}, {"sample_domain": (DOMAIN < 0) * 1}, r"No target rows.*\[0, 1\]"),
        ({}, {"sample_domain": DOMAIN < 0}, "Pass target="),
        ({}, {"sample_domain": DOMAIN.astype(str)}, "Pass target="),
        ({}, {"sample_domain": spoiled(DOMAIN, np.nan)}, "missing labels"),
        ({}, {"sample_domain": spoiled(DOMAIN, None)}, "missing labels"),
        ({"target": "a"}, {"sample_domain": pd.array(["a"] * 439 + [None])}, "missing labels"),
        ({"target": "Olso"}, {"sample_domain": ["Oslo"] * 440}, r"target='Olso'.*\['Oslo'\]"),
        ({}, {"sample_weight": -np.ones(440)}, "negative"),
        ({}, {"sample_weight": DOMAIN > 0}, "No target rows"),
        ({"method": "best"}, {}, "method='best' is not an option"),
        ({"solver": "mosek"}, {}, "solver='mosek'"),
        ({"calibration": "exact"}, {}, "calibration='exact'"),
        ({"tau": 5}, {}, "tau=5"),
    ],
)
def test_bad_input_is_named(options, changes, message):
    with pytest.raises(ValueError, match=message):
        TransferRegressor(**options).fit(**{"X": X, "y": Y, "sample_domain": DOMAIN} | changes)


def test_bad_moments_and_bad_predictions_are_named():
    with pytest.raises(ValueError, match="at least one"):
        TransferRegressor().fit_moments(None, None)
    with pytest.raises(ValueError, match="give Moments"):
        TransferRegressor().fit_moments(Moments.from_arrays(X, Y), (X, Y))
    with pytest.raises(ValueError, match="same columns"):
        TransferRegressor().fit_moments(Moments.from_arrays(X, Y), Rows(X[:, 1:], Y))
    with pytest.raises(ValueError, match="level=95"):
        TransferRegressor().fit(X, Y).coef_interval(95)


def test_inputs_are_never_changed():
    arrays = [array.copy() for array in (X + 1e6, Y, DOMAIN, np.arange(440.0))]
    for array in arrays:
        array.flags.writeable = False
    assert np.isfinite(TransferRegressor().fit(*arrays).predict_interval(arrays[0])).all()
