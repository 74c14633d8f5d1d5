"""A second look that gives outlying target rows less weight, if the noise is plainly heavy-tailed.

This is the only part of the default estimate that needs the target's rows. It steadies the slopes
of a small sample, but the goal is still the least-squares fit, outliers included. So it fades as
the sample grows, and the intercept mostly keeps its first value.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Table, as_dense
from transfer_cvx.linear.frame import Frame, LeastSquares
from transfer_cvx.linear.narrow.average import Estimate

# Standard errors by which the residuals' kurtosis must pass a Gaussian's: after allowing for each
# row's pull on the fit, which can hide an outlier, and before, as that allowance is rough.
EVIDENT, PLAIN = 3.5, 1.5
# Weights are those of a Student t law with one degree of freedom for this many rows.
ROWS_PER_DOF = 15
MIN_ROWS, MAX_ROWS = 8, 1000
KEPT_INTERCEPT = 0.7


def resist_outliers(
    first: Estimate,
    frame: Frame,
    target: LeastSquares,
    rows: Table,
    estimate: Callable[[LeastSquares], Estimate],
) -> Estimate:
    """`first`, or `estimate` of the reweighted rows. Intervals keep the noise of all rows."""
    n = len(rows)
    if not MIN_ROWS <= n < MAX_ROWS or (target.exact and target.rank < n):
        return first
    X, y, given = rows.read(slice(None))
    given = np.ones(n) if given is None else given / given.mean()
    design = frame.design(as_dense(X))
    squares = (frame.response(y) - design.dot(first.mean)) ** 2 * given
    if squares.sum() < 1e-9:
        return first
    leverage = np.einsum("ij,ij->i", design @ first.covariance, design) * given / first.noise
    free = np.maximum(1 - leverage, 0.1)
    strength = min(_excess_kurtosis(squares / free) - EVIDENT, _excess_kurtosis(squares) - PLAIN, 1)
    if strength <= 0:
        return first
    strength *= 1 - n / MAX_ROWS
    held_out = squares / free**2  # as if each row had been left out of the fit
    weights = given / (1 + strength * ROWS_PER_DOF * held_out / held_out.sum())
    refit = frame.fit(Moments.from_arrays(X, y, weights))
    second = estimate(replace(refit, effective_count=target.effective_count))
    mean = second.mean.copy()
    mean[0] += frame.intercept * KEPT_INTERCEPT * (first.mean[0] - mean[0])
    return replace(first, mean=mean, shares=second.shares)


def _excess_kurtosis(squares: Array) -> float:
    """In standard errors, by the mean and variance that it has in a Gaussian sample."""
    n = len(squares)
    kurtosis = n * squares.dot(squares) / squares.sum() ** 2
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    return float(kurtosis - 3 * (n - 1) / (n + 1)) / math.sqrt(variance)
