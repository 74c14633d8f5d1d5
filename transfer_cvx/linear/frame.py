"""Coordinates that are free of the user's units, and each domain's least-squares fit in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.moments import Moments
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.linalg import factor

# A column whose spread is below this share of its mean varies by rounding alone.
CONSTANT = 1e-14
# Residual variance below this share of y's is rounding too: the fit is exact.
EXACT = 1e-13


@dataclass(frozen=True)
class LeastSquares:
    """One domain's fit. The empirical excess risk of `w` is `|root (w - center)|^2`.

    `inverse` is a right inverse of `root`, `residual` the mean squared residual, `count` the
    number of rows and `effective_count` what they are worth under unequal weights.
    """

    center: Array
    root: Array
    inverse: Array
    residual: float
    exact: bool
    count: int
    effective_count: float

    @property
    def rank(self) -> int:
        return len(self.root)

    def ellipsoid(self, bound: float) -> Ellipsoid:
        return Ellipsoid.from_root(self.center, self.root, bound)


@dataclass(frozen=True)
class Frame:
    """Columns, y last, are `(value - origin) * shrink`; a point is (intercept, slopes) in them.

    Without an intercept the origin is 0 and a point is the slopes alone. A column that varies in
    no domain has `shrink` 0, which gives it no coefficient.
    """

    origin: Array
    shrink: Array
    intercept: bool

    @classmethod
    def around(cls, main: Moments, others: Sequence[Moments], intercept: bool) -> "Frame":
        """Centred on `main`, with features scaled by their spread over `others`.

        Their many rows know a feature's spread better than a few target rows, which seldom show
        its tails. `main` sets the scale where `others` barely vary.
        """
        variance = own = _variance(main, intercept)
        if others:
            spread = _variance(others[0], intercept)
            if len(others) > 1:
                within = np.array([_variance(other, intercept) for other in others])
                share = np.array([other.count for other in others], dtype=float)
                share /= share.sum()
                means = np.array([other.mean for other in others])
                between = np.square(means - share @ means) * intercept
                spread = share @ (within + between) * ((own > 0) | within.any(axis=0))
            variance = np.maximum(spread, own / 2)
        # The response takes the main domain's scale: a wild source must not drown its noise.
        variance[-1] = own[-1] or variance[-1] or main.mean[-1] ** 2 or 1.0
        shrink = np.where(variance > 0, variance, np.inf) ** -0.5
        return cls(main.mean if intercept else np.zeros_like(main.mean), shrink, intercept)

    def fit(self, moments: Moments | None) -> LeastSquares:
        """Least squares; of several solutions, the least in the domain's own standard units."""
        if moments is None:
            size = len(self.origin) - 1 + self.intercept
            nothing = np.zeros((0, size))
            return LeastSquares(np.zeros(size), nothing, nothing.T, 1.0, False, 0, 0.0)
        shrink = self.shrink * (_variance(moments, self.intercept) > 0)
        mean = (moments.mean - self.origin) * self.shrink
        products = moments.scatter * (shrink / moments.weight) * shrink[:, None]
        if not self.intercept:
            products += np.outer(mean, mean)
        gram = factor(products[:-1, :-1], moments.count - self.intercept)
        explained = products[-1, :-1].dot(gram.inverse)
        center, root, inverse = gram.inverse.dot(explained), gram.root, gram.inverse
        residual = products[-1, -1] - explained.dot(explained)
        rounding = EXACT * ((products[-1, -1] + products.diagonal()[:-1].dot(center**2)) or 1.0)
        if self.intercept:
            center = np.concatenate(([mean[-1] - mean[:-1].dot(center)], center))
            root, inverse = _bordered(root, mean[:-1]), _bordered(inverse, -mean[:-1].dot(inverse))
        return LeastSquares(
            center,
            root,
            inverse,
            float(max(residual, rounding)),
            bool(residual <= rounding),
            moments.count,
            moments.effective_count,
        )

    def design(self, X: Array) -> Array:
        """Rows of features in these coordinates, behind a column of ones if there is one."""
        Z = np.ones((len(X), X.shape[1] + self.intercept))
        np.multiply(X - self.origin[:-1], self.shrink[:-1], out=Z[:, self.intercept :])
        return Z

    def response(self, y: Array) -> Array:
        return (y - self.origin[-1]) * self.shrink[-1]

    @property
    def rank(self) -> int:
        """The rank of a design in which no varying column is collinear with others."""
        return int(np.count_nonzero(self.shrink[:-1])) + self.intercept

    @property
    def slope_unit(self) -> Array:
        """What a slope of 1 in these coordinates is in the user's units."""
        return np.where(self.shrink[:-1] > 0, self.shrink[:-1] / self.shrink[-1], 1.0)

    def coefficients(self, point: Array) -> tuple[float, Array]:
        """A point as (intercept, slopes) in the user's units."""
        slopes = point[self.intercept :] * self.slope_unit
        if not self.intercept:
            return 0.0, slopes
        level = self.origin[-1] + point[0] / self.shrink[-1]
        return float(level - self.origin[:-1].dot(slopes)), slopes

    def point(self, intercept: float, slopes: Array) -> Array:
        """The inverse of `coefficients`."""
        level = (intercept + self.origin[:-1].dot(slopes) - self.origin[-1]) * self.shrink[-1]
        return np.append([level] * self.intercept, slopes / self.slope_unit)

    def in_user_units(self, ellipsoid: Ellipsoid) -> Ellipsoid:
        """The same set of predictors, intercept first, with its bound in y's units squared."""
        intercept, center = self.coefficients(ellipsoid.center)
        root = ellipsoid.root[:, self.intercept :] / (self.slope_unit * self.shrink[-1])
        if self.intercept:
            ones = ellipsoid.root[:, :1]
            center = np.append(intercept, center)
            root = np.hstack([ones, root + ones * self.origin[:-1]])
        return Ellipsoid.from_root(center, root, float(ellipsoid.bound / self.shrink[-1] ** 2))


def _variance(moments: Moments, centred: bool) -> Array:
    variance, square = moments.scatter.diagonal() / moments.weight, moments.mean**2
    return variance * (variance > CONSTANT**2 * square) if centred else variance + square


def _bordered(block: Array, top: Array) -> Array:
    """The matrix [[1, top], [0, block]]."""
    matrix = np.zeros((block.shape[0] + 1, block.shape[1] + 1))
    matrix[0, 0], matrix[0, 1:], matrix[1:, 1:] = 1, top, block
    return matrix
