"""Every group at once, for yes/no outcomes, counts and log y."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.outcomes import NOT_REPEATS
from transfer_cvx import GroupTransferLogisticRegression as Logistic
from transfer_cvx import GroupTransferPoissonRegressor as Poisson
from transfer_cvx import GroupTransferRegressor

both = pytest.mark.parametrize("kind", [Logistic, Poisson])
COMMON = np.array([0.7, -0.4, 0.0])


def panel(kind, seed, sites=40, rows=30, spread=0.25, dispersion=None):
    """X, y, each row's site and true mean, and each site's slopes."""
    rng, site = np.random.default_rng(seed), np.arange(sites * rows) % sites
    X, slopes = rng.normal(size=(len(site), 3)), COMMON + spread * rng.normal(size=(sites, 3))
    eta = rng.normal(0, 0.6, sites)[site] + np.sum(X * slopes[site], axis=1)
    if kind is Logistic:
        return X, rng.binomial(1, expit(eta)), site, expit(eta), slopes
    mean = np.exp(eta)
    mixed = mean if dispersion is None else rng.gamma(mean / (dispersion - 1), dispersion - 1)
    return X, rng.poisson(mixed), site, mean, slopes


def predicted(model, X, site):
    return (
        model.predict_proba(X, site)[:, 1]
        if isinstance(model, Logistic)
        else model.predict(X, site)
    )


def held(limits, truth):
    return np.mean((limits[..., 0] <= truth) & (truth <= limits[..., 1]))


@parametrize_with_checks([Logistic(), Poisson()], expected_failed_checks=lambda _: NOT_REPEATS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
def test_it_beats_common_slopes_with_a_dummy_for_each_site(kind):
    errors = []
    for seed in range(3):
        X, y, site, mean, _ = panel(kind, seed, spread=0.5)
        flagged = np.c_[X, np.eye(40)[site]]
        if kind is Logistic:
            rival = LogisticRegression().fit(flagged, y).predict_proba(flagged)[:, 1]
        else:
            rival = (
                PoissonRegressor(alpha=1 / len(y), solver="newton-cholesky")
                .fit(flagged, y)
                .predict(flagged)
            )
        errors.append(
            [np.mean((m - mean) ** 2) for m in (predicted(kind().fit(X, y, site), X, site), rival)]
        )
    assert np.divide(*np.sum(errors, axis=0)) < 0.9


@both
@pytest.mark.parametrize(("sites", "rows"), [(40, 30), (200, 6)])
def test_intervals_and_bounds_hold(kind, sites, rows):
    found = []
    for seed in range(8):
        X, y, site, mean, slopes = panel(kind, seed, sites, rows)
        model = kind().fit(X, y, site)
        metric = np.asarray if kind is Logistic else np.sqrt
        risks = np.bincount(site, (metric(predicted(model, X, site)) - metric(mean)) ** 2) / rows
        bounds = [one.risk_bound or np.inf for one in model.certificates_.values()]
        found.append(
            [
                held(model.predict_interval(X, site, 0.9), mean),
                held(model.coef_interval(0.9), slopes),
                held(model.common_coef_interval(0.9), COMMON),
                np.mean(risks <= bounds),
            ]
        )
    means, own, common, bounded = np.mean(found, axis=0)
    assert min(means, own) > 0.8
    assert common > 0.7
    assert bounded > 0.95


def test_the_spread_of_levels_is_not_explained_away_by_the_working_weights():
    spreads = [
        Logistic().fit(*panel(Logistic, s, rows=100)[:3]).result_.groups.spread[0] for s in range(3)
    ]
    assert np.mean(spreads) == pytest.approx(0.6, rel=0.3)


def test_the_bound_of_a_large_group_is_not_vacuous():
    X, y, site, *_ = panel(Logistic, 0, sites=10, rows=500)
    assert max(one.risk_bound for one in Logistic().fit(X, y, site).certificates_.values()) < 0.02


def test_overdispersion_is_learnt_and_widens_the_intervals():
    found = []
    for seed in range(4):
        X, y, site, mean, _ = panel(Poisson, seed, dispersion=5)
        model = Poisson().fit(X, y, site)
        found.append([model.dispersion_.mean(), held(model.predict_interval(X, site, 0.9), mean)])
    dispersion, covered = np.mean(found, axis=0)
    assert 2.5 < dispersion < 6  # small counts in small groups understate it
    assert covered > 0.8


@both
def test_a_site_with_no_events_and_a_new_site_are_predicted(kind):
    X, y, site, *_ = panel(kind, 0)
    model = kind().fit(X, np.where(site == 0, 0, y), site)
    empty, usual, new = predicted(model, np.zeros((3, 3)), [0, 1, 99])
    assert 0 < empty < 0.6 * min(usual, new)
    assert np.ptp(model.predict_interval(np.zeros((2, 3)), [1, 99]), axis=1).argmax() == 1


def test_the_summary_gives_the_common_odds_ratios_and_how_much_sites_differ():
    X, y, site, *_ = panel(Logistic, 0, sites=60, rows=100)
    table = pd.DataFrame(X, columns=["age", "dose", "mass"]).assign(ward=site)
    model = Logistic().fit(table, np.where(y, "yes", "no"), "ward")
    row = next(line for line in model.summary().splitlines() if line.startswith("age"))
    ratio, lower, upper, least, most = map(float, row.split()[1:])
    assert least < lower < ratio == pytest.approx(np.exp(0.7), rel=0.1)
    assert ratio < upper < most
    assert np.log(most / least) / 3.92 == pytest.approx(0.25, rel=0.4)
    assert "of groups have odds" in model.summary()
    assert set(model.predict(table)) == {"no", "yes"}


def test_a_named_exposure_is_read_again_by_predict():
    X, _, site, mean, _ = panel(Poisson, 0)
    years = np.random.default_rng(0).uniform(1, 20, len(site))
    table = pd.DataFrame(X, columns=list("abc")).assign(depot=site, years=years)
    y = np.random.default_rng(1).poisson(years * mean)
    model = Poisson().fit(table, y, "depot", exposure="years")
    assert model.predict(table).sum() == pytest.approx(y.sum(), rel=0.02)
    assert model.predict(table) == pytest.approx(years * model.predict(table, exposure=1))


@pytest.mark.parametrize("sites", [1, 4, 30])
def test_a_model_of_log_y_predicts_means_with_intervals_in_ys_units(sites):
    rng, site = np.random.default_rng(0), np.arange(6000) % sites
    x = rng.normal(size=(6000, 1))
    mean = np.exp(rng.normal(5, 1, sites)[site] + x[:, 0] / 3)
    y = mean * rng.gamma(3, 1 / 3, 6000)
    model = GroupTransferRegressor(log_y=True).fit(x[:3000], y[:3000], site[:3000])
    assert np.mean(model.predict(x, site) / mean) == pytest.approx(1, abs=0.03)
    assert 0.87 < held(model.predict_interval(x[3000:], site[3000:], 0.9), y[3000:]) < 0.94
    actual = np.sqrt(np.mean((model.predict(x, site) - y)[3000:] ** 2))
    assert model.expected_error_ == pytest.approx(actual, rel=0.25)


def test_common_slopes_do_not_collapse_when_a_few_groups_differ_in_scale():
    rng, site = np.random.default_rng(0), np.arange(90) % 3
    X = rng.normal(size=(90, 4))
    y = 4.0**site * (X[:, 0] + rng.normal(size=90))
    model = GroupTransferRegressor().fit(X, y, site)
    assert model.common_coef_interval()[0, 1] > np.median(model.coef_[:, 0])


def test_a_wide_group_unlike_the_rest_gets_a_fit_of_its_own():
    rng, site = np.random.default_rng(0), np.arange(720) % 12
    X, slopes = rng.normal(size=(720, 200)), np.tile(np.arange(200) < 4, (12, 1)) * 1.0
    slopes[0] = np.roll(slopes[0], 10)
    model = GroupTransferRegressor().fit(
        X, np.sum(X * slopes[site], axis=1) + rng.normal(size=720), site
    )
    risks = np.square(model.coef_ - slopes).sum(axis=1)
    assert risks[0] < 1
    assert risks[1:].max() < 0.3
