"""Random regression problems that meet Section 4.1.2's assumptions, and their confidence events.

Features have norm at most 1 and the noise is Gaussian with variance 1.
"""

import math

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from transfer_cvx import Moments, Rows, TransferRegressor
from transfer_cvx.geometry.farthest import farthest
from transfer_cvx.linear.calibration import PaperConstants
from transfer_cvx.theory import LinearPair

TAU = 0.05
PAPER = PaperConstants(c0=1.0, noise_variance=1.0)


def proposition_8_eps(d, n):
    return PAPER.c0 * (d + math.log(1 / TAU)) / n


def sphere(rng, n, d):
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


class Problem:
    def __init__(self, pair, source, target):
        self.pair, self.source, self.target = pair, source, target

    def fit(self, method, calibration=PAPER, **options):
        model = TransferRegressor(
            method, tau=TAU, calibration=calibration, fit_intercept=False, **options
        )
        return model.fit_moments(Moments.from_arrays(*self.source), self.target)


def make_problem(seed, d, n_source, n_target, shift):
    """`shift` is the source's excess target risk, in units of the target's Proposition 8 eps."""
    rng = np.random.default_rng(seed)
    roots = [rng.uniform(0.3, 1, (d, 1)) * np.linalg.qr(sphere(rng, d, d))[0] for _ in "PQ"]
    covariances = [root.T @ root / d for root in roots]
    w, step = rng.standard_normal((2, d))
    step *= math.sqrt(shift * proposition_8_eps(d, n_target) / (step @ covariances[1] @ step))
    samples = []
    for root, n, truth in zip(roots, (n_source, n_target), (w + step, w), strict=True):
        X = sphere(rng, n, d) @ root
        samples.append(Rows(X, X @ truth + rng.standard_normal(n)))
    return Problem(LinearPair(covariances[0], w + step, covariances[1], w), *samples)


def for_all_problems(check, shifts, examples=150, dimensions=(1, 2, 3, 5)):
    problems = st.builds(
        make_problem,
        st.integers(0, 2**32),
        st.sampled_from(dimensions),
        st.sampled_from([3000, 100]),
        st.sampled_from([60, 200]),
        st.sampled_from(shifts),
    )
    for_all(problems, check, examples)


def for_all(problems, check, examples):
    # No shrinking: a problem is little more than its seed, and mutants are meant to fail.
    options = settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    options(given(problems)(check))()


def holds_all_within(confidence_set, risk, eps):
    """Whether H(eps), under the excess risk `risk`, lies in the set."""
    return farthest(confidence_set, risk.with_bound(eps))[0] < confidence_set.bound


def is_weak_set(confidence_set, risk):
    """Definition 7 (i). The inclusion is strict, so it also holds a little above the fit's risk."""
    return holds_all_within(confidence_set, risk, risk.squared_distance(confidence_set.center))


def assert_often_enough(events, promised):
    assert binomtest(sum(events), len(events), promised, alternative="less").pvalue > 1e-3, (
        "too rare"
    )
