import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, lsq_linear
from sklearn.base import clone

from tests.samples import point, sample
from transfer_cvx import Monotone, NormBall, SumTo, TransferRegressor

SOLVERS = ["ecos", "scs", "clarabel"]
METHODS = ["auto", "weak", "strong"]
CLASSES = {
    "bounds": ({"bounds": (0, [0.1, 1, None, 1, 1, 0])}, lambda w: max(-w.min(), w[0] - 0.1, w[5])),
    "simplex": ({"bounds": (0, None), "constraints": SumTo(1)}, lambda w: abs(w.sum() - 1)),
    "monotone": (
        {"constraints": Monotone(False, [3, 0, 1])},
        lambda w: np.diff(w[[3, 0, 1]]).max(),
    ),
    "ball": ({"constraints": NormBall(0.3)}, lambda w: np.linalg.norm(w) - 0.3),
    "lasso": ({"constraints": [NormBall(0.5, 1)]}, lambda w: abs(w).sum() - 0.5),
    "scipy": (
        {"constraints": LinearConstraint([[1, 2, 0, 0, 0, 0]], 1, 2)},
        lambda w: abs(w[0] + 2 * w[1] - 1.5) - 0.5,
    ),
    "own": (
        {"constraints": lambda w: [cp.square(w[0]) + 1 <= w[1]]},
        lambda w: w[0] ** 2 + 1 - w[1],
    ),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", CLASSES)
def test_constraints_hold_on_every_back_end(name, solver):
    options, violation = CLASSES[name]
    for seed, (method, shift) in enumerate((m, s) for m in METHODS for s in (0, 30)):
        data = sample(seed, shifts=(shift,))
        model = TransferRegressor(method, solver=solver, **options).fit(*data.data)
        assert violation(model.coef_) <= 1e-7
        assert model.target_set_.contains(point(model), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_algorithm_1_falls_back_to_bounded_least_squares(solver):
    data, units = sample(shifts=(400,)), np.logspace(-3, 3, 6)
    X = data.X * units + 7
    model = TransferRegressor("weak", solver=solver, bounds=(0, None)).fit(X, data.y, data.domain)
    design, y = np.c_[np.ones(40), X[:40]], data.y[:40]
    expected = lsq_linear(design, y, ([-np.inf] + [0] * 6, np.inf), method="bvls").x
    assert not model.intersects_
    assert (expected[1:] == 0).any()
    np.testing.assert_allclose(model.coef_ * units, expected[1:] * units, atol=1e-5)
    np.testing.assert_allclose(design @ model.target_set_.center, design @ expected, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_target", [3, 40])
def test_slack_bounds_change_nothing(method, n_target):
    data = sample(shifts=(0.5,), n_target=n_target)
    free, boxed = (TransferRegressor(method, bounds=b).fit(*data.data) for b in (None, (-50, 50)))
    np.testing.assert_allclose(point(boxed), point(free), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_constraints_follow_the_units(method):
    data, units = sample(shifts=(0.5,)), np.logspace(-6, 6, 6)
    plain = TransferRegressor(method, bounds=(0, 0.2)).fit(*data.data)
    scaled = TransferRegressor(method, bounds=(0, 200 / units))
    scaled.fit(data.X * units, data.y * 1000, data.domain)
    np.testing.assert_allclose(scaled.coef_ * units / 1000, plain.coef_, atol=1e-6)


def test_a_constant_column_can_be_bounded_away_from_zero():
    data = sample()
    X = np.c_[data.X, np.full(len(data.y), 3.0)]
    model = TransferRegressor(bounds=([-9] * 6 + [1], 9)).fit(X, data.y, data.domain)
    assert model.coef_[-1] >= 1
    expected = TransferRegressor().fit(*data.data).predict(data.X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


def test_the_usual_constraints_pickle_and_clone():
    usual = [SumTo(1), Monotone(), NormBall(5), LinearConstraint(np.eye(6), -3, 3)]
    model = TransferRegressor(bounds=(-1, 1), constraints=usual).fit(*sample().data)
    copy = clone(pickle.loads(pickle.dumps(model))).fit(*sample().data)
    np.testing.assert_array_equal(copy.coef_, model.coef_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "contradict"),
        *(
            ({"bounds": (1, 2), "constraints": SumTo(1), "solver": s}, "contradict")
            for s in SOLVERS
        ),
        ({"bounds": ([0, 0], 1)}, "each of the 6 features"),
        ({"bounds": 0}, "not a pair"),
        ({"bounds": (0, 1), "solver": "exact"}, "cannot take bounds"),
        ({"constraints": lambda w: cp.norm(w) >= 1}, "convex"),
        ({"constraints": "positive"}, "Give SumTo"),
        ({"constraints": SumTo(columns=[9])}, "positions from 0 to 5"),
        ({"constraints": LinearConstraint([[1, 1]], 0, 1)}, "2 columns but X has 6"),
    ],
)
def test_bad_constraints_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        TransferRegressor(**options).fit(*sample().data)
