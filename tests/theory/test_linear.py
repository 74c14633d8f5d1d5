import math
from collections import Counter

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import wasserstein_distance_nd

from transfer_cvx.theory import LinearPair

# Clarabel is asked for more digits than it always reaches; the comparisons judge what it gives.
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

SHIFTS = st.sampled_from([0.0, 1e-9, 0.1, 1.0])
SIZES = st.sampled_from([1e-3, 0.02, 0.3, 1.0, 5.0, 50.0])
SEEDS = st.integers(0, 2**32)


def covariance(rng, d, rank):
    root = rng.standard_normal((rank + 2, rank)) @ rng.standard_normal((rank, d))
    return root.T @ root / (d * d) + 0.02 * np.eye(d) * (rank == d)


def random_pair(seed, d, shift, blind=0):
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(d)
    source = covariance(rng, d, d - blind), w + shift * rng.standard_normal(d)
    return LinearPair(*source, covariance(rng, d, d), w)


def pairs(dimensions=(1, 2, 3, 6), blind=(0,)):
    return st.builds(
        random_pair, SEEDS, st.sampled_from(dimensions), SHIFTS, st.sampled_from(blind)
    )


def extreme_on_ellipse(form, around, eps, sign):
    """Brute force in two dimensions: a grid of angles, then a finer look at the best."""
    stretch = np.linalg.inv(np.linalg.cholesky(around.matrix / eps))

    def value(angle):
        gap = around.center - form.center + np.stack([np.cos(angle), np.sin(angle)], -1) @ stretch
        return sign * np.sum(gap @ form.matrix * gap, axis=-1)

    grid = np.linspace(0, 2 * np.pi, 20_001)
    at = grid[value(grid).argmax()]
    near = (at - grid[1], at + grid[1])
    return -sign * minimize_scalar(lambda a: -value(a), bounds=near, options={"xatol": 1e-12}).fun


def semidefinite(sense, objective, limits):
    """Shor's relaxation, with w w' replaced by a matrix. It is exact for the programs here."""
    d = len(objective.center)
    lifted = cp.Variable((d + 1, d + 1), PSD=True)
    # The variable is a step from the tightest limit's centre, in units of that limit's radius.
    tightest, size = min(limits, key=lambda limit: limit[1])
    unit = np.sqrt(size) * np.eye(d)

    def risk(form):
        gap = np.hstack([unit, (tightest.center - form.center)[:, None]])
        return cp.trace(gap.T @ form.matrix @ gap @ lifted)

    constraints = [lifted[d, d] == 1, *(risk(form) / eps <= 1 for form, eps in limits)]
    program = cp.Problem(sense(risk(objective)), constraints)
    return program.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def least_source_risk_within(pair, eps_target):
    return semidefinite(cp.Minimize, pair.source, [(pair.target, eps_target)])


@given(pairs([2]), SIZES)
def test_definition_3_matches_brute_force(pair, eps):
    expected = extreme_on_ellipse(pair.target, pair.source, eps, +1)
    assert pair.weak_modulus(eps) == pytest.approx(expected, rel=1e-9)


def test_definition_4_matches_brute_force():
    reached = Counter()

    @given(pairs([2]), SIZES, SIZES)
    def check(pair, eps_target, eps_source):
        on_edge = extreme_on_ellipse(pair.source, pair.target, eps_target, -1)
        inside = pair.target_excess_risk(pair.source.center) <= eps_target
        level = eps_source + (0 if inside else on_edge)
        # Either the admissible set reaches the edge of H_Q, or it is all of H_P and lies within.
        expected = eps_target
        if on_edge > level:
            expected = extreme_on_ellipse(pair.target, pair.source, level, +1)
        reached[inside, on_edge > level] += 1
        assert pair.strong_modulus(eps_target, eps_source) == pytest.approx(expected, rel=1e-9)

    check()
    assert len(reached) == 3


@settings(max_examples=25)
@given(pairs([3, 5, 8]), SIZES, SIZES)
def test_moduli_match_semidefinite_programs(pair, eps_target, eps_source):
    weak = semidefinite(cp.Maximize, pair.target, [(pair.source, eps_source)])
    level = least_source_risk_within(pair, eps_target) + eps_source
    strong = semidefinite(
        cp.Maximize, pair.target, [(pair.target, eps_target), (pair.source, level)]
    )
    assert pair.weak_modulus(eps_source) == pytest.approx(weak, rel=1e-6, abs=1e-6)
    assert pair.strong_modulus(eps_target, eps_source) == pytest.approx(strong, rel=1e-6, abs=1e-6)


@given(pairs(), SIZES)
def test_worst_predictor_attains_the_weak_modulus(pair, eps):
    w = pair.worst_predictor(eps)
    assert pair.source_excess_risk(w) == pytest.approx(eps, rel=1e-9)
    assert pair.target_excess_risk(w) == pytest.approx(pair.weak_modulus(eps))


@pytest.mark.parametrize("nudge", [0, 1e-18, 1e-13])
@pytest.mark.parametrize(("eps", "expected"), [(1 / 16, 25 / 16), (1, 16 / 3)])
def test_hard_case_with_a_shift_across_the_worst_direction(nudge, eps, expected):
    pair = LinearPair(np.eye(2), [nudge, 1], np.diag([4, 1]), [0, 0])
    assert pair.weak_modulus(eps) == pytest.approx(expected, rel=1e-10)


@settings(max_examples=20)
@given(pairs([2, 4], blind=[0, 1]))
def test_proposition_1_pivot_is_where_the_target_ball_first_holds_a_source_minimiser(pair):
    pivot = pair.pivotal_value()
    assert least_source_risk_within(pair, 1.01 * pivot + 1e-4) < 1e-6
    if pivot > 1e-2:
        assert least_source_risk_within(pair, 0.8 * pivot) > 1e-6


@given(pairs([2, 3, 6], blind=[0, 0, 1]), SIZES, SIZES, st.floats(1.01, 10))
def test_proposition_2_moduli_never_decrease(pair, eps_target, eps_source, factor):
    assert pair.weak_modulus(eps_source) <= pair.weak_modulus(factor * eps_source)
    strong = pair.strong_modulus(eps_target, eps_source)
    assert strong <= pair.strong_modulus(factor * eps_target, eps_source)
    assert strong <= pair.strong_modulus(eps_target, factor * eps_source)


def test_corollaries_1_and_2_on_both_sides_of_the_pivot():
    reached = Counter()

    @settings(max_examples=25)
    @given(st.builds(random_pair, SEEDS, st.just(3), st.just(1.0)), st.booleans(), SIZES)
    def check(pair, above, eps_source):
        eps_target = pair.pivotal_value() * (1.5 if above else 0.7)
        floor = 0 if above else least_source_risk_within(pair, eps_target)
        limits = [(pair.target, eps_target), (pair.source, floor + eps_source)]
        strong = semidefinite(cp.Maximize, pair.target, limits)
        # Corollary 1: above the pivot, the plain intersection gives the strong modulus.
        assert pair.strong_modulus(eps_target, eps_source) == pytest.approx(strong, rel=1e-5)
        assert pair.pivotal_value() <= pair.weak_modulus(eps_source)
        # Corollary 2, of the value found by the program.
        assert strong <= min(eps_target, pair.weak_modulus(eps_source)) * (1 + 1e-5)
        reached[above] += 1

    check()
    assert min(reached[True], reached[False]) >= 3


@given(pairs(), SIZES)
def test_bounds_14_and_15(pair, eps):
    ratio = np.linalg.eigvals(np.linalg.solve(pair.source.matrix, pair.target.matrix)).real.max()
    assert pair.covariance_ratio() == pytest.approx(ratio)
    shift = pair.target_excess_risk(pair.source.center)
    assert pair.covariance_ratio_bound(eps) == pytest.approx(2 * ratio * eps + 2 * shift)
    assert pair.weak_modulus(eps) <= pair.covariance_ratio_bound(eps) * (1 + 1e-12)
    if shift == 0:
        assert pair.covariate_shift_bound(eps) == pytest.approx(pair.weak_modulus(eps))
    elif shift > 1e-6:
        with pytest.raises(ValueError, match="covariance_ratio_bound"):
            pair.covariate_shift_bound(eps)


@given(pairs(), SIZES)
def test_example_3_transfer_exponent_bounds_the_modulus_and_is_tight(pair, up_to):
    constant, rho = pair.transfer_exponent(up_to)
    sharp = pair.sharp_pivotal_value()
    for eps in up_to * np.array([1e-6, 0.01, 0.5]):
        assert pair.weak_modulus(eps) <= (constant * eps ** (1 / rho) + sharp) * (1 + 1e-9)
    assert pair.weak_modulus(up_to) == pytest.approx(constant * up_to ** (1 / rho) + sharp)
    assert rho == (1 if sharp == 0 else 2)


@settings(max_examples=30)
@given(SEEDS, SIZES, st.sampled_from([0.0, 0.01, 0.5]))
def test_bound_12_on_finite_supports(seed, eps, drift):
    rng = np.random.default_rng(seed)
    source, w = rng.standard_normal((6, 2)), rng.standard_normal(2)
    target = source + drift * rng.standard_normal((6, 2))
    pair = LinearPair(source.T @ source / 6, w, target.T @ target / 6, w)
    radius = np.linalg.norm([*source, *target], axis=1).max()
    bound = pair.wasserstein_bound(eps, abs(wasserstein_distance_nd(source, target)), radius)
    assert pair.weak_modulus(eps) <= bound * (1 + 1e-9)


def test_closed_forms_of_the_bounds():
    same = LinearPair([[1]], [2], [[1]], [2])
    assert same.wasserstein_bound(1, distance=0.5, radius=2) == pytest.approx(1 + 8 * 6 * 3 * 0.5)
    pair = LinearPair([[1]], [1], [[4]], [0])  # the weak modulus is 4 (1 + sqrt(eps))^2
    assert pair.theorem1_bound(20, 1) == pytest.approx(16)
    assert pair.theorem3_bound(20, 1, intersects=False) == pytest.approx(16)
    assert pair.theorem3_bound(3, 1, intersects=True, c_outer=6, c_inner=4) == 3
    assert pair.theorem3_bound(3, 1, intersects=False, c_outer=6, c_inner=4) == 2
    assert pair.remark10_rate(n_source=2, n_target=0) == pytest.approx(10)
    assert pair.remark10_rate(n_source=0, n_target=4, noise_variance=2) == 0.5


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-7, 1, 1e7]])
@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize(
    ("source", "target", "weak", "pivot", "sharp"),
    [
        ([1, 1, 0], [1, 0, 1], math.inf, 1, math.inf),
        ([1, 1, 0], [1, 0, 0], 4, 1, 1),
        ([1, 1, 1], [0, 0, 1], 16, 9, 9),
        ([0, 0, 0], [1, 1, 1], math.inf, 0, math.inf),
        ([1, 0, 0], [0, 0, 0], 0, 0, 0),
    ],
)
def test_singular_covariances_in_any_coordinates(source, target, weak, pivot, sharp, rotate, units):
    change = (np.random.default_rng(0).standard_normal((3, 3)) if rotate else np.eye(3)) * units
    pair = LinearPair(
        change.T * source @ change,
        np.linalg.solve(change, [1, 2, 3]),
        change.T * target @ change,
        np.zeros(3),
    )
    found = pair.weak_modulus(1), pair.pivotal_value(), pair.sharp_pivotal_value()
    assert found == pytest.approx((weak, pivot, sharp), abs=1e-8)
    assert pair.strong_modulus(2, 1) == pytest.approx(min(2, weak))
    assert math.isinf(pair.covariance_ratio_bound(1)) == math.isinf(weak)
    assert math.isinf(pair.transfer_exponent().rho) == math.isinf(weak)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearPair([[1, 2], [2, 1]], [0, 0], np.eye(2), [0, 0]), "cov_source.*semidef"),
        (lambda: LinearPair([[1]], [0], [[1]], [np.nan]), "w_target.*finite"),
        (lambda: LinearPair([[1]], [0], np.eye(2), [0, 0]), "same features"),
        (lambda: LinearPair([[1]], [0], [[1]], [0]).weak_modulus(-1), "eps is -1"),
        (lambda: LinearPair([[0]], [0], [[1]], [0]).worst_predictor(1), "infinite"),
        (lambda: LinearPair([[1]], [0], [[1]], [0]).target_excess_risk([1, 2]), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_moduli_take_arrays_which_broadcast():
    pair, eps = LinearPair([[1]], [0.5], [[1]], [0]), np.array([0, 0.04, 1])
    assert pair.weak_modulus(eps) == pytest.approx((0.5 + eps**0.5) ** 2)
    capped = pair.strong_modulus([[0.3], [1]], eps_source=eps)
    assert capped == pytest.approx(np.array([[0.25, 0.3, 0.3], [0.25, 0.49, 1]]))
    blind = LinearPair([[0]], [0], [[1]], [0])
    assert blind.weak_modulus([0, 1]).tolist() == [math.inf] * 2
    assert blind.theorem1_bound([1, 2], 0.1).tolist() == [1, 2]
    with pytest.raises(ValueError, match="eps is -1"):
        pair.weak_modulus([1, -1])
