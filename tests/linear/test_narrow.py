"""What the default rule promises beyond its theorem."""

import numpy as np
import pytest
from scipy import stats

from tests.samples import point, sample
from transfer_cvx import Moments, TransferRegressor
from transfer_cvx.data.noise import Noise
from transfer_cvx.linear.narrow.update import DOUBT, TEMPER, Observed, Prior, Update
from transfer_cvx.linear.narrow.update import SIZES as SHIFTS

SIZES = {"d": 20, "n_source": 2000, "n_target": 60}


def draws(count=40, **options):
    return [sample(seed, **SIZES | options) for seed in range(count)]


def mean_risk(samples):
    return np.mean([data.risk(TransferRegressor().fit(*data.data)) for data in samples])


def test_the_grid_posterior_matches_one_solve_per_grid_point():
    rng = np.random.default_rng(0)
    design, response = rng.normal(size=(4, 5)), rng.normal(size=4) * 3
    fixed, shape = (root @ root.T for root in rng.normal(size=(2, 5, 5)))
    prior = Prior(
        rng.normal(size=5), fixed / 9, shape, rng.normal(size=(5, 2)),
        np.array([[0, 1, 3], [2, 0, 1]]), rng.normal(size=(len(SHIFTS), 3)),
    )  # fmt: skip
    likelihoods, means, covariances, freedoms = [], [], [], []
    for k, j in np.ndindex(prior.log_weights.shape):
        spread = prior.fixed + SHIFTS[k] * shape
        spread += prior.directions * prior.variances[:, j] @ prior.directions.T
        kernel, misfit = np.eye(4) + design @ spread @ design.T, response - design @ prior.mean
        squares = 7 + misfit @ np.linalg.solve(kernel, misfit)
        likelihoods.append((np.linalg.det(kernel) * squares**12) ** -0.5)
        gain = spread @ design.T @ np.linalg.inv(kernel)
        means.append(prior.mean + gain @ misfit)
        covariances.append((spread - gain @ design @ spread) * squares / 12)
        freedoms.append(np.trace(design @ gain))
    posterior = Update(prior, Observed(design, response, Noise(7.0, 12.0), 1.0))
    belief, weights = posterior.posterior(np.ones(1)), np.exp(prior.log_weights).ravel()
    weights *= np.power(likelihoods, TEMPER)
    assert posterior.log_evidence == pytest.approx(np.log(weights.sum()))
    np.testing.assert_allclose(belief.mean, np.average(means, 0, weights))
    assert posterior.freedom() == pytest.approx(np.average(freedoms, 0, weights))
    errors = covariances + np.array([np.outer(m - belief.mean, m - belief.mean) for m in means])
    wary = np.exp(prior.log_weights + DOUBT).ravel() * likelihoods
    np.testing.assert_allclose(belief.dense, np.average(errors, 0, wary), rtol=1e-5)


@pytest.mark.parametrize(("shift", "most"), [(0, 0.06), (0.5, 0.6), (20, 1.0), (1e8, 1.05)])
def test_risk_against_target_only(shift, most):
    samples = draws(shifts=(shift,))
    assert mean_risk(samples) < most * np.mean([data.target_only_risk() for data in samples])


@pytest.mark.parametrize("n_target", [10, 25, 60])
def test_a_source_in_other_units_does_no_harm(n_target):
    samples = draws(n_target=n_target)
    wild = [data._replace(y=np.where(data.domain > 0, 1e4 * data.y, data.y)) for data in samples]
    assert mean_risk(wild) < 1.05 * np.mean([data.target_only_risk() for data in samples])


def test_a_shift_in_two_coefficients_is_exploited():
    samples = draws()
    moved = [d._replace(y=d.y + (d.domain > 0) * (d.X[:, 3] - d.X[:, 7])) for d in samples]
    assert mean_risk(moved) < 0.5 * mean_risk(draws(shifts=(2,)))


@pytest.mark.parametrize("good", [0, 0.1])
@pytest.mark.parametrize("bad", [3, 20, 1e6])
def test_useless_sources_are_left_out(good, bad):
    mixed = draws(shifts=(good, *[bad] * 5))
    assert mean_risk(mixed) < 1.1 * mean_risk(draws(shifts=(good,)))
    reports = TransferRegressor().fit(*mixed[0].data).certificate_.sources
    assert [report.used for report in reports] == [True] + [False] * 5


def test_fifty_small_good_sources_add_up():
    assert mean_risk(draws(10, n_source=40, shifts=[0] * 50)) < 1.5 * mean_risk(draws(10))


def test_outlying_rows_count_for_less_than_from_moments():
    risks = []
    for seed, data in enumerate(draws(noise=0.0, shifts=(0.5,))):
        data = data._replace(y=data.y + np.random.default_rng(seed).standard_t(2.5, len(data.y)))
        moments = (Moments.from_arrays(*rows) for rows in (data.source, data.target))
        models = TransferRegressor().fit(*data.data), TransferRegressor().fit_moments(*moments)
        risks.append([data.risk(model) for model in models])
        assert models[0].target_set_.contains(point(models[0]))
    with_rows, without = np.mean(risks, axis=0)
    assert with_rows < 0.96 * without


@pytest.mark.parametrize("method", ["auto", "strong"])
@pytest.mark.parametrize("shift", [0, 0.03, 0.1, 0.3, 1, 20])
def test_intervals_cover_whether_or_not_the_source_is_right(method, shift):
    covered, inside = [], []
    for seed, data in enumerate(draws(80, shifts=(shift,))):
        model = TransferRegressor(method).fit(*data.data)
        lower, upper = model.coef_interval(0.95).T
        covered.append((lower <= data.truth) & (data.truth <= upper))
        X, noise = np.split(np.random.default_rng([seed, 1]).normal(size=(200, 21)), [20], axis=1)
        lower, upper = model.predict_interval(X, 0.9).T
        inside.append(abs(X @ data.truth + noise[:, 0] - (lower + upper) / 2) < (upper - lower) / 2)
    assert np.mean(covered) >= 0.92
    assert 0.88 <= np.mean(inside) <= 0.94


def test_intervals_are_classical_alone_and_narrower_with_a_good_source():
    data = sample(**SIZES)
    X, y = data.target
    design = np.c_[np.ones(60), X]
    variance = np.linalg.lstsq(design, y)[1] / 39 * np.linalg.inv(design.T @ design).diagonal()
    classical = 2 * stats.t.ppf(0.975, 39) * np.sqrt(variance[1:])
    np.testing.assert_allclose(
        np.ptp(TransferRegressor("weak").fit(X, y).coef_interval(), 1), classical
    )
    helped = np.ptp(TransferRegressor().fit(*data.data).coef_interval(), 1)
    assert helped.mean() < 0.6 * classical.mean()
    with pytest.raises(ValueError, match="no target rows"):
        TransferRegressor().fit_moments(Moments.from_arrays(X, y), None).coef_interval()
