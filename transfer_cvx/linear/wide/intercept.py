"""The target's level: its own mean response, shrunk towards what the sources predict."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from transfer_cvx.linear.narrow.models import UNKNOWN_ERROR
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.wide.models import Model
from transfer_cvx.linear.wide.stack import Stack

# The variance of the target's own shift, against a row's error variance: none half the time.
_SHIFTS = np.r_[0, np.geomspace(0.03, 3e4, 13)]
_LOG_PRIOR = np.log(np.r_[1, 0.3 * 0.7 ** np.arange(13)])


def fit_level(stack: Stack, slopes: Posterior, models: Sequence[Model]) -> tuple[float, float]:
    """The mean and variance of the response at the target's mean features, in `stack.frame`.

    There the target's own mean response is 0, with variance `own`. The sources predict `gap`:

        gap ~ N(0, total)        total = own + the prediction's variance + noise * shift
        level = gap * E[own / total],  averaged over the shift's posterior
    """
    own, domains = slopes.noise / stack.parts[0].level_rows, len(stack.parts)
    stated = zip(slopes.shares[domains:], (model.level for model in models), strict=True)
    share, level = max(((s, level) for s, level in stated if level is not None), default=(0, None))
    if level is not None and share > slopes.shares[1:domains].sum():
        gap, doubt = level, UNKNOWN_ERROR * slopes.noise
    elif domains > 1 and stack.varying[-1]:
        gap, doubt = _of_sources(stack, slopes)
    else:
        return 0.0, own
    total = own + doubt + slopes.noise * _SHIFTS
    if not total.all():
        return 0.0, own
    chances = softmax(_LOG_PRIOR - (np.log(total) + gap**2 / total) / 2)
    pull = chances @ (own / total)
    variance = own * (1 - pull) + gap**2 * chances @ (own / total - pull) ** 2
    return pull * gap, variance


def _of_sources(stack: Stack, slopes: Posterior) -> tuple[float, float]:
    """The sources' prediction at the target's mean features, and its variance."""
    apart = (stack.means[1:] - stack.means[0]) / stack.scale
    gaps = apart[:, -1] - apart[:, :-1] @ slopes.mean
    residual = stack.every_row.rows(stack.y - stack.values @ slopes.mean)
    counts, sizes = np.transpose([(part.count, part.level_rows) for part in stack.parts[1:]])
    noise = np.maximum(np.bincount(stack.domain, residual**2)[1:] / counts, slopes.noise)
    # Sources whose levels disagree show how far another domain's level may lie.
    sampling = noise / sizes
    between = max(np.var(gaps, ddof=1) - sampling.mean(), 0) if len(gaps) > 1 else 0
    precision = 1 / (sampling + between)
    gap, offset = (precision @ part / precision.sum() for part in (gaps, apart[:, :-1]))
    return gap, 1 / precision.sum() + between + slopes.low_rank.along(offset[None])[0]
