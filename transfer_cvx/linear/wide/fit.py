"""The wide rule, from rows to the posterior of the target's point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import LowRank, Posterior, mix
from transfer_cvx.linear.wide.design import positive_eigenpairs
from transfer_cvx.linear.wide.intercept import fit_level
from transfer_cvx.linear.wide.merging import arrange
from transfer_cvx.linear.wide.search import search
from transfer_cvx.linear.wide.stack import Stack

MAX_SIDE = 15_000
_DIRECTIONS = 32


def estimate(target: Sample, sources: Sequence[Sample], intercept: bool) -> tuple[Frame, Posterior]:
    """Average sparse-plus-dense fits to several weightings of the sources, by their evidence.

    The samples have been read, and are finite with positive weights. The posterior is of a point
    in the returned frame.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(230, 400))
    >>> y = 2 * X[:, 0] + rng.normal(size=230)
    >>> useful, useless = Sample.of(X[:100], y[:100]), Sample.of(X[100:200], 2 * X[100:200, 1])
    >>> frame, posterior = estimate(Sample.of(X[200:], y[200:]), [useful, useless], True)
    >>> round(frame.coefficients(posterior.mean)[1][0]), (posterior.shares > 0.5).tolist()
    (2, [True, False])
    """
    domains, assignment = arrange(target, sources)
    _check_size(sum(len(rows.y) for rows in domains), target.n_features)
    stack = Stack.of(domains, intercept)
    posterior = _slopes(stack)
    if intercept:
        posterior = _with_level(posterior, *fit_level(stack, posterior))
    return stack.frame, replace(posterior, shares=assignment @ posterior.shares)


def _check_size(n_rows: int, n_features: int) -> None:
    if min(n_rows, n_features) > MAX_SIDE:
        raise ValueError(
            f"{n_rows:,} rows by {n_features:,} features is too large: one of the two must be "
            f"at most {MAX_SIDE:,}. Drop rare features, or sample the sources' rows."
        )


def _slopes(stack: Stack) -> Posterior:
    """The mixture of the weightings' posteriors. A constant feature's slope is exactly 0."""
    varying = stack.varying[:-1]
    if not (stack.varying[-1] and varying.any()):
        zeros, shares = np.zeros(len(varying)), np.zeros(len(stack.counts))
        noise = float(stack.weight @ stack.y**2 / max(stack.counts.sum(), 1))
        return Posterior(zeros, LowRank(zeros[:, None], zeros), noise, stack.dof, shares)
    mixture = mix(*search(stack))
    C = _truncated(mixture.low_rank)
    return replace(mixture, covariance=LowRank(C.factor, np.where(varying, C.diagonal, 0)))


def _truncated(C: LowRank) -> LowRank:
    """The factor's leading principal directions; the diagonal keeps each variance as it was."""
    main = C.factor @ positive_eigenpairs(C.factor.T @ C.factor)[1][:, -_DIRECTIONS:]
    rest = np.maximum(np.sum(C.factor**2, axis=1) - np.sum(main**2, axis=1), 0)
    return LowRank(main, C.diagonal + rest)


def _with_level(slopes: Posterior, level: float, variance: float) -> Posterior:
    """The law of (level, slopes), the two being independent."""
    C = slopes.low_rank
    factor = np.pad(C.factor, ((1, 0), (1, 0)))
    factor[0, 0] = np.sqrt(variance)
    covariance = LowRank(factor, np.append(0, C.diagonal))
    return replace(slopes, mean=np.append(level, slopes.mean), covariance=covariance)
