"""How two methods' risks compare, in a way that a few wild fits cannot swamp.

On one draw, the risks a and b have the contrast  g = (a - b) / (a + b),  between -1 and 1.
The draws' contrasts are averaged without their extremes, and  a / b = (1 + g) / (1 - g).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from transfer_cvx._typing import Array

TRIMMED = 0.2  # of the draws, at each end
ERRORS = 2.0  # standard errors either side


class Contrast(NamedTuple):
    """g on one draw, and its variance from having finitely many rows to hold out."""

    value: float
    pool_variance: float = 0.0

    @classmethod
    def of(cls, losses: Array, others: Array, variance: Callable[[Array], float]) -> "Contrast":
        """`variance` gives that of a mean of losses. The delta method turns it into g's."""
        a, b = float(losses.mean()), float(others.mean())
        total = abs(a) + abs(b)
        if not total:
            return cls(0.0)
        return cls((a - b) / total, variance(2 * (b / total * losses - a / total * others) / total))


class Ratio(NamedTuple):
    """One risk over another on a typical draw, with the limits of a 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, contrasts: Sequence[Contrast]) -> "Ratio | None":
        """The standard error is Tukey and McLaughlin's, from the winsorised values."""
        n = len(contrasts)
        if n < 2:
            return None
        values, pool_variances = np.array(sorted(contrasts)).T
        cut = int(TRIMMED * n)
        kept = values[cut : n - cut]
        between = np.clip(values, kept[0], kept[-1]).var() * n / (len(kept) * (len(kept) - 1))
        t = stdtrit(len(kept) - 1, ndtr(ERRORS))
        margin = math.sqrt(t**2 * between + ERRORS**2 * pool_variances[cut : n - cut].mean())
        return cls(*(_ratio(float(kept.mean()) + side * margin) for side in (0, -1, 1)))

    def inverse(self) -> "Ratio":
        return Ratio(*(1 / r if r else math.inf for r in (self.value, self.high, self.low)))


def _ratio(contrast: float) -> float:
    return max(1 + contrast, 0) / (1 - contrast) if contrast < 1 else math.inf
