"""Theorems 1 and 3 when `bounds` makes the class a box, with its moduli found by brute force."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from tests.guarantees.regression import (
    TAU,
    assert_often_enough,
    for_all_problems,
    make_problem,
    proposition_8_eps,
)
from transfer_cvx import Ellipsoid
from transfer_cvx.theory.bounds import TheoremBounds

ANGLES = np.linspace(0, 2 * np.pi, 4000)
CIRCLE = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)


class Excess:
    """The excess of a quadratic risk over its least value in a two-dimensional box."""

    def __init__(self, form, box):
        self.form, self.box = form, box
        self.best = lsq_linear(form.root, form.root @ form.center, box, method="bvls").x
        self.floor = form.squared_distance(self.best)

    def __call__(self, w):
        return np.square((w - self.form.center) @ self.form.root.T).sum(axis=-1) - self.floor

    def extreme_points(self, eps):
        """Of {w in the box : excess <= eps}: corners, crossings of the edges, and arcs."""
        radius, root, center = np.sqrt(self.floor + eps), self.form.root, self.form.center
        corners = np.array(list(itertools.product(*np.transpose(self.box))))
        points = [self.best.clip(*self.box), *corners[self(corners) <= eps]]
        for corner, along in itertools.product(self.box, np.eye(2)):
            start, step = root @ (corner - center), root @ along
            roots = np.roots([step @ step, 2 * start @ step, start @ start - radius**2])
            points += [corner + t.real * along for t in roots if not t.imag]
        points = np.vstack([*points, center + radius * CIRCLE @ np.linalg.inv(root).T])
        return points[((points >= self.box[0]) & (points <= self.box[1])).all(axis=1)]

    def worst_on(self, other, eps):
        return self(other.extreme_points(eps)).max()


class BoxedProblem(TheoremBounds):
    """A box that cuts off the target's best predictor in one coefficient."""

    def __init__(self, problem, method):
        w = problem.pair.target.center
        box = w + np.array([[0.1, -30], [30, 30]])
        self.model = problem.fit(method, bounds=tuple(box))
        self.source, self.target = (
            Excess(problem.pair.source, box),
            Excess(problem.pair.target, box),
        )
        self.source_sample, self.target_sample = (
            Excess(Ellipsoid(np.linalg.lstsq(X, y)[0], X.T @ X / len(y), 0), box)
            for X, y, *_ in (problem.source, problem.target)
        )
        self.risk = self.target(self.model.coef_)
        self.eps_target = self.target.worst_on(self.target_sample, self.model.target_set_.bound)
        self.eps_source = self.source.worst_on(self.source_sample, self.model.source_set_.bound)

    def weak_modulus(self, eps):
        return self.target.worst_on(self.source, eps)

    def strong_modulus(self, eps_target, eps_source):
        return min(eps_target, self.weak_modulus(eps_source))  # a box is convex

    def pivotal_value(self):
        return self.target(self.source.best)

    def source_set_is_weak(self):
        return is_weak_set(self.source_sample, self.source, self.model.source_set_.bound)

    def theorem_1_events(self):
        bound = self.model.target_set_.bound
        return self.source_set_is_weak() and is_weak_set(self.target_sample, self.target, bound)


def is_weak_set(sample, population, bound):
    return sample.worst_on(population, population(sample.best) + 1e-9) < bound


def test_theorem_1_bound_holds_in_a_box():
    reached = Counter()

    def check(problem):
        boxed = BoxedProblem(problem, "weak")
        if boxed.theorem_1_events():
            bound = boxed.theorem1_bound(boxed.eps_target, boxed.eps_source)
            assert -1e-7 <= boxed.risk <= bound
            reached["meet" if boxed.model.intersects_ else "fall back"] += 1
            reached["the source sets the bound"] += bound < boxed.eps_target / 2
            reached["on the box's edge"] += boxed.model.coef_[0] < boxed.target.box[0, 0] + 1e-5

    for_all_problems(check, shifts=[0, 3, 30, 300], examples=30, dimensions=[2])
    assert len(reached) == 4
    assert min(reached.values()) >= 1, reached


def test_theorem_3_bound_holds_in_a_box():
    reached = Counter()

    def check(problem):
        boxed = BoxedProblem(problem, "strong")
        model, sample, target = boxed.model, boxed.target_sample, boxed.target
        inner, least = model.inner_target_set_.bound, proposition_8_eps(2, len(problem.target.y))
        eps_inner = target.worst_on(sample, inner)
        nested = sample.worst_on(target, eps_inner) < model.target_set_.bound
        if nested and sample.worst_on(target, least) < inner and boxed.source_set_is_weak():
            constants = {"c_outer": boxed.eps_target / eps_inner, "c_inner": eps_inner / least}
            bound = boxed.theorem3_bound(
                boxed.eps_target, boxed.eps_source, intersects=model.intersects_, **constants
            )
            assert -1e-7 <= boxed.risk <= (bound if model.intersects_ else min(bound, eps_inner))
            reached["meet" if model.intersects_ else "apart"] += 1
            reached["the source sets the bound"] += bound < boxed.eps_target / 2

    for_all_problems(check, shifts=[0, 30, 1000, 5000], examples=30, dimensions=[2])
    assert len(reached) == 3
    assert min(reached.values()) >= 1, reached


def test_theorem_1_events_are_likely_in_a_box():
    problems = [BoxedProblem(make_problem(seed, 2, 300, 100, 300), "weak") for seed in range(25)]
    assert_often_enough([problem.theorem_1_events() for problem in problems], 1 - 2 * TAU)
    apart = [problem for problem in problems if not problem.model.intersects_]
    assert apart
    for problem in apart:
        assert problem.model.coef_ == pytest.approx(problem.target_sample.best, abs=1e-3)
