import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from scipy.stats import norm
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.outcomes import NOT_REPEATS, Logistic, Poisson, both, draw, error, linear, mean, study
from transfer_cvx import SumTo, TargetKFold, load_model, save_model


@parametrize_with_checks([Logistic(), Poisson()], expected_failed_checks=lambda _: NOT_REPEATS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
def test_cross_validation_routes_domains_and_exposure(kind):
    X, y, domain, _ = study(kind)
    extra = {"exposure": np.linspace(1, 2, len(y))} if kind is Poisson else {}
    with config_context(enable_metadata_routing=True):
        params = {"sample_domain": domain, **extra}
        routed = cross_val_score(kind(), X, y, cv=TargetKFold(3), params=params)
    splits = TargetKFold(3).split(X, y, sample_domain=domain)
    for score, (train, test) in zip(routed, splits, strict=True):
        model = kind().fit(X[train], y[train], **{k: v[train] for k, v in params.items()})
        assert score == model.score(X[test], y[test], **{k: v[test] for k, v in extra.items()})


@both
def test_one_domain_gives_maximum_likelihood_and_walds_intervals(kind):
    X, y, _, _ = study(kind, sources=(), n=50)
    y = 3 * y if kind is Poisson else y
    Z = np.c_[np.ones(len(y)), X]
    w = optimize.root(lambda w: Z.T @ (y - mean(kind, Z @ w)), np.zeros(5), tol=1e-12).x
    m = mean(kind, Z @ w)
    v = m if kind is Poisson else m * (1 - m)
    dispersion = np.sum((y - m) ** 2 / v) / (50 - 5) if kind is Poisson else 1
    reach = norm.ppf(0.975) * np.sqrt(dispersion * np.linalg.inv(Z.T * v @ Z).diagonal())
    model = kind("weak").fit(X, y)
    assert np.append(model.intercept_, model.coef_) == pytest.approx(w, abs=1e-7)
    assert model.coef_interval() == pytest.approx(np.c_[w - reach, w + reach][1:], abs=1e-7)


@both
@pytest.mark.parametrize("sources", [(), (600,), (6000, 50)])
def test_the_form_of_the_data_does_not_matter(kind, sources):
    X, y, domain, _ = study(kind, sources=sources)
    expected = pytest.approx(linear(kind().fit(X, y, domain), X)[-60:], abs=1e-6)
    moved = (X * [1e-6, 1e6, -1, 3] + [0, 1e8, 5, -1e5])[:, ::-1]
    for Z in moved, sparse.csr_array(X), X.astype(np.float32), np.c_[X, np.full(len(y), 0.1)]:
        assert linear(kind().fit(Z, y, domain), Z)[-60:] == expected
    order = np.random.default_rng(0).permutation(len(y))
    assert linear(kind().fit(X[order], y[order], domain[order]), X[-60:]) == expected
    assert linear(kind().fit(X, y, domain, np.full(len(y), 1e-7)), X[-60:]) == expected


@both
def test_rows_sorted_by_y_lose_nothing(kind):
    X, y, domain, _ = study(kind, n=200)
    category = np.random.default_rng(0).integers(0, 6, len(y))
    X = np.c_[X, category[:, None] == np.arange(1, 6)]
    expected = pytest.approx(kind().fit(X, y, domain).coef_interval(), abs=1e-6)
    for keys in (y,), (y, domain), (y, category), (-y, category, domain):
        order = np.lexsort(keys)
        assert kind().fit(X[order], y[order], domain[order]).coef_interval() == expected


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_exposure_may_be_in_any_units(unit):
    X, _, domain, coef = study(Poisson)
    years = np.exp(X[:, 0])
    y = draw(Poisson, X @ coef + np.log(years))
    model, scaled = (Poisson().fit(X, y, domain, exposure=years * u) for u in (1, unit))
    assert error(model, coef) < 0.02
    assert scaled.predict(X, years * unit) == pytest.approx(model.predict(X, years), rel=1e-6)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 1), (2.5, 7.0)])
def test_any_two_labels(labels, tmp_path):
    X, y, domain, _ = study(Logistic)
    plain = Logistic().fit(X, y, domain)
    save_model(Logistic().fit(X, np.take(labels, y.astype(int)), domain), tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.predict_proba(X) == pytest.approx(plain.predict_proba(X))
    assert model.predict(X).tolist() == [labels[int(k)] for k in plain.predict(X)]


@both
def test_a_fit_to_a_frame_survives_saving_and_pickling(kind, tmp_path):
    X, y, domain, _ = study(kind)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=domain)
    frame["ward"] = np.resize(["east", "west", "north"], len(y))
    frame.loc[::7, "a"] = np.nan
    extra = {}
    if kind is Poisson:
        frame["years"], extra = np.linspace(1, 2, len(y)), {"exposure": "years"}
    model = kind().fit(frame, pd.Series(y), "site", **extra)
    assert len(model.coef_) <= 8
    save_model(model, tmp_path / "model")
    for copy in load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert type(copy) is kind
        assert copy.predict_interval(frame) == pytest.approx(model.predict_interval(frame))
        assert copy.summary() == model.summary()
    if kind is Poisson:
        assert model.predict(frame) == pytest.approx(model.predict(frame, 1) * frame.years.values)


@both
@pytest.mark.parametrize("method", ["auto", "weak"])
def test_bounds_and_constraints_hold(kind, method):
    X, y, domain, coef = study(kind, sources=(200,))
    assert coef.min() < -0.1
    model = kind(method, bounds=(0, None), constraints=SumTo(1)).fit(X, y, domain)
    assert model.coef_.min() > -1e-6
    assert model.coef_.sum() == pytest.approx(1, abs=1e-6)


@both
def test_no_intercept(kind):
    X, y, domain, coef = study(kind, level=0)
    model = kind(fit_intercept=False).fit(X, y, domain)
    assert model.intercept_ == 0
    assert error(model, coef) < 0.1


@pytest.mark.parametrize(
    ("kind", "y", "extra", "message"),
    [
        (Logistic, [0, 1, 2, 1], {}, "Only binary"),
        (Logistic, ["a"] * 4, {}, "one class"),
        (Logistic, [0, 1, np.nan, 1], {}, "NaN"),
        (Logistic, ["a", None, "b", "a"], {}, "missing"),
        (Poisson, [0, 1, -2, 1], {}, "at least 0"),
        (Poisson, [0, 1, np.nan, 1], {}, "NaN"),
        (Poisson, [0, 1, 2, 1], {"exposure": [1, 0, 1, 1]}, "exposure is 0 in row 1"),
    ],
)
def test_bad_outcomes_are_named(kind, y, extra, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(np.arange(4.0)[:, None], y, **extra)
