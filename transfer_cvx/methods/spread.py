"""The uncertainty of a fit, in the user's units, and the intervals that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from transfer_cvx._typing import Array


@dataclass(frozen=True)
class Spread:
    """Squared scales of Student t laws with `dof` degrees of freedom.

    The errors of (the prediction at `center`, the slopes) have `factor @ factor.T`, plus
    `variance` on the slopes' diagonal. A new response adds `noise`.
    """

    center: Array
    factor: Array
    variance: Array
    noise: float
    dof: float

    def slope_margin(self, level: float) -> Array:
        return self._quantile(level) * np.sqrt(np.square(self.factor[1:]).sum(1) + self.variance)

    def prediction_margin(self, X: Any, level: float) -> Array:
        offset = X - self.center
        fitted = np.square(self.factor[0] + offset @ self.factor[1:]).sum(1)
        fitted += np.square(offset) @ self.variance
        return self._quantile(level) * np.sqrt(fitted + self.noise)

    def _quantile(self, level: float) -> float:
        if not 0 < level < 1:
            raise ValueError(f"level={level!r} must lie between 0 and 1, such as 0.95.")
        return float(stdtrit(self.dof, (1 + level) / 2))
