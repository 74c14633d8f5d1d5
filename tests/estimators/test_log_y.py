from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from transfer_cvx import Coefficients, Moments, Rows, TransferRegressor, load_model, save_model

SLOPES = np.array([0.5, -0.3, 0.2])


def prices(rng, n, spread=0.5, skewed=False):
    """Features, y, and the mean of y."""
    X = rng.normal(size=(n, 3))
    errors = spread * (rng.exponential(size=n) - 1 if skewed else rng.normal(size=n))
    factor = np.exp(-spread) / (1 - spread) if skewed else np.exp(spread**2 / 2)
    return X, np.exp(10 + X @ SLOPES + errors), np.exp(10 + X @ SLOPES) * factor


def fitted(rng, rows=40, **errors):
    X, y, _ = prices(rng, 2000 + rows, **errors)
    domain = np.repeat([1, -1], [2000, rows])
    return TransferRegressor(log_y=True).fit(X, y, sample_domain=domain)


def test_intervals_and_the_expected_error_are_in_the_units_of_y():
    rng = np.random.default_rng(0)
    model, (X, y, _) = fitted(rng, 400), prices(rng, 50_000)
    lower, upper = model.predict_interval(X, 0.9).T
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.03)
    actual = np.sqrt(np.mean((y - model.predict(X)) ** 2))
    assert model.expected_error_ == pytest.approx(actual, rel=0.15)
    assert 1 <= model.result_.account.error_alone / model.expected_error_ < 1.1


def test_the_source_lends_the_skew_of_its_errors():
    rng = np.random.default_rng(1)
    X, y, _ = prices(rng, 8000, skewed=True)
    moments = Moments.from_arrays(X, y, log_y=True)
    targets = {k: Rows(*prices(rng, 20, skewed=True)[:2]) for k in range(20)}

    def level(source):
        models = TransferRegressor(log_y=True).fit_targets(source, targets)
        return np.mean([model.predict(X[:50]) for model in models.values()])

    assert level(moments) == pytest.approx(level(Rows(X, y)), rel=1e-3)
    assert 1.02 < level(moments) / level(replace(moments, shape=())) < 1.1


def test_means_allow_for_shrunken_slopes():
    rng, ratios = np.random.default_rng(7), []
    for _ in range(100):
        X, slopes = rng.normal(size=(500, 10)), rng.normal(size=10) / 4
        y = np.exp(X @ slopes + rng.normal(size=500) / 2)
        other = Rows(X[20:], np.exp(rng.normal(size=480) / 2))
        model = TransferRegressor(log_y=True).fit_moments(other, Rows(X[:20], y[:20]))
        ratios.append(model.predict(X[20:]).mean() / y[20:].mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.11)


def test_means_allow_for_the_variance_of_least_squares():
    rng = np.random.default_rng(2)
    X, _, mean = prices(rng, 500, 0.8)
    fits = (
        TransferRegressor("weak", log_y=True).fit(*prices(rng, 16, 0.8)[:2]) for _ in range(400)
    )
    assert np.mean([m.predict(X) / mean for m in fits]) == pytest.approx(1, abs=0.06)


def test_a_saved_model_answers_alike(tmp_path):
    rng = np.random.default_rng(3)
    model, X = fitted(rng), rng.normal(size=(5, 3))
    save_model(model, tmp_path / "m.json")
    again = load_model(tmp_path / "m.json")
    assert again.log_y
    assert again.predict(X) == pytest.approx(model.predict(X))
    assert again.predict_interval(X) == pytest.approx(model.predict_interval(X))
    assert again.expected_error_ == pytest.approx(model.expected_error_)


def test_the_other_scale_is_refused():
    X, y, _ = prices(np.random.default_rng(4), 50)
    plain, logs = Moments.from_arrays(X, y), Moments.from_arrays(X, y, log_y=True)
    with pytest.raises(ValueError, match="y > 0, but row 49 has 0"):
        TransferRegressor(log_y=True).fit(X, np.append(y[:-1], 0))
    with pytest.raises(ValueError, match="made with log_y=False"):
        TransferRegressor(log_y=True).fit_moments(plain, Rows(X, y))
    with pytest.raises(ValueError, match="made with log_y=True"):
        TransferRegressor().fit_moments(logs, Rows(X, y))
    with pytest.raises(ValueError, match="cannot be added"):
        plain + logs


def test_source_models_are_taken_on_their_own_scale():
    rng = np.random.default_rng(5)
    old, (X, y, _), (new, _, mean) = fitted(rng, 400), prices(rng, 30, 0.2), prices(rng, 200, 0.2)
    for model in (
        TransferRegressor(log_y=True, source_model=old),
        TransferRegressor(log_y=True, source_model=Coefficients(SLOPES, 10)),
        TransferRegressor(source_model=old),
        TransferRegressor(log_y=True, source_model=TransferRegressor().fit(*prices(rng, 400)[:2])),
    ):
        assert np.median(model.fit(X, y).predict(new) / mean) == pytest.approx(1, abs=0.15)
    assert list(model.model_coef_) == ["model"]


def test_logarithms_are_suggested_only_when_errors_multiply():
    rng = np.random.default_rng(6)
    X, y, _ = prices(rng, 200)
    X = pd.DataFrame(X, columns=list("abc"))
    line = 3 + X @ SLOPES
    others = [line + rng.normal(size=200) / 4, line + rng.lognormal(size=200), y - y.mean()]
    found = [TransferRegressor().fit(X, one).result_.suggests_log for one in [y, *others]]
    assert found == [True, False, False, False]


def test_logarithms_are_not_suggested_if_a_line_predicts_as_well():
    rng = np.random.default_rng(7)
    X = rng.uniform(size=(500, 1))
    y = (1 + 4 * X[:, 0]) * rng.lognormal(0, 0.4, 500)
    assert not TransferRegressor().fit(X, y).result_.suggests_log


@pytest.mark.parametrize("weighted", [False, True])
def test_one_spare_row_does_not_multiply_the_noise_that_the_source_lends(weighted):
    ratios = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(505, 3))
        y = np.exp(0.3 * X.sum(axis=1) + 0.4 * rng.standard_t(30 if weighted else 5, 505))
        weight = rng.lognormal(size=505) if weighted else None
        model = TransferRegressor(log_y=True).fit(X, y, np.repeat([1, -1], [500, 5]), weight)
        ratios.append(model.predict(X).mean() / y.mean())
    assert max(ratios) < 2.5


def test_one_huge_value_among_four_gives_a_mean_in_range_and_a_large_expected_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(604, 1))
    y = np.exp(0.1 * X[:, 0] + (rng.random(604) < 0.15) * rng.exponential(0.6, 604))
    y[-4:] = 1.02, 334, 0.94, 1.04
    model = TransferRegressor(log_y=True).fit(X, y, np.repeat([1, -1], [600, 4]))
    assert np.median(model.predict(X)) < 334
    assert model.expected_error_ > 100
