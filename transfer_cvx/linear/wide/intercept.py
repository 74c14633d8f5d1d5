"""The target's level: its own mean response, shrunk towards what the sources predict."""

import numpy as np
from scipy.special import softmax

from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.wide.stack import Stack

# The variance of the target's own shift, against a row's error variance: none half the time.
_SHIFTS = np.r_[0, np.geomspace(0.03, 3e4, 13)]
_LOG_PRIOR = np.log(np.r_[1, 0.3 * 0.7 ** np.arange(13)])


def fit_level(stack: Stack, slopes: Posterior, effect: float) -> tuple[float, float]:
    """The mean and variance of the response at the target's mean features, in `stack.frame`.

    There the target's own mean response is 0, with variance `own`, which its design `effect`
    multiplies. The sources predict `gap`:

        gap ~ N(0, total)        total = own + the prediction's variance + noise * shift
        level = gap * E[own / total],  averaged over the shift's posterior
    """
    mass = np.bincount(stack.domain, stack.weight)
    sizes = mass**2 / np.bincount(stack.domain, stack.weight**2)
    own = effect * slopes.noise / sizes[0]
    if len(sizes) == 1 or not stack.varying[-1]:
        return 0.0, own

    apart = (stack.means[1:] - stack.means[0]) / stack.scale
    gaps = apart[:, -1] - apart[:, :-1] @ slopes.mean
    residual = stack.every_row.rows(stack.y - stack.values @ slopes.mean)
    noise = np.maximum(np.bincount(stack.domain, residual**2)[1:] / mass[1:], slopes.noise)
    # Sources whose levels disagree show how far another domain's level may lie.
    sampling = noise / sizes[1:]
    between = max(np.var(gaps, ddof=1) - sampling.mean(), 0) if len(gaps) > 1 else 0
    precision = 1 / (sampling + between)
    gap, offset = (precision @ part / precision.sum() for part in (gaps, apart[:, :-1]))
    from_slopes = slopes.low_rank.along(offset[None])[0]
    total = own + 1 / precision.sum() + between + from_slopes + slopes.noise * _SHIFTS
    chances = softmax(_LOG_PRIOR - (np.log(total) + gap**2 / total) / 2)
    pull = chances @ (own / total)
    variance = own * (1 - pull) + gap**2 * chances @ (own / total - pull) ** 2
    return pull * gap, variance
