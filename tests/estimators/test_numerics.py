"""Accuracy, invariance and degenerate data, for every method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.samples import point, sample
from transfer_cvx import Moments, TransferRegressor

every_method = pytest.mark.parametrize("method", ["auto", "weak", "strong"])
problems = st.builds(
    sample,
    seed=st.integers(0, 10**6),
    n_source=st.sampled_from([4, 200]),
    n_target=st.sampled_from([1, 2, 4, 8, 40]),
    shifts=st.sampled_from([(0,), (1,), (50,), (0, 9, 0.1)]),
)


def test_longley_to_nine_digits():
    # Longley (1967), with the certified values of NIST's Statistical Reference Datasets.
    table = np.array([
        [83.0, 234289, 2356, 1590, 107608, 1947, 60323],
        [88.5, 259426, 2325, 1456, 108632, 1948, 61122],
        [88.2, 258054, 3682, 1616, 109773, 1949, 60171],
        [89.5, 284599, 3351, 1650, 110929, 1950, 61187],
        [96.2, 328975, 2099, 3099, 112075, 1951, 63221],
        [98.1, 346999, 1932, 3594, 113270, 1952, 63639],
        [99.0, 365385, 1870, 3547, 115094, 1953, 64989],
        [100.0, 363112, 3578, 3350, 116219, 1954, 63761],
        [101.2, 397469, 2904, 3048, 117388, 1955, 66019],
        [104.6, 419180, 2822, 2857, 118734, 1956, 67857],
        [108.4, 442769, 2936, 2798, 120445, 1957, 68169],
        [110.8, 444546, 4681, 2637, 121950, 1958, 66513],
        [112.6, 482704, 3813, 2552, 123366, 1959, 68655],
        [114.2, 502601, 3931, 2514, 125368, 1960, 69564],
        [115.7, 518173, 4806, 2572, 127852, 1961, 69331],
        [116.9, 554894, 4007, 2827, 130081, 1962, 70551],
    ])  # fmt: skip
    certified = [
        -3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683,
        -1.03322686717359, -0.511041056535807e-1, 1829.15146461355,
    ]  # fmt: skip
    fitted = point(TransferRegressor("weak").fit(table[:, :-1], table[:, -1]))
    np.testing.assert_allclose(fitted, certified, rtol=1e-10)


@every_method
@given(problems, st.integers(0, 10**6), st.booleans())
@settings(max_examples=120)
def test_units_offsets_and_order_do_not_matter(method, data, seed, heavy):
    rng = np.random.default_rng(seed)
    X, y, domain = data.data
    y = y + heavy * rng.standard_t(1.5, len(y))
    expected = TransferRegressor(method).fit(X, y, domain).predict(X)
    rows, columns = rng.permutation(len(y)), rng.permutation(6)
    for features, unit in [(X * 10 ** rng.uniform(-6, 6, 6), 1e-5), (X + 1e6, 1e5)]:
        features = features[:, columns]
        labels = np.where(domain > 0, 9 - domain, -1)[rows]
        weights = np.full(len(y), unit)
        model = TransferRegressor(method).fit(features[rows], y[rows] * unit, labels, weights)
        np.testing.assert_allclose(model.predict(features) / unit, expected, atol=1e-6 * y.std())


def degenerate_columns(X, domain):
    return {
        "collinear": np.c_[X, X[:, 0] - 2 * X[:, 1], X[:, 2]],
        "constant": np.c_[X, np.full(len(X), 0.1), np.zeros(len(X))],
        "constant in each domain": np.c_[X, np.where(domain < 0, 2012.1, 2011.3)],
        "dummy in source": np.c_[X, (domain > 0) & (X[:, 0] > 0)],
        "dummy in target": np.c_[X, (domain < 0) & (X[:, 0] > 0)],
        "float32": X.astype(np.float32),
        "integer": np.round(X * 1000).astype(int),
        "sparse": sparse.csr_array(X),
    }


@every_method
@pytest.mark.parametrize("kind", degenerate_columns(np.zeros((1, 3)), np.zeros(1)))
@pytest.mark.parametrize("n_target", [1, 4, 40])
@pytest.mark.parametrize("intercept", [True, False])
def test_degenerate_columns_fit_sensibly(method, kind, n_target, intercept):
    data = sample(n_target=n_target)
    X = degenerate_columns(data.X, data.domain)[kind]
    model = TransferRegressor(method, fit_intercept=intercept).fit(X, data.y, data.domain)
    errors = (model.predict(X) - data.X @ data.truth)[:n_target]
    noise = (data.y - data.X @ data.truth)[:n_target]
    assert np.mean(errors**2) < (0.15 if n_target == 40 else 0.5 + np.mean(noise**2))
    assert np.isfinite(model.predict_interval(X)).all()
    assert intercept or model.intercept_ == 0


@every_method
@pytest.mark.parametrize("shifts", [(1,), (0, 1)])
def test_a_column_constant_in_each_domain_changes_nothing(method, shifts):
    data = sample(shifts=shifts)
    model = TransferRegressor(method).fit(np.c_[data.X, data.domain * 7.1], data.y, data.domain)
    plain = TransferRegressor(method).fit(*data.data)
    np.testing.assert_allclose(point(model), np.append(point(plain), 0), atol=1e-9)


@every_method
@pytest.mark.parametrize("n_target", [1, 4, 40])
@pytest.mark.parametrize("level", [0.0, 0.3])
def test_constant_y(method, n_target, level):
    X, y, domain = sample(n_target=n_target).data
    model = TransferRegressor(method).fit(X, np.full(len(y), level), domain)
    np.testing.assert_allclose(model.predict(X), level, atol=1e-9)


@every_method
@pytest.mark.parametrize(("n_target", "shift"), [(1, 0), (4, 0), (40, 0), (40, 1), (40, 1e6)])
def test_a_perfect_fit_is_recovered(method, n_target, shift):
    data = sample(n_target=n_target, shifts=(shift,), noise=0.0)
    # One row cannot rule out that the source is wrong, so "auto" hedges by a hair.
    assert data.risk(TransferRegressor(method).fit(*data.data)) < (1e-10 if n_target > 1 else 1e-4)


@every_method
def test_one_domain_is_least_squares_unless_it_is_the_default_rules_target(method):
    X, y = sample().source
    expected = np.linalg.lstsq(np.c_[np.ones(400), X], y)[0]
    moments = Moments.from_arrays(X, y)
    for domains in [(moments, None), (None, moments), ([], moments)]:
        model = TransferRegressor(method).fit_moments(*domains)
        shrunk = method == "auto" and domains[1] is not None
        np.testing.assert_allclose(point(model), expected, atol=0.02 if shrunk else 1e-10)


@every_method
@given(st.integers(0, 10**6))
@settings(max_examples=150)
def test_tiny_discrete_tables_always_fit(method, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 25), rng.integers(1, 6)
    X, y = rng.integers(0, rng.integers(1, 4), (n, d)), rng.integers(0, rng.integers(1, 4), n)
    domain = np.append(-1, rng.choice([-1, 1, 2][: rng.integers(2, 4)], n - 1))
    model = TransferRegressor(method, fit_intercept=seed % 3 > 0).fit(X, y, domain)
    assert np.abs(model.predict(X[domain < 0])).max() < 20
    assert np.isfinite(model.coef_interval()).all()
    assert model.target_set_.contains(point(model)[not model.fit_intercept :], rtol=1e-4)
