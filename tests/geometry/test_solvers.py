import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transfer_cvx import Ellipsoid
from transfer_cvx.geometry.solvers import (
    Pair,
    Problem,
    Solution,
    SolverError,
    check,
    get_solver,
    solve,
)

CONIC = ["ecos", "scs", "clarabel"]
EXACT = get_solver("exact")


@st.composite
def pairs(draw):
    """Two forms of any rank in wild units: apart, nested or concentric."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    size = draw(st.integers(1, 7))
    units = 10.0 ** rng.uniform(-3, 3, size)
    roots = [rng.normal(size=(draw(st.integers(1, size)), size)) for _ in range(2)]
    if draw(st.booleans()):
        roots[1] = roots[0] * 3
    centers = rng.normal(size=(2, size)) * draw(st.sampled_from([0.0, 1e-3, 1.0, 100.0]))
    return Pair(
        *(
            Ellipsoid(center / units, (root * units).T @ (root * units), 1.0)
            for center, root in zip(centers + 1, roots, strict=True)
        )
    )


BOUNDS = st.tuples(*2 * [st.sampled_from([1e-3, 0.1, 1.0, 30.0])])


@pytest.mark.parametrize("name", CONIC)
@given(pairs(), BOUNDS)
@settings(max_examples=60)
def test_solvers_agree_on_verdict_and_objective(name, pair, bounds):
    problems = [Problem(pair, bounds), Problem(pair, (bounds[0], math.inf), (0.0, 1.0))]
    if solve(problems[0], EXACT).value < 0.99:
        problems.append(Problem(pair, bounds, (1.0, 20.0)))
    for problem in problems:
        exact, conic = solve(problem, EXACT), solve(problem, get_solver(name))
        assert conic.value == pytest.approx(exact.value, rel=1e-4, abs=1e-6)
        assert exact.lower == pytest.approx(exact.value, rel=1e-6, abs=1e-9)
        assert problem.weights or conic.meets == exact.meets


@pytest.mark.parametrize("name", ["exact", *CONIC])
@given(pairs(), BOUNDS, st.integers(2, 12), st.booleans())
@settings(max_examples=60)
def test_nearly_touching_sets_get_the_right_verdict_or_none(name, pair, bounds, digits, meet):
    touching = solve(Problem(pair, bounds), EXACT).value
    if touching < 1e-6:
        assert solve(Problem(pair, bounds), get_solver(name)).meets
        return
    scale = touching * (1 + (1 if meet else -1) * 10.0**-digits)
    verdict = solve(Problem(pair, (bounds[0] * scale, bounds[1] * scale)), get_solver(name)).meets
    assert verdict == meet or (verdict is None and digits > 4)


@pytest.mark.parametrize("name", ["exact", *CONIC])
def test_two_balls_have_a_closed_form(name):
    pair = Pair(Ellipsoid([0, 0], np.eye(2), 1), Ellipsoid([3, 4], np.eye(2), 1))
    touch = solve(Problem(pair, (1.0, 2.25)), get_solver(name))
    assert touch.value == pytest.approx((5 / 2.5) ** 2)
    assert touch.meets is False
    nearest = solve(Problem(pair, (1.0, math.inf), (0.0, 1.0)), get_solver(name))
    np.testing.assert_allclose(nearest.point, [0.6, 0.8], atol=1e-5)


def test_the_checker_refuses_wrong_answers():
    pair = Pair(Ellipsoid([0], [[1]], 1), Ellipsoid([3], [[1]], 1))
    problem = Problem(pair, (1.0, math.inf), (0.0, 1.0))
    assert check(problem, Solution(np.array([1.0]), 0.5)).value == 4
    with pytest.raises(SolverError, match="pass the bounds"):
        check(problem, Solution(np.array([1.1]), 0.5))
    with pytest.raises(SolverError, match="above the bound"):
        check(problem, Solution(np.array([0.9]), 0.5))


def test_the_default_fit_does_not_import_cvxpy():
    code = (
        "import sys; from transfer_cvx import TransferRegressor as T;"
        "T().fit([[0], [1], [2], [3]], [0, 1, 3, 2], [1, 1, -1, -1]); print('cvxpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
