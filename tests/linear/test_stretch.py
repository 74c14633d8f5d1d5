"""A target that is one stretch of a longer series shows only part of a slow feature's range."""

import numpy as np

from transfer_cvx import TransferRegressor
from transfer_cvx.data.errors.order import wandering
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear import noise


def error_beyond_the_stretch():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1560, 3))
        X[1000:1060, 0] = 0.1 * np.sin(np.arange(60) / 6)
        y = X.sum(axis=1) + 0.5 * rng.normal(size=1560)
        y[1000:1060] += 3 * X[1000:1060, 0]  # a local trend, which holds nowhere else
        model = TransferRegressor().fit(X[:1060], y[:1060], np.repeat([1, -1], [1000, 60]))
        errors.append(np.mean((model.predict(X[1060:]) - y[1060:]) ** 2))
    return np.mean(errors)


def test_a_local_trend_in_a_slow_feature_is_not_carried_far(monkeypatch):
    careful = error_beyond_the_stretch()
    monkeypatch.setattr(noise, "wandering", lambda rows: np.zeros(rows.n_features, bool))
    assert careful < 0.8 * error_beyond_the_stretch()


def test_sorting_independent_rows_makes_no_feature_wander():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) + 3 * rng.normal(size=(60, 1))
    y = X.sum(axis=1)
    for order in (np.arange(60), np.argsort(y), np.argsort(X[:, 0])):
        assert not wandering(Sample.of(X[order], y[order])).any()


def test_times_say_which_features_wander_in_any_order_of_rows():
    rng = np.random.default_rng(0)
    time = rng.permutation(60)
    X = np.column_stack([np.sin(time / 6), rng.normal(size=60)])
    assert wandering(Sample.of(X, rng.normal(size=60), sample_time=time)).tolist() == [True, False]


def test_a_constant_feature_does_not_wander_in_any_units():
    rng = np.random.default_rng(0)
    X = np.ones((120, 1)) * 10.0 ** np.arange(-4, 5) / 3
    assert not wandering(Sample.of(X, rng.normal(size=120))).any()


def test_one_spare_row_in_groups_gives_one_answer_in_any_units():
    rng = np.random.default_rng(0)
    X, y, domain = rng.normal(size=(44, 2)), rng.normal(size=44), np.repeat([1, -1], [40, 4])
    slopes = [
        TransferRegressor().fit(X * unit, y, domain, sample_group=np.arange(44) // 2).coef_ * unit
        for unit in np.geomspace(1e-4, 1e4, 20)
    ]
    assert np.ptp(slopes, axis=0).max() < 1e-9
