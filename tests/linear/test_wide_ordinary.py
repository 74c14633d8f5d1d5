"""The wide rule on bad sources, spectra, repeats and bounds."""

import numpy as np
import pytest
from scipy import sparse

from transfer_cvx import SumTo, TransferRegressor
from transfer_cvx.linear.wide import average, dense


def table(seed, d, n, n_source=150):
    rng = np.random.default_rng(seed)
    X, truth = rng.normal(size=(n_source + n, d)), 1.0 * (np.arange(d) < 5)
    return X, X @ truth + rng.normal(size=len(X)), np.repeat([1, -1], [n_source, n]), truth


def risk(model, truth):
    return model.intercept_**2 + np.sum((model.coef_ - truth) ** 2)


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("d", [45, 200], ids=["blend", "wide"])
@pytest.mark.parametrize("n", [3, 5])
@pytest.mark.parametrize(("scale", "typo"), [(100, 0), (0.01, 0), (1, 1e6)])
def test_a_source_in_other_units_or_with_a_typo_does_no_harm(d, n, scale, typo):
    risks, held = [], []
    for seed in range(5):
        X, y, domain, truth = table(seed, d, n)
        y[:150] *= scale
        y[0] += typo
        model = TransferRegressor().fit(X, y, domain)
        risks.append([risk(model, truth), y[150:].mean() ** 2 + 5])
        held.append(covered(model, *table(99, d, 200)[:2]))
    assert np.divide(*np.median(risks, axis=0)) < 1.4
    assert np.mean(held) > (0.85 if n > 3 else 0.75)


def spectra(rng, n, shapes, drift=0.0):
    """Mixtures of broad peaks under a large baseline; y is the amount of the first."""
    amounts = rng.normal(size=(n, len(shapes)))
    X = amounts @ shapes + 20 * rng.normal(size=(n, 1)) + 1e-3 * rng.normal(size=(n, 220))
    return X, amounts[:, 0] + drift * amounts[:, 1] + 0.2 * rng.normal(size=n)


def on_spectra(seed, drift):
    rng = np.random.default_rng(seed)
    shapes = np.exp(-(((np.arange(220) - rng.uniform(0, 220, (12, 1))) / 30) ** 2))
    source, target, new = (
        spectra(rng, n, shapes, by) for n, by in [(120, 0), (15, drift), (300, drift)]
    )
    X, y = np.r_[source[0], target[0]], np.r_[source[1], target[1]]
    return TransferRegressor().fit(X, y, np.repeat([1, -1], [120, 15])), *new


def test_intervals_on_spectra_are_as_wide_as_the_errors():
    for seed in range(3):
        model, X, y = on_spectra(seed, 0.0)
        needed = 3.92 * np.sqrt(np.mean((model.predict(X) - y) ** 2))
        assert 0.6 < np.median(np.diff(model.predict_interval(X))) / needed < 1.7


def test_the_average_over_dense_departures_gains_on_spectra(monkeypatch):
    def error():
        return np.mean(
            [np.mean((m.predict(X) - y) ** 2) for m, X, y in (on_spectra(s, 0.4) for s in range(6))]
        )

    with_them = error()
    monkeypatch.setattr(average, "departures", lambda stack, *_: dense.departures(stack, [], []))
    assert with_them < 0.95 * error()


def scans(rng, samples, repeats, loadings, truth):
    clean = rng.normal(size=(samples, 15)) @ loadings + 0.3 * rng.normal(size=(samples, 200))
    X = clean.repeat(repeats, axis=0) + 0.15 * rng.normal(size=(samples * repeats, 200))
    return X, (clean @ truth + rng.normal(size=samples)).repeat(repeats)


@pytest.mark.parametrize("kind", ["found", "found in sparse rows", "named"])
def test_repeated_scans_of_one_sample_do_not_pass_for_no_noise(kind):
    rng = np.random.default_rng(0)
    world = rng.normal(size=(15, 200)) / 4, rng.normal(size=200) / 10
    (X, y), group = scans(rng, 80, 4, *world), None
    if kind == "named":
        y, group = y + 0.1 * rng.normal(size=len(y)), np.arange(320) // 4
    X = sparse.csr_array(X) if "sparse" in kind else X
    model = TransferRegressor().fit(X, y, np.repeat([1, -1], [240, 80]), sample_group=group)
    assert covered(model, *scans(rng, 400, 1, *world)) > 0.88


@pytest.mark.parametrize("d", [45, 100, 200])
def test_bounds_that_the_truth_meets_cost_nothing(d):
    X, y, domain, truth = table(0, d, 30)
    free, none, signs = (
        TransferRegressor(bounds=bounds).fit(X, y, domain)
        for bounds in (None, (None, None), (0, None))
    )
    np.testing.assert_allclose(none.coef_, free.coef_, atol=1e-6)
    assert signs.coef_.min() >= 0
    assert risk(signs, truth) < 1.2 * risk(free, truth)


def test_constraints_hold_on_wide_data_or_are_refused():
    X, y, domain, _ = table(0, 200, 30)
    model = TransferRegressor(bounds=(0, None), constraints=SumTo(4)).fit(X, y, domain)
    assert model.coef_.sum() == pytest.approx(4, abs=1e-5)
    with pytest.raises(ValueError, match="constraints"):
        TransferRegressor(bounds=(0, None), constraints=SumTo(-1)).fit(X, y, domain)


def test_a_slope_that_the_target_never_shows_has_an_unbounded_interval():
    X, y, domain, _ = table(0, 200, 30)
    X[150:, 0] = 0
    limits = TransferRegressor().fit(X, y, domain).coef_interval()
    assert np.isinf(limits[0]).all()
    assert np.isfinite(limits[1:]).all()
