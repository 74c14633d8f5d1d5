"""Wide rows in time order."""

import numpy as np
import pytest
from scipy.signal import lfilter

from transfer_cvx import TransferRegressor

DOMAIN = np.repeat([1, -1], [200, 50])
TRUTH = np.append(np.full(4, 0.8), np.zeros(206))


def draw(seed, features=0.85, errors=0.85):
    rng = np.random.default_rng(seed)

    def series(phi, *shape):
        return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=shape), axis=0)[50:]

    X = series(features, 300, len(TRUTH))
    return X, X @ TRUTH + series(errors, 300)


def on_later_rows(order):
    """The mean squared error, and the share of the rows that 95% intervals cover."""
    rng, found = np.random.default_rng(0), []
    X = rng.normal(size=(1000, len(TRUTH)))
    y = X @ TRUTH + rng.normal(size=1000)
    for seed in range(6):
        model = TransferRegressor().fit(*(part[order] for part in (*draw(seed), DOMAIN)))
        lower, upper = model.predict_interval(X, 0.95).T
        found.append((np.mean((model.predict(X) - y) ** 2), np.mean((lower < y) & (y < upper))))
    return np.mean(found, axis=0)


def test_whitening_keeps_neighbours_from_hiding_the_noise():
    error, covered = on_later_rows(slice(None))
    assert covered > 0.9
    shuffled_error, shuffled_covered = on_later_rows(np.random.default_rng(0).permutation(250))
    assert error < 0.9 * shuffled_error
    assert covered > shuffled_covered + 0.04


def test_a_series_is_reported_as_fewer_rows_and_its_level_as_less_sure():
    (X, y), rows = draw(0), np.random.default_rng(0).permutation(250)
    ordered = TransferRegressor().fit(X, y, DOMAIN)
    shuffled = TransferRegressor().fit(X[rows], y[rows], DOMAIN[rows])
    assert ordered.certificate_.discounted_for == "order"
    assert ordered.certificate_.effective_rows < 25 < shuffled.certificate_.effective_rows
    wider, plain = (m.result_.posterior.low_rank.variances()[0] for m in (ordered, shuffled))
    assert wider > 1.5 * plain


def test_independent_errors_lose_nothing_to_slow_features():
    X, y = draw(1, errors=0.0)
    rows = np.random.default_rng(0).permutation(len(y))
    shuffled = TransferRegressor().fit(X[rows], y[rows], DOMAIN[rows])
    assert TransferRegressor().fit(X, y, DOMAIN).coef_ == pytest.approx(shuffled.coef_, abs=1e-6)


def test_times_stand_for_the_order_in_any_units():
    X, y = draw(2)
    rng = np.random.default_rng(0)
    rows, units = rng.permutation(len(y)), 10.0 ** rng.integers(-3, 4, len(TRUTH))
    timed = TransferRegressor().fit(X[rows] * units, y[rows], DOMAIN[rows], sample_time=rows)
    ordered = TransferRegressor().fit(X, y, DOMAIN)
    assert timed.coef_ * units == pytest.approx(ordered.coef_, abs=1e-6)


def test_times_order_the_rows_when_only_the_first_and_last_are_in_place():
    X, y = draw(2)
    rng = np.random.default_rng(0)
    rows = np.r_[0, 1 + rng.permutation(198), 199, 200, 201 + rng.permutation(48), 249]
    timed = TransferRegressor().fit(X[rows], y[rows], DOMAIN, sample_time=rows)
    assert timed.coef_ == pytest.approx(TransferRegressor().fit(X, y, DOMAIN).coef_, abs=1e-6)
