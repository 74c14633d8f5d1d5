"""The uncertainty of a fit, in the user's units, and the intervals that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from transfer_cvx._typing import Array
from transfer_cvx.geometry.linalg import factor
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow import Estimate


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

    @classmethod
    def around(cls, point: Array, estimate: Estimate, frame: Frame) -> "Spread":
        """The estimate's spread about `point`, which is wider the further that is from its mean."""
        root = np.vstack([factor(estimate.covariance).root, estimate.mean - point]).T
        level = root[:1] / frame.shrink[-1] if frame.intercept else 0 * root[:1]
        root = np.vstack([level, root[frame.intercept :] * frame.slope_unit[:, None]])
        noise = float(estimate.noise / frame.shrink[-1] ** 2)
        return cls(frame.origin[:-1], root, np.zeros(len(root) - 1), noise, estimate.dof)

    def slope_scale(self) -> Array:
        return np.sqrt(np.square(self.factor[1:]).sum(axis=1) + self.variance)

    def prediction_scale(self, X: Array) -> Array:
        offset = X - self.center
        fitted = np.square(self.factor[0] + offset @ self.factor[1:]).sum(axis=1)
        return np.sqrt(fitted + np.square(offset) @ self.variance + self.noise)

    def quantile(self, level: float) -> float:
        """How many scales either side of the centre hold this share of the law."""
        if not 0 < level < 1:
            raise ValueError(f"level={level!r} must lie between 0 and 1, such as 0.95.")
        return float(stdtrit(self.dof, (1 + level) / 2))
