"""Each subset's risk on one domain: on its rows, and forecast for new ones."""

from dataclasses import dataclass, replace

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.quadratic import Quadratic

# The risk, in variances of y, given to a fit with no spare rows: any other fit is preferred.
NO_FORECAST = 1e6


@dataclass(frozen=True)
class SubsetScores:
    """Each subset's least-squares `points` on one domain, scored from moments alone."""

    whole: Quadratic
    points: Array
    risks: Array

    @property
    def rows(self) -> int:
        return round(self.whole.effective_count)

    @property
    def size(self) -> int:
        return len(self.risks)

    def apart(self, point: Array) -> Array:
        """The mean squared difference between each subset's predictions and those of `point`."""
        return np.square((self.points - point) @ self.whole.root.T).sum(axis=1)

    def distances(self, index: int) -> Array:
        # A difference of squared residuals is their difference times their sum, and this is the
        # variance of that product if both are Gaussian.
        apart, risks = self.apart(self.points[index]), self.risks
        return apart * abs(2 * (risks + risks[index]) - apart) + (risks - risks[index]) ** 2


def forecast(target: SubsetScores, source: SubsetScores, ranks: Array) -> SubsetScores:
    """Each subset's risk on new target rows, by the better of two fits.

    One is the target's own, with `ranks` parameters. The other is the source's with its level and
    scale refitted, which a few rows can judge. For k parameters fitted to n rows, and with the
    source's least risk g counted as one more row:

        risk = (n residual + g) / m * (1 + k / m),        m = n - k + 1
    """
    whole = target.whole
    guess = min(source.risks.min(), 1.0)  # the target's y has variance 1 in the frame

    def risks(points: Array, parameters: Array | int) -> Array:
        residual = whole.residual + replace(target, points=points).apart(whole.center)
        spare = np.maximum(target.rows - parameters, 0) + 1
        noise = (target.rows * residual + guess) / spare
        return np.where(spare > 1, noise * (1 + parameters / spare), NO_FORECAST)

    rescaled = _rescaled(source.points, whole)
    own, borrowed = risks(target.points, ranks), risks(rescaled, whole.first_slope + 1)
    points = np.where((own < borrowed)[:, None], target.points, rescaled)
    return SubsetScores(whole, points, np.minimum(own, borrowed))


def _rescaled(points: Array, target: Quadratic) -> Array:
    """Each point with the intercept, and the factor on its slopes, of least target risk."""
    first = target.first_slope
    slopes, root = points[:, first:], target.root[first:, first:]
    predictions = slopes @ root.T
    variance = np.square(predictions).sum(axis=1)
    factor = predictions @ (root @ target.slopes) / np.where(variance > 0, variance, np.inf)
    return np.array([target.with_slopes(scaled) for scaled in factor[:, None] * slopes])
