"""Many groups with few rows for their features: they share the wide rule's sparse prior.

One sparse fit to all the rows finds the large coefficients. Only those may differ among groups, so
the hierarchy is learnt on their features, with the held-out effect of the others as an offset.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx._typing import Array, Places
from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.outcome import Likelihood, Outcome
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.groups.lines import Lines
from transfer_cvx.linear.groups.mixed import MixedModel
from transfer_cvx.linear.iteration import by_domain
from transfer_cvx.linear.posterior import LowRank
from transfer_cvx.linear.route import FEATURES
from transfer_cvx.linear.targets import COMMON
from transfer_cvx.linear.wide.shared import Shared, shared_fit


def wide_lines(
    groups: Sequence[Sample], origins: Array, outcome: Outcome, intercept: bool
) -> tuple[Lines, MixedModel]:
    """About these `origins`, for groups that have been read; and the hierarchy behind them."""
    shared, held_out = shared_fit(groups, [], outcome, intercept)
    common, errors, large = _sparse_fit(shared)
    small = common.copy()
    small[large] = 0
    narrowed, centre = [], origins[COMMON] @ small
    each = zip(groups, by_domain(held_out, groups), by_domain(shared.fitted, groups), strict=True)
    for rows, left_out, fitted in each:
        offset, X = rows.X @ small - centre + left_out - fitted, as_dense(rows.X[:, large])
        if isinstance(outcome, Likelihood):
            narrowed.append(replace(rows, X=X, offset=rows.offsets + offset))
        else:
            narrowed.append(replace(rows, X=X, y=rows.y - offset))
    model = MixedModel.of(narrowed, outcome, intercept)
    ranks = np.minimum(model.sites.rows, len(small) + intercept)
    found = model.lines(ranks).at(origins[:, large])

    C, kept = found.posterior.low_rank, np.append(0, 1 + large)
    mean, diagonal = (
        np.column_stack([origins @ small - centre, np.tile(small, (len(origins), 1))]),
        np.zeros((len(origins), len(small) + 1)),
    )
    mean[:, kept] += found.posterior.mean
    # The hierarchy does not know that its features were chosen among many. The sparse fit does.
    mean[:, 1 + large] += common[large] - found.coef[COMMON]
    diagonal[:, kept], spread = C.variances(), np.zeros(len(small) + 1)
    spread[kept] = found.spread
    errors = np.tile(errors, (len(origins), 1))
    errors[:, large] = np.sqrt(diagonal[:, 1 + large])
    if isinstance(outcome, Likelihood):  # for least squares the offset's error is in the noise
        diagonal[:, 0] += shared.held_out_variance
    covariance = LowRank(np.zeros((*mean.shape, 0)), diagonal)
    posterior = replace(found.posterior, mean=mean, covariance=covariance)
    return Lines(
        origins, posterior, found.variances, spread, np.array([mean[:, 1:], errors])
    ), model


def _sparse_fit(shared: Shared) -> tuple[Array, Array, Places]:
    """The common slopes, their standard errors, and the places of the large ones."""
    frame, d = shared.stack.frame, len(shared.stack.deviations)
    if shared.fit is None:
        return np.zeros(d), np.zeros(d), np.zeros(1, np.intp)
    found = shared.fit.approximation
    strongest = np.argsort(-abs(found.mean) * shared.stack.deviations, kind="stable")
    large = np.sort(strongest[: np.clip(len(shared.fit.found), 1, FEATURES[0])])
    errors = np.sqrt(found.covariance().variances()) * frame.slope_unit
    return found.mean * frame.slope_unit, errors * shared.stack.varying[:-1], large
