"""The target's level: its own mean response, shrunk towards what the sources predict."""

import numpy as np
from scipy.special import softmax

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.candidates import Candidate
from transfer_cvx.linear.wide.stack import Stack

# The variance of the target's own shift, against a row's error variance: none half the time.
_SHIFTS = np.r_[0, np.geomspace(0.03, 3e4, 13)]
_LOG_PRIOR = np.log(np.r_[1, 0.3 * 0.7 ** np.arange(13)])


def fit_level(stack: Stack, answer: Candidate, y_unit: float) -> tuple[Array, float, float]:
    """A central point, the prediction there and its standard error, in the user's units."""
    mass = np.bincount(stack.domain, stack.weight)
    sizes = mass**2 / np.maximum(np.bincount(stack.domain, stack.weight**2), 1e-300)
    if not stack.intercept:
        return stack.means[0, :-1], 0.0, 0.0
    center = stack.means[0] if sizes[0] else sizes @ stack.means / sizes.sum()
    if not y_unit:
        return center[:-1], center[-1], 0.0
    if not sizes[0] or len(sizes) == 1:
        return center[:-1], center[-1], y_unit * np.sqrt(answer.noise / (sizes[0] or sizes.sum()))

    apart = (stack.means[1:] - center) / stack.scale
    gaps = apart[:, -1] - apart[:, :-1] @ answer.coef
    residual = stack.design(np.ones(len(sizes))).rows(stack.y - stack.values @ answer.coef)
    noise = np.maximum(np.bincount(stack.domain, residual**2)[1:] / mass[1:], answer.noise)
    # Sources whose levels disagree show how far another domain's level may lie.
    sampling = noise / sizes[1:]
    between = max(np.var(gaps, ddof=1) - sampling.mean(), 0) if len(gaps) > 1 else 0
    precision = 1 / (sampling + between)
    gap, offset = (precision @ part / precision.sum() for part in (gaps, apart[:, :-1]))
    slopes = np.sum((offset @ answer.factor) ** 2) + offset**2 @ answer.variance
    own = answer.noise / sizes[0]
    total = own + 1 / precision.sum() + between + slopes + answer.noise * _SHIFTS
    chances = softmax(_LOG_PRIOR - (np.log(total) + gap**2 / total) / 2)
    pull = chances @ (own / total)
    variance = own * (1 - pull) + gap**2 * chances @ (own / total - pull) ** 2
    return center[:-1], center[-1] + y_unit * pull * gap, y_unit * np.sqrt(variance)
