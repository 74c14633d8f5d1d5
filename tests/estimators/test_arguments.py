import numpy as np
import pandas as pd
import pytest

import transfer_cvx as tc

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
y = (X.a > 0).astype(float)
site = pd.Series([1] * 60 + [-1] * 20)
ones = pd.Series(np.ones(80))
TARGETED = [tc.TransferRegressor, tc.SubsetTransferRegressor, tc.TransferClassifier]
ESTIMATORS = [*TARGETED, tc.GroupTransferRegressor]


def masked(values):
    return np.ma.masked_greater(np.asarray(values), 0.5)


def with_na(values):
    return [*values[:-1], pd.NA]


BAD_ROWS = [
    (X, y[::-1], r"y.loc\[X.index\]"),
    (X, masked(y), "y has masked"),
    (masked(X), y, "X has masked"),
    (X, with_na(y), "missing values"),
    ([X[:60], X[60:]], [y[:60], y[60:]], "list of data frames"),
    (X, np.c_[y, y], "one model for each column"),
]


@pytest.mark.parametrize(("X", "y", "message"), BAD_ROWS)
def test_every_way_in_refuses_rows_that_would_be_misread(X, y, message):
    for call in (
        *(lambda make=make: make().fit(X, y, sample_domain=site) for make in ESTIMATORS),
        lambda: tc.Moments.from_arrays(X, y),
        lambda: tc.TransferRegressor().fit_moments(None, tc.Rows(X, y)),
        lambda: tc.select_from_models([np.sum], X, y, site, loss="squared"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("make", ESTIMATORS)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (site[::-1], "another order"),
        (masked(site), "masked"),
        (with_na(site), "missing labels"),
        (pd.Series(with_na(site), dtype="string"), "missing labels"),
        (pd.Series(with_na(site), dtype="Int64"), "missing labels"),
    ],
)
def test_bad_domain_labels(make, labels, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, y, sample_domain=labels)


@pytest.mark.parametrize("name", ["sample_weight", "sample_group", "sample_time"])
@pytest.mark.parametrize("values", [ones[::-1], masked(ones), with_na(ones)])
def test_bad_weights_groups_and_times(name, values):
    for call in (
        tc.TransferRegressor().fit,
        tc.GroupTransferRegressor().fit,
        tc.Moments.from_arrays,
    ):
        with pytest.raises(ValueError, match=f"{name} has"):
            call(X, y, **{name: values})


def test_an_unrelated_index_and_an_empty_mask_pair_by_position():
    expected = tc.TransferRegressor().fit(X, y).coef_
    for other in (y.set_axis(range(5, 85)), y.set_axis([*"ab"] * 40), np.ma.array(y)):
        assert tc.TransferRegressor().fit(X, other).coef_ == pytest.approx(expected)


def test_order_is_checked_without_a_frame_and_in_folds_and_group_predictions():
    model = tc.GroupTransferRegressor().fit(X, y, sample_domain=site)
    for call in (
        lambda: model.fit(X.to_numpy(), y, sample_domain=site[::-1]),
        lambda: model.predict(X, sample_domain=site[::-1]),
        lambda: list(tc.TargetKFold().split(X, sample_domain=site[::-1])),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()


@pytest.mark.parametrize("make", TARGETED)
def test_a_target_needs_labels(make):
    with pytest.raises(ValueError, match="no sample_domain"):
        make(target="new").fit(X, y)


@pytest.mark.parametrize("make", ESTIMATORS)
@pytest.mark.parametrize("labels", [[0, 1], [2023, 2022]])
def test_a_fitted_model_refuses_what_it_would_misread(make, labels):
    numbered = X.set_axis(labels, axis=1)
    model = make().fit(numbered, y)
    assert model.predict(numbered) == pytest.approx(model.predict(X.to_numpy()))
    with pytest.raises(ValueError, match="matched by position"):
        model.predict(numbered[labels[::-1]])
    with pytest.raises(ValueError, match="masked"):
        model.predict(masked(X))
    with pytest.raises(ValueError, match="another order"):
        model.score(numbered, y[::-1])


def test_moments_rows_and_files_need_numbered_columns_in_ascending_order(tmp_path):
    numbered = X.set_axis([2022, 2023], axis=1)
    swapped, model = numbered[[2023, 2022]], tc.TransferRegressor()
    for call in (
        lambda: tc.Moments.from_arrays(swapped, y),
        lambda: tc.save_model(model.fit(swapped, y), tmp_path / "model.json"),
        lambda: model.fit_moments(tc.Rows(swapped, y), tc.Rows(numbered, y)),
        lambda: model.fit(swapped, y).fit_moments(None, tc.Rows(numbered, y)).predict(swapped),
    ):
        with pytest.raises(ValueError, match="matched by position"):
            call()
