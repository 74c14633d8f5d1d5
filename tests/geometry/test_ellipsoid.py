import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

from tests.samples import sample
from transfer_cvx import Ellipsoid, Moments, PaperConstants, TransferRegressor
from transfer_cvx.geometry.algorithms import strong, weak


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [[1]], 1), "shape"),
        (([0, 0], [[1, 2], [2, 1]], 1), "semidefinite"),
        (([0, 0], [[1, 0], [0.5, 1]], 1), "symmetric"),
        (([0], [[-1]], 1), "semidefinite"),
        (([0], [[1]], -1), "at least 0"),
        (([np.nan], [[1]], 1), "finite"),
    ],
)
def test_what_is_not_an_ellipsoid_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Ellipsoid(*arguments)


@pytest.mark.parametrize("solver", ["ECOS", "SCS", "CLARABEL"])
@pytest.mark.parametrize("y_unit", [1e-4, 1.0, 1e4])
def test_exported_constraints_give_the_range_of_a_prediction(solver, y_unit):
    data = sample()
    region = TransferRegressor().fit(data.X, data.y * y_unit, data.domain).target_set_
    x, w = np.append(1, data.X[0]), cp.Variable(7)
    highest = cp.Problem(cp.Maximize(x @ w / y_unit), region.constraints(w)).solve(solver)
    reach = np.sqrt(region.bound * x @ np.linalg.solve(region.matrix, x))
    assert highest == pytest.approx((x @ region.center + reach) / y_unit, rel=1e-3)


def test_the_gaussian_set_is_the_textbook_f_set():
    data = sample()
    X, y = data.X * [1, 10, 100, 1, 1, 1] + 5, data.y
    model = TransferRegressor("strong", calibration="gaussian", tau=0.1).fit(X, y, data.domain)
    for region, rows in [
        (model.target_set_, data.domain < 0),
        (model.source_set_, data.domain > 0),
    ]:
        design, n = np.c_[np.ones(rows.sum()), X[rows]], rows.sum()
        center, squares = np.linalg.lstsq(design, y[rows])[:2]
        np.testing.assert_allclose(region.center, center, rtol=1e-8)
        np.testing.assert_allclose(region.matrix, design.T @ design / n, rtol=1e-8)
        expected = 7 * stats.f.ppf(0.9, 7, n - 7) * squares[0] / (n - 7) / n
        assert region.bound == pytest.approx(expected)
    assert model.inner_target_set_.bound == pytest.approx(model.target_set_.bound / 26)


def test_the_paper_sets_are_proposition_8_and_remark_14():
    constants = PaperConstants(c0=2, noise_variance=3, misspecification=0.5)
    epsilon = 2 * 3 * (7 + 0.5 + np.log(20)) / 40
    weak, strong = (
        TransferRegressor(method, calibration=constants).fit(*sample().data)
        for method in ("weak", "strong")
    )
    assert weak.target_set_.bound == pytest.approx(6 * epsilon)
    assert strong.inner_target_set_.bound == pytest.approx(6 * epsilon)
    assert strong.target_set_.bound == pytest.approx(6 * 26 * epsilon)


def test_auto_sets_hold_their_level_under_uneven_noise_and_f_sets_do_not():
    held = {"auto": 0, "gaussian": 0}
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        X = rng.standard_t(6, size=(120, 3))
        y = rng.normal(size=120) * np.linalg.norm(X, axis=1)
        for name in held:
            region = TransferRegressor(calibration=name).fit(X, y).target_set_
            held[name] += region.contains(np.zeros(4))
    assert stats.binomtest(held["auto"], 1000, 0.95, "less").pvalue > 0.01
    assert held["gaussian"] <= 0.85 * 1000


@pytest.mark.parametrize("copies", [1, 2, 6])
def test_a_zero_residual_from_repeated_rows_certifies_nothing(copies):
    data = sample(n_target=5)
    rows = np.append(np.tile(np.arange(5), copies), np.arange(4, 405))
    model = TransferRegressor().fit(data.X[rows], data.y[rows], data.domain[rows])
    target = Moments.from_arrays(data.X[rows[:-400]], data.y[rows[:-400]])
    summarised = TransferRegressor().fit_moments(Moments.from_arrays(*data.source), target)
    assert model.target_set_.bound == summarised.target_set_.bound == np.inf
    assert model.certificate_.scope == "none"


@pytest.mark.parametrize("method", ["weak", "strong"])
@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_algorithms_on_fitted_sets_repeat_the_fit(method, shift, offset):
    data = sample()
    X = data.X * [1, 1e4, 1e-4, 1, 1, 1] + [offset, 0, 0, 0, 0, 0]
    y = data.y + shift * data.X[:, 1] * (data.domain > 0)
    model = TransferRegressor(method).fit(X, y, data.domain)
    if method == "weak":
        choice = weak(model.target_set_, model.source_set_)
    else:
        choice = strong(model.target_set_, model.inner_target_set_, model.source_set_)
    assert (choice.overlap.common is not None) == model.intersects_ == (shift == 0)
    point = choice.hypothesis
    np.testing.assert_allclose(point[0] + X @ point[1:], model.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("bounds", "by_weak", "by_strong"),
    [
        ((4, 4), 1.5, 1.5),
        ((1, 1), 0, 0.5),
        ((0, 16), 0, 0),
        ((16, 0), 3, 3),
        ((0, 0), 0, 0),
        ((np.inf, 1), 3, 3),
        ((1, np.inf), 0, 0),
    ],
)
def test_the_algorithms_on_two_discs(bounds, by_weak, by_strong):
    target, source = (
        Ellipsoid([0, 7], np.eye(2), bounds[0]),
        Ellipsoid([3, 7], np.eye(2), bounds[1]),
    )
    inner = target.with_bound(target.bound / 4)
    np.testing.assert_allclose(weak(target, source).hypothesis, [by_weak, 7], atol=1e-6)
    np.testing.assert_allclose(strong(target, inner, source).hypothesis, [by_strong, 7], atol=1e-6)


def test_slabs_that_see_different_directions_meet_where_they_cross():
    across, along = (
        Ellipsoid([1, 0, 5], np.diag([1, 0, 0]), 1),
        Ellipsoid([9, 2, 0], np.diag([0, 1, 0]), 1),
    )
    np.testing.assert_allclose(weak(across, along).hypothesis, [1, 2, 5], atol=1e-9)
    with pytest.raises(ValueError, match="same features"):
        weak(across, Ellipsoid([0], [[1]], 1))
