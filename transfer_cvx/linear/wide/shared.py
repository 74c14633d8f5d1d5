"""One sparse fit to all the domains, and the predictions that it makes for rows left out of it.

A likelihood is expanded about those. About a fit that has seen them, wide rows would seem to have
little noise, and each round would overfit further.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from transfer_cvx._typing import Array
from transfer_cvx.data.evidence import Evidence, evidence_of
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.outcome import Likelihood, Outcome
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.working import SITE_LEVEL
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.iteration import ROUGHLY, Step, flat_predictor, iterate
from transfer_cvx.linear.wide.merging import merge_tiny
from transfer_cvx.linear.wide.regression import Regression, regress
from transfer_cvx.linear.wide.stack import Stack

MAX_SIDE = 15_000
# Each round is a step of Newton's method from predictions that are already close, so few will do.
ROUNDS = 4
# A fit is taken to leave its rows at least this share of their degrees of freedom.
LEAST_SPARE = 0.05


class Shared(NamedTuple):
    """The regression, in its stack's frame; None if no feature or no y varies.

    `fitted` are its predictions for the rows that it has seen.
    """

    stack: Stack
    fit: Regression | None
    fitted: Array

    @property
    def held_out_variance(self) -> float:
        """Of the linear predictor at a new row:  h / (1 - h)  times a typical row's noise."""
        if self.fit is None:
            return 0.0
        found, stack = self.fit.approximation, self.stack
        spare = max(1 - found.freedom / stack.every_row.count, LEAST_SPARE)
        return (1 / spare - 1) * found.noise / stack.precision.mean() * stack.frame.y_unit**2


def stacked(parts: Sequence[Evidence], intercept: bool, outcome: Outcome) -> Stack:
    rows, features = sum(len(part.y) for part in parts), parts[0].X.shape[1]
    if min(rows, features) > MAX_SIDE:
        raise ValueError(
            f"{rows:,} rows by {features:,} features is too large: one of the two must be "
            f"at most {MAX_SIDE:,}. Drop rare features, or sample the sources' rows."
        )
    return Stack.of(parts, intercept, 1.0 if isinstance(outcome, Likelihood) else 0.0)


def shared_fit(
    samples: Sequence[Sample], summaries: Sequence[Moments], outcome: Outcome, intercept: bool
) -> Step[Shared]:
    """Common slopes, a level for each domain, and a held-out prediction for each of `samples`."""

    def update(working: list[Sample], _: Shared | None) -> Step[Shared]:
        stack = stacked(merge_tiny(evidence_of([*working, *summaries]))[0], intercept, outcome)
        design, fit, coef, spare = stack.every_row, None, np.zeros(len(stack.deviations)), 1.0
        if stack.varying[-1] and stack.varying[:-1].any() and design.count >= 1:
            fit = regress(design, design.rows(stack.y))
            coef = fit.approximation.mean * stack.frame.slope_unit
            spare = 1 - fit.approximation.freedom / design.count
        fitted = [rows.X @ coef for rows in working]
        if intercept:
            fitted = _with_levels(working, fitted, isinstance(outcome, Likelihood))
        found = Shared(stack, fit, np.concatenate(fitted))
        return Step(found, held_out(working, fitted, spare, stack.frame))

    return iterate(
        update, samples, outcome, flat_predictor(samples, outcome, intercept), ROUGHLY, ROUNDS
    )


def held_out(
    domains: Sequence[Sample], fitted: Sequence[Array], spare: float, frame: Frame
) -> Array:
    """Leave-one-out predictions of a fit that leaves the share `spare` of the rows' freedom:

    fitted - h / (1 - h) residual,        h / (1 - h) in proportion to  weight |x|^2
    """
    spare = min(max(spare, LEAST_SPARE), 1.0)
    pull = np.concatenate([_precision(rows) * _squared_lengths(rows, frame) for rows in domains])
    eta, y = np.concatenate(fitted), np.concatenate([rows.y for rows in domains])
    return eta - (1 / spare - 1) * pull / (pull.mean() or 1.0) * (y - eta)


def _with_levels(domains: Sequence[Sample], fitted: list[Array], shrunk: bool) -> list[Array]:
    """With each domain's mean residual, `shrunk` to the common one if few events may decide it."""
    mass = np.array([_precision(rows).sum() for rows in domains])
    sums = np.array(
        [_precision(rows) @ (rows.y - f) for rows, f in zip(domains, fitted, strict=True)]
    )
    prior = shrunk / SITE_LEVEL
    levels = (sums + prior * sums.sum() / mass.sum()) / (mass + prior)
    return [part + level for part, level in zip(fitted, levels, strict=True)]


def _precision(rows: Sample) -> Array:
    return rows.relative_weight if rows.observed is None else rows.weights


def _squared_lengths(rows: Sample, frame: Frame) -> Array:
    """Of the rows in the frame. Sparse rows stay so, and lose digits to a large offset."""
    X, origin, scale = rows.X, frame.origin[:-1], frame.shrink[:-1] ** 2
    if not sparse.issparse(X):
        return np.square(X - origin) @ scale
    return np.maximum(X.multiply(X) @ scale - 2 * X @ (origin * scale) + origin**2 @ scale, 0)
