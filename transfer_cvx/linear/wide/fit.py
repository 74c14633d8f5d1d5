"""The wide rule, from rows to the posterior of the target's point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.account import Background
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import LowRank, Posterior
from transfer_cvx.linear.wide.average import average
from transfer_cvx.linear.wide.intercept import fit_level
from transfer_cvx.linear.wide.merging import arrange
from transfer_cvx.linear.wide.repeats import noise_within
from transfer_cvx.linear.wide.spread import settled, spread_of
from transfer_cvx.linear.wide.stack import Stack

MAX_SIDE = 15_000


class Estimate(NamedTuple):
    """The posterior of a point in `frame`, and what is known besides.

    `free` (2, d) is each slope's mean and variance had it no prior. `spread` is the covariance of
    the features, in the frame.
    """

    frame: Frame
    posterior: Posterior
    free: Array
    spread: LowRank
    background: Background


def estimate(target: Sample, sources: Sequence[Sample], intercept: bool) -> Estimate:
    """Average sparse and dense fits to several weightings of the sources, by their evidence.

    The samples have been read, and are finite with positive weights.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(230, 400))
    >>> y = 2 * X[:, 0] + rng.normal(size=230)
    >>> useful, useless = Sample.of(X[:100], y[:100]), Sample.of(X[100:200], 2 * X[100:200, 1])
    >>> own = Sample.of(X[200:], y[200:])
    >>> frame, posterior, *_ = estimate(own, [useful, useless], True)
    >>> round(frame.coefficients(posterior.mean)[1][0]), (posterior.shares > 0.5).tolist()
    (2, [True, False])
    """
    domains, assignment, effect = arrange(target, sources)
    _check_size(sum(len(rows.y) for rows in domains), target.n_features)
    stack = Stack.of(domains, intercept)
    posterior, free, rivals = average(stack)
    spread = spread_of(stack)
    posterior = replace(posterior, covariance=settled(stack, posterior, spread))
    if intercept:
        posterior = _with_level(posterior, *fit_level(stack, posterior, effect))
    coef = stack.frame.coefficients(posterior.mean)[1]
    noise = posterior.noise + noise_within(target, coef) / stack.frame.y_unit**2
    posterior = replace(posterior, noise=noise, shares=assignment @ posterior.shares)
    return Estimate(stack.frame, posterior, free, spread, _background(stack, spread, noise, rivals))


def _check_size(n_rows: int, n_features: int) -> None:
    if min(n_rows, n_features) > MAX_SIDE:
        raise ValueError(
            f"{n_rows:,} rows by {n_features:,} features is too large: one of the two must be "
            f"at most {MAX_SIDE:,}. Drop rare features, or sample the sources' rows."
        )


def _background(stack: Stack, spread: LowRank, noise: float, rivals: list[Posterior]) -> Background:
    """New rows are taken to vary as all the rows do, about the target's mean."""
    first, gain = stack.frame.first_slope, stack.frame.y_unit**2
    rows = LowRank(
        np.pad(spread.factor, ((first, 0), (0, 0))), np.append(np.ones(first), spread.diagonal)
    )
    if not rivals:
        return Background(rows, noise * gain, gain)
    source, alone = rivals
    if stack.intercept:
        gap = np.average((stack.means[1:] - stack.means[0]) / stack.scale, 0, stack.counts[1:])
        doubt = source.low_rank.along(gap[None, :-1])[0] + noise / stack.counts[1:].sum()
        source = _with_level(source, gap[-1] - gap[:-1] @ source.mean, doubt)
        alone = _with_level(alone, 0, 0)
    return Background(rows, noise * gain, gain, source, alone)


def _with_level(slopes: Posterior, level: float, variance: float) -> Posterior:
    """The law of (level, slopes), the two being independent."""
    C = slopes.low_rank
    factor = np.pad(C.factor, ((1, 0), (1, 0)))
    factor[0, 0] = np.sqrt(variance)
    settled = None if C.settled is None else np.pad(C.settled, ((1, 0), (0, 0)))
    covariance = LowRank(factor, np.append(0, C.diagonal), settled)
    return replace(slopes, mean=np.append(level, slopes.mean), covariance=covariance)
