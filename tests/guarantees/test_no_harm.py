"""Ordinary data on which a default fit must be neither wild nor too sure."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import transfer_cvx as tc


def draws(count):
    return map(np.random.default_rng, range(count))


def domains(source, target):
    return np.repeat([1, -1], [source, target])


def covered(limits, truth):
    return (limits[..., 0] <= truth) & (truth <= limits[..., 1])


def test_a_level_that_is_far_off_costs_the_slopes_nothing_more():
    errors = np.zeros(2)
    for rng in draws(20):
        X, domain = rng.normal(size=(810, 6)), domains(800, 10)
        y = X.sum(axis=1) + rng.normal(size=810)
        for at, level in enumerate([8, 1e5]):
            model = tc.TransferRegressor().fit(X, y + level * (domain < 0), domain)
            errors[at] += np.square(model.coef_ - 1).sum()
    assert errors[1] < 1.3 * errors[0]


@pytest.mark.parametrize("d", [5, 30, 31])
def test_a_lone_target_with_hardly_a_spare_row_is_shrunk(d):
    errors = []
    for rng in draws(10):
        X = rng.normal(size=(d + 502, d))
        y = X @ rng.normal(size=d) / d**0.5 + rng.normal(size=len(X))
        model = tc.TransferRegressor().fit(X[500:], y[500:])
        errors.append(np.mean((model.predict(X) - y)[:500] ** 2) / y.var())
    assert np.mean(errors) < 1.3


@pytest.mark.parametrize(
    "kind", [tc.TransferRegressor, tc.TransferLogisticRegression, tc.TransferPoissonRegressor]
)
def test_a_price_beside_its_rounded_tax_is_fitted_and_summarised(kind):
    for rng in draws(8):
        price, other = rng.lognormal(9, 1, 440).round(2), rng.normal(size=440)
        X = np.c_[price, (0.19 * price).round(2), other]
        y = rng.binomial(1, expit(np.minimum(price / 1e4, 3) + other - 1))
        model = kind().fit(X, y, domains(400, 40))
        assert "Guarantee: with" in model.summary(detail=True)
        assert model.coef_[2] > 0


@pytest.mark.parametrize("counts", [False, True])
def test_intervals_allow_for_noise_that_grows_with_a_feature(counts):
    held = []
    for rng in draws(60):
        X = rng.normal(size=(1500, 2))
        if counts:
            y = rng.poisson(np.exp(3 + X[:, 0]) * rng.gamma(2, 0.5, 1500))
        else:
            y = X[:, 0] + np.exp(0.6 * X[:, 0]) * rng.normal(size=1500)
        model = (tc.TransferPoissonRegressor if counts else tc.TransferRegressor)().fit(X, y)
        held.append(covered(model.coef_interval()[0], 1))
    assert np.mean(held) > 0.86


def test_a_small_site_of_a_few_patients_is_discounted_for_its_own_groups():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(25), [40] + [50] * 24)
    patient = np.where(site == 0, np.arange(len(site)) // 10, np.arange(len(site)) + 10)
    X, own = rng.normal(size=(2000, 1))[patient], rng.normal(size=2000)[patient]
    y = X[:, 0] + own + rng.normal(size=len(site)) / 3
    model = tc.GroupTransferRegressor().fit(X, y, site, sample_group=patient)
    assert model.certificate(0).effective_rows < 15
    assert model.certificate(1).effective_rows == 50


def test_one_noisy_site_among_many_gets_wide_intervals():
    rng, site = np.random.default_rng(0), np.arange(6000) % 200
    X = rng.normal(size=(6000, 2))
    y = X.sum(axis=1) + np.where(site == 0, 5, 1) * rng.normal(size=6000)
    noisy, usual = np.ptp(
        tc.GroupTransferRegressor().fit(X, y, site).predict_interval(X[:2], [0, 1]), 1
    )
    assert noisy > 3.5 * usual


@pytest.mark.parametrize("timed", [False, True])
def test_a_quiet_window_does_not_carry_its_own_trend_to_later_rows(timed):
    ratios = []
    for rng in draws(15):
        slow = lfilter([1], [1, -1.96, 0.961], rng.normal(size=(4500, 4)), axis=0)[500:]
        slow /= slow.std(axis=0)
        X, y = slow[:, :3], slow[:, :3].sum(axis=1) + slow[:, 3] / 2
        times = {"sample_time": np.arange(3020)} if timed else {}
        model = tc.TransferRegressor().fit(X[:3020], y[:3020], domains(3000, 20), **times)
        offset = (y - X.sum(axis=1))[3000:3020].mean()
        errors = np.array([model.predict(X), X.sum(axis=1) + offset]) - y
        ratios.append(np.square(errors[:, 3020:]).mean(axis=1))
    assert np.divide(*np.sum(ratios, axis=0)) < 2
