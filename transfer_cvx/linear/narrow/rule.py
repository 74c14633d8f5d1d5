"""The narrow rule from end to end: an average over priors, made again if rows are outlying."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow.average import average
from transfer_cvx.linear.narrow.outliers import reweighted, with_robust_slopes
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic


def estimate(
    target: Quadratic, sources: Sequence[Quadratic], frame: Frame, rows: Sample | None = None
) -> Posterior:
    """The posterior of the target's point. `rows` are the target's, if they are at hand."""
    # Errors that the rows may have missed widen the posterior. They do not move its slopes, since
    # a target that is simply less noisy would then be shrunk too far. They do move its level,
    # which a sample that misses the large errors of a skewed outcome understates.
    unseen, noisier = target.unseen_noise, target
    if unseen > 1:
        target = replace(target, squares=target.squares / unseen)
    first = _over_varying_columns(target, sources, frame)
    if unseen > 1 and frame.intercept:
        level = _over_varying_columns(noisier, sources, frame).mean[0]
        first = replace(first, mean=np.append(level, first.mean[1:]))
    robust = None if rows is None else reweighted(target, rows, first, frame)
    if robust is not None:
        first = with_robust_slopes(first, _over_varying_columns(robust, sources, frame), frame)
    return replace(
        first, covariance=first.dense * unseen, noise=first.noise * unseen * target.row_noise
    )


def _over_varying_columns(
    target: Quadratic, sources: Sequence[Quadratic], frame: Frame
) -> Posterior:
    """The average, in which a column that never varies has no part, and so the slope 0."""
    constant = frame.first_slope + np.flatnonzero(frame.shrink[:-1] == 0)
    if not len(constant):
        return average(target, sources)
    p = len(target.center)
    kept = np.delete(np.arange(p), constant)
    if len(kept) == frame.first_slope:  # the priors need one slope, if only an idle one
        kept = np.arange(len(kept) + 1)
    found = average(target.of_coordinates(kept), [s.of_coordinates(kept) for s in sources])
    mean, covariance = np.zeros(p), np.zeros((p, p))
    mean[kept], covariance[np.ix_(kept, kept)] = found.mean, found.dense
    mean[constant] = covariance[constant] = covariance[:, constant] = 0
    return replace(found, mean=mean, covariance=covariance)
