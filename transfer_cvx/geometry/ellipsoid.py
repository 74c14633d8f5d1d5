"""The shape of every confidence set for linear regression."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array

if TYPE_CHECKING:
    import cvxpy


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The set `{w : (w - center)' matrix (w - center) <= bound}`.

    Parameters
    ----------
    center : array of shape (p,)
    matrix : array of shape (p, p)
        Symmetric and positive semidefinite. The set is unbounded along its null space.
    bound : float
        At least 0. Infinity makes the set the whole space.

    Attributes
    ----------
    root : ndarray of shape (rank, p)
        A factor with `root.T @ root == matrix`, which keeps twice the digits of `matrix`.

    Examples
    --------
    >>> disc = Ellipsoid([0, 0], [[1, 0], [0, 1]], 4)
    >>> disc.contains([1, 1]), disc.squared_distance([3, 0])
    (True, 9.0)
    """

    center: Array
    matrix: Array
    bound: float
    root: Array = field(default=None, repr=False, kw_only=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if self.root is not None:
            return
        center, matrix = np.array(self.center, float), np.array(self.matrix, float)
        if center.ndim != 1 or matrix.shape != 2 * center.shape:
            raise ValueError(
                f"center has shape {center.shape} and matrix {matrix.shape}; give (p,) and (p, p)."
            )
        if not (np.isfinite(center).all() and np.isfinite(matrix).all() and self.bound >= 0):
            raise ValueError("center and matrix must be finite, and bound at least 0.")
        diagonal = matrix.diagonal()
        root = factor(matrix).root
        if (abs(root.T @ root - matrix) > 1e-8 * np.sqrt(abs(np.outer(diagonal, diagonal)))).any():
            raise ValueError("matrix must be symmetric and positive semidefinite, like X'X.")
        vars(self).update(center=center, matrix=matrix, bound=float(self.bound), root=root)

    @classmethod
    def from_root(cls, center: Array, root: Array, bound: float) -> "Ellipsoid":
        """The set `{w : |root (w - center)|^2 <= bound}`; `root` must have full row rank."""
        return cls(center, root.T.dot(root), bound, root=root)

    def with_bound(self, bound: float) -> "Ellipsoid":
        return Ellipsoid(self.center, self.matrix, bound, root=self.root)

    def squared_distance(self, point: ArrayLike) -> float:
        """`(point - center)' matrix (point - center)`."""
        image = self.root.dot(np.subtract(point, self.center))
        return float(image.dot(image))

    def contains(self, point: ArrayLike, rtol: float = 1e-6) -> bool:
        """Whether `point` is in the set, allowing `rtol` of the bound for rounding."""
        return self.squared_distance(point) <= self.bound * (1 + rtol)

    def constraints(self, w: Any) -> "list[cvxpy.Constraint]":
        """The set as cvxpy constraints on the expression `w`, of shape (p,).

        The constraint is a norm against 1, which solvers judge alike in any units.
        """
        import cvxpy as cp

        if self.bound == np.inf or not len(self.root):
            return []
        if self.bound == 0:
            rows = self.root / np.linalg.norm(self.root, axis=1, keepdims=True)
            return [rows @ (w - self.center) == 0]
        return [cp.norm(self.root / np.sqrt(self.bound) @ (w - self.center)) <= 1]
