"""The paper's population quantities for linear regression with squared loss."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from transfer_cvx._typing import Array
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.farthest import farthest, nearest_to_axis
from transfer_cvx.theory.bounds import TheoremBounds, elementwise, non_negative

# Two predictors are the same if they differ by under 1e-12 of their size; this is its square.
ROUNDING = 1e-24


class TransferExponent(NamedTuple):
    """`weak_modulus(eps) <= constant * eps ** (1 / rho) + sharp_pivotal_value()`."""

    constant: float
    rho: float


class LinearPair(TheoremBounds):
    """A source and a target distribution, as linear regression sees them.

    Parameters
    ----------
    cov_source, cov_target : array of shape (p, p)
        `E[x x']` in each domain; either may be singular. For an intercept, let x start with 1.
    w_source, w_target : array of shape (p,)
        A best linear predictor in each domain.

    Attributes
    ----------
    source, target : Ellipsoid
        Each domain's best predictors. `source.with_bound(eps)` is Definition 2's `H_P(eps)`.

    Examples
    --------
    A source that sees the second feature a quarter as much as the target does:

    >>> pair = LinearPair([[1, 0], [0, 0.25]], [1, 1], [[1, 0], [0, 1]], [1, 1])
    >>> round(pair.weak_modulus(0.1), 9), pair.strong_modulus(0.2, 0.1), pair.pivotal_value()
    (0.4, 0.2, 0.0)

    The moduli and Theorem 1's bound take arrays too:

    >>> pair.strong_modulus(0.2, [0.01, 0.1])
    array([0.04, 0.2 ])
    """

    def __init__(
        self, cov_source: ArrayLike, w_source: ArrayLike, cov_target: ArrayLike, w_target: ArrayLike
    ) -> None:
        self.source = _minimisers("source", cov_source, w_source)
        self.target = _minimisers("target", cov_target, w_target)
        if len(self.source.center) != len(self.target.center):
            raise ValueError(
                f"w_source has {len(self.source.center)} coefficients and w_target "
                f"{len(self.target.center)}; give both domains the same features."
            )

    def source_excess_risk(self, w: ArrayLike) -> float:
        """Definition 1 under the source."""
        return self.source.squared_distance(self._coefficients(w))

    def target_excess_risk(self, w: ArrayLike) -> float:
        """Definition 1 under the target."""
        return self.target.squared_distance(self._coefficients(w))

    @elementwise
    def weak_modulus(self, eps: float) -> float:
        """Definition 3: the worst excess target risk among those of excess source risk `eps`.

        It is infinite if the target sees a direction to which the source is blind.
        """
        return farthest(self.target, self.source.with_bound(non_negative("eps", eps)))[0]

    def worst_predictor(self, eps: float) -> Array:
        """Coefficients that attain `weak_modulus(eps)`."""
        point = farthest(self.target, self.source.with_bound(non_negative("eps", eps)))[1]
        if point is None:
            raise ValueError("The weak modulus is infinite here, so no predictor attains it.")
        return point.copy()

    @elementwise
    def strong_modulus(self, eps_target: float, eps_source: float) -> float:
        """Definition 4. For a convex class, Corollary 2 holds with equality."""
        sizes = non_negative("eps_target", eps_target), non_negative("eps_source", eps_source)
        return self.theorem1_bound(*sizes)

    def pivotal_value(self) -> float:
        """Definition 5: the least excess target risk among the source's best predictors."""
        return nearest_to_axis(self.target, self.source)

    def sharp_pivotal_value(self) -> float:
        """Remark 2: the greatest excess target risk among the source's best predictors."""
        return self.weak_modulus(0.0)

    def set_sizes(self, target_set: Ellipsoid, source_set: Ellipsoid) -> tuple[float, float]:
        """The least `eps_target` and `eps_source` for which Definition 7 (ii) holds of two sets."""
        return farthest(self.target, target_set)[0], farthest(self.source, source_set)[0]

    def covariance_ratio(self) -> float:
        """The largest ratio of target to source variance over directions, as in (13)."""
        return self._stretched(1.0)

    def covariate_shift_bound(self, eps: float) -> float:
        """Bound (14) on the weak modulus, which needs one best predictor for both domains."""
        self._require_covariate_shift("(14)")
        return self._stretched(eps)

    def covariance_ratio_bound(self, eps: float) -> float:
        """Bound (15) on the weak modulus, for any pair."""
        return 2 * self._stretched(eps) + 2 * self._shift

    def transfer_exponent(self, up_to: float = 1.0) -> TransferExponent:
        """Example 3: the least exponent, and its least constant for `eps` at most `up_to`.

        The exponent is 1 under covariate shift, and otherwise 2, since the target risk then has
        a slope at the source's best predictor. Both are infinite if the weak modulus is.
        """
        if not 0 < up_to < math.inf:
            raise ValueError(f"up_to is {up_to}; give a finite excess risk above 0.")
        ratio = self.covariance_ratio()
        if ratio == math.inf:
            return TransferExponent(math.inf, math.inf)
        if self._covariate_shift:
            return TransferExponent(ratio, 1.0)
        # The modulus is convex in sqrt(eps), so the steepest chord is the longest.
        return TransferExponent((self.weak_modulus(up_to) - self._shift) / math.sqrt(up_to), 2.0)

    def wasserstein_bound(self, eps: float, distance: float, radius: float) -> float:
        """Bound (12) on the weak modulus, which needs one regression function for both domains.

        `distance` is the Euclidean Wasserstein-1 distance between the domains' features, whose
        norm must be at most `radius`. Example 4's class is taken as the least ball of
        coefficients that holds `H_P(eps)`, which makes predictors bounded and Lipschitz.
        """
        self._require_covariate_shift("(12)")
        size = len(self.source.center)
        norm = Ellipsoid.from_root(np.zeros(size), np.eye(size), 0.0)
        squared_norm = farthest(norm, self.source.with_bound(non_negative("eps", eps)))[0]
        gap = non_negative("radius", radius) * non_negative("distance", distance)
        return eps + (8 * squared_norm * gap if gap else 0.0)

    def remark10_rate(self, n_source: int, n_target: int, noise_variance: float = 1.0) -> float:
        """Remark 10's rate, which bounds the risk only up to a constant factor."""
        source, target = (
            noise_variance * len(self.source.center) / n if non_negative(name, n) else math.inf
            for name, n in {"n_source": n_source, "n_target": n_target}.items()
        )
        return min(target, self._stretched(source) + 2 * self._shift)

    def _coefficients(self, w: ArrayLike) -> Array:
        if np.shape(w) != self.source.center.shape:
            raise ValueError(f"w has shape {np.shape(w)}; give {self.source.center.shape}.")
        return np.asarray(w, float)

    @cached_property
    def _shift(self) -> float:
        return self.target_excess_risk(self.source.center)

    @property
    def _covariate_shift(self) -> bool:
        size = abs(self.target.root) @ (abs(self.target.center) + abs(self.source.center))
        return bool(self._shift <= ROUNDING * (size @ size))

    def _require_covariate_shift(self, bound: str) -> None:
        if not self._covariate_shift:
            raise ValueError(
                f"Bound {bound} needs w_source to be best for the target too, but its excess "
                f"target risk is {self._shift:.3g}; use covariance_ratio_bound."
            )

    def _stretched(self, eps: float) -> float:
        """`covariance_ratio() * eps`, in the limit where one is 0 and the other infinite."""
        ball = Ellipsoid.from_root(self.target.center, self.source.root, non_negative("eps", eps))
        return farthest(self.target, ball)[0]


def _minimisers(domain: str, cov: ArrayLike, w: ArrayLike) -> Ellipsoid:
    try:
        return Ellipsoid(np.asarray(w, float), np.asarray(cov, float), 0.0)
    except ValueError as error:
        raise ValueError(f"w_{domain} (center) and cov_{domain} (matrix): {error}") from None
