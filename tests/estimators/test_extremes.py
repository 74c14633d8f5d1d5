"""Outcomes that are constant, absent or far apart, on the wide route and with many groups."""

import numpy as np
import pytest
from scipy.special import expit

from transfer_cvx import (
    GroupTransferLogisticRegression,
    GroupTransferPoissonRegressor,
    TransferLogisticRegression,
    TransferPoissonRegressor,
    TransferRegressor,
)


def test_a_wide_source_with_a_constant_y_does_no_harm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(680, 200))
    y = X[:, 0] + rng.normal(size=680)
    y[:150] = 5
    model = TransferRegressor().fit(X[:180], y[:180], np.repeat([1, -1], [150, 30]))
    assert np.mean((model.predict(X[180:]) - y[180:]) ** 2) < 1.2 * y[180:].var()


def test_a_wide_source_without_events_does_not_make_events_likely():
    X = np.random.default_rng(0).normal(size=(452, 200))
    model = TransferLogisticRegression().fit(X[:152], np.arange(152) == 151, [1] * 150 + [-1] * 2)
    assert model.predict_proba(X[152:])[:, 1].max() < 0.6


def test_one_wide_row_leaves_the_probability_open():
    X = np.random.default_rng(0).normal(size=(2, 200))
    ((low, high),) = TransferLogisticRegression().fit(X[:1], [1]).predict_interval(X[1:])
    assert low < 0.1
    assert high > 0.9


@pytest.mark.parametrize("groups", [9, 30])
def test_a_quiet_group_keeps_its_level_among_busy_ones(groups):
    rng = np.random.default_rng(0)
    group, X = np.arange(30 * groups) % groups, rng.normal(size=(30 * groups, 2))
    y = rng.poisson(np.exp(9 * (group > 0) + X[:, 0] / 2))
    predicted = GroupTransferPoissonRegressor().fit(X, y, group).predict(X, group)
    assert predicted[group == 0].mean() == pytest.approx(y[group == 0].mean(), rel=0.1)


def test_groups_without_any_event_say_nothing_of_the_slopes():
    X, group = np.random.default_rng(0).normal(size=(270, 3)), np.arange(270) // 30
    model = GroupTransferPoissonRegressor().fit(X, np.zeros(270), group)
    assert model.predict(X, group).sum() == pytest.approx(0.5, rel=0.1)
    assert (abs(model.common_coef_interval()) > 1).all()


def test_wide_groups_do_not_depend_on_the_origin_of_the_features():
    rng = np.random.default_rng(3)
    X, group = rng.normal(size=(300, 400)), np.arange(300) % 12
    y = rng.random(300) < expit(X[:, :3].sum(axis=1) / 2)
    near, far = (
        GroupTransferLogisticRegression().fit(Z, y, group).decision_function(Z, group)
        for Z in (X, X + 1000)
    )
    assert far == pytest.approx(near, abs=1e-3)


@pytest.mark.parametrize(("unit", "dtype"), [(1, "f4"), (1e5, "f8")])
def test_rates_give_the_fit_of_their_counts_in_any_unit_and_precision(unit, dtype):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(1000, 3)), rng.uniform(0.1, 3, 1000)
    counts, domain = rng.poisson(years * np.exp(X[:, 0] / 2 - 1)), np.repeat([1, -1], [900, 100])
    expected = TransferPoissonRegressor().fit(X, counts, domain, exposure=years)
    rates, weight = (unit * counts / years).astype(dtype), years.astype(dtype)
    model = TransferPoissonRegressor().fit(X, rates, domain, sample_weight=weight)
    assert model.coef_ == pytest.approx(expected.coef_, abs=2e-3)
    assert model.dispersion_ == pytest.approx(expected.dispersion_, rel=0.01)
