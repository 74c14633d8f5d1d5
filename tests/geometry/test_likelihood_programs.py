"""The programs on likelihood-ratio sets: the solvers agree, and the check refuses wrong answers."""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit

from transfer_cvx import TransferLogisticRegression, TransferPoissonRegressor
from transfer_cvx.data.loss import QuadraticLoss, RowLoss
from transfer_cvx.data.outcome import BINOMIAL, POISSON
from transfer_cvx.geometry.constraints import NormBall, hypothesis_class
from transfer_cvx.geometry.likelihood import (
    LossProblem,
    check,
    check_least,
    conic,
    least,
    path,
    solve,
)
from transfer_cvx.geometry.likelihood.problem import LossSolution
from transfer_cvx.geometry.solvers import SolverError

BACK_ENDS = ["ecos", "scs", "clarabel"]
POSITIVE = hypothesis_class((0, None), None, np.ones(2), 1)
BALL = hypothesis_class(None, NormBall(0.5), np.ones(2), 1)


def programs(family, hypotheses=None, target="ordinary", summary=False):
    """Feasibility, the common member of least loss, and the best for the source."""
    rng, losses = np.random.default_rng(1), []
    for n, w in (20, [0, 0.8, -0.5]), (60, [0.3, -0.6, 0.5]):
        design, offset = np.c_[np.ones(n), rng.normal(size=(n, 2))], rng.normal(size=n) / 4
        mean = family.mean(design @ w + offset)
        y = rng.poisson(mean) if family is POISSON else rng.binomial(1, mean)
        losses.append(RowLoss(family, design, 1.0 * y, rng.uniform(0.5, 1.5, n), offset))
    side = 1.0 * (losses[0].design[:, 1] > 0)
    y = {"ordinary": losses[0].y, "separated": side, "no events": 0 * side}[target]
    losses[0] = replace(losses[0], y=y)
    if summary:
        center = least(losses[1], None, [np.zeros(3)])
        losses[1] = QuadraticLoss(center, losses[1].derivatives(center)[1])
    bests = [least(loss, hypotheses, [np.zeros(3)]) for loss in losses]
    apart = LossProblem(tuple(losses), tuple(bests), hypotheses, (0.2, 0.4))
    touch = solve(apart, "auto")
    bounds = 0.21 * touch.value, 0.42 * touch.value
    common = replace(apart, bounds=bounds, weights=(1, 1), inside=touch.point)
    return apart, common, replace(apart, bounds=(0.2, math.inf), weights=(0, 1), inside=bests[0])


@pytest.mark.parametrize(
    "case",
    [
        (BINOMIAL,),
        (POISSON, None, "ordinary", True),
        (BINOMIAL, None, "separated"),
        (POISSON, None, "no events"),
        (BINOMIAL, POSITIVE, "separated", True),
        (POISSON, BALL),
    ],
)
def test_solvers_agree(case):
    for problem in programs(*case):
        exact = solve(problem, "auto")
        for name in BACK_ENDS:
            answer = solve(problem, name)
            assert answer.value == pytest.approx(exact.value, rel=1e-4), name
            assert answer.lower <= exact.value * (1 + 1e-7), name
            np.testing.assert_allclose(answer.point, exact.point, atol=1e-2, err_msg=name)


@pytest.mark.parametrize("hypotheses", [None, POSITIVE])
def test_the_check_refuses_a_feasible_point_that_is_not_the_best(hypotheses):
    for problem in programs(BINOMIAL, hypotheses):
        right = path.solve(problem)
        toward = problem.bests[0] if problem.inside is None else problem.inside
        with pytest.raises(SolverError, match="above the bound"):
            check(problem, LossSolution((9 * right.point + toward) / 10, right.prices))


def test_the_check_refuses_a_point_outside_a_set_or_the_class():
    touch, _, best = programs(POISSON)
    with pytest.raises(SolverError, match="excesses"):
        check(best, LossSolution(best.bests[1], (0, 1)))
    with pytest.raises(SolverError, match="constraints"):
        check(replace(touch, hypotheses=POSITIVE), LossSolution(np.array([0, -0.1, 0]), (1, 1)))


@pytest.mark.parametrize("hypotheses", [None, POSITIVE])
@pytest.mark.parametrize("target", ["ordinary", "separated", "no events"])
def test_the_check_never_understates_how_far_a_loss_is_above_its_least(hypotheses, target):
    loss = programs(BINOMIAL, None, target)[0].losses[0]
    best = least(loss, hypotheses, [np.zeros(3)])
    check_least(loss, hypotheses, best, 1e-4)
    for share in 0.2, 0.6, 0.9:
        gap = loss.value(share * best) - loss.value(best)
        with pytest.raises(SolverError, match="above the least"):
            check_least(loss, hypotheses, share * best, 0.99 * gap)


@pytest.mark.parametrize("name", BACK_ENDS)
def test_an_estimator_runs_the_solver_that_it_names(name):
    rng = np.random.default_rng(0)
    X, domain = rng.normal(size=(100, 2)), np.repeat([1, -1], [70, 30])
    eta = X[:, 0] + (domain > 0) * X[:, 1]
    for kind, y in [
        (TransferLogisticRegression, rng.binomial(1, expit(eta))),
        (TransferPoissonRegressor, rng.poisson(np.exp(eta))),
    ]:
        with mock.patch.object(conic, "_run", wraps=conic._run) as run:
            model = kind("strong", solver=name).fit(X, y, sample_domain=domain)
        assert {call.args[1] for call in run.call_args_list} == {name}
        exact = kind("strong").fit(X, y, sample_domain=domain)
        np.testing.assert_allclose(model.coef_, exact.coef_, atol=2e-3)
