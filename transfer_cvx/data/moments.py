"""All that least squares needs to know of one domain."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Table, column_order

MAX_FEATURES = 10_000
T = TypeVar("T")


def check_width(n_features: int) -> None:
    """Refuse a d-by-d matrix too large to factor, before it is allocated."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"{n_features:,} features are more than the limit of {MAX_FEATURES:,} for moments. "
            "Drop features or merge rare categories. With more features than rows, pass the "
            "rows themselves to TransferRegressor().fit, which needs no moments."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """Mergeable sufficient statistics of one domain's rows.

    Weights are relative within a domain: multiplying them all by a constant changes no fit.

    Attributes
    ----------
    count : int
        Rows of positive weight.
    weight, weight_squared : float
        Sum of the weights, and of their squares.
    mean : ndarray of shape (d + 1,)
        Weighted means of the features, then of y.
    scatter : ndarray of shape (d + 1, d + 1)
        Weighted sums of products of deviations from `mean`.
    feature_names : tuple of str, or None
        Column names. Named moments are merged and fitted by name, not by position.

    Examples
    --------
    >>> both = Moments.from_arrays([[0], [1]], [1, 3]) + Moments.from_arrays([[2]], [5])
    >>> both.count, both.mean.tolist()
    (3, [1.0, 3.0])
    """

    count: int
    weight: float
    weight_squared: float
    mean: Array
    scatter: Array
    feature_names: tuple[str, ...] | None = None

    @classmethod
    def from_arrays(cls, X: Any, y: Any, sample_weight: Any = None) -> "Moments":
        """Summarise an array, data frame or sparse matrix `X` (n, d) and `y` (n,) in one pass."""
        return cls.from_batches([(X, y, sample_weight)])

    @classmethod
    def from_batches(cls, batches: Iterable[tuple[Any, ...]]) -> "Moments":
        """Summarise batches `(X, y)` or `(X, y, sample_weight)`, holding one at a time."""
        total = None
        for batch in batches:
            total = merge(total, summarise_batch(*batch))
        return require_rows(total)

    @classmethod
    def from_dask(cls, data: Any, y: Any, sample_weight: Any = None) -> "Moments":
        """Summarise a Dask data frame or array where it lies, by tree reduction.

        For a data frame, `y` and `sample_weight` name columns and the rest are the features.
        For an array, they are arrays with one value per row.
        """
        from transfer_cvx.data.distributed import reduce_partitions

        return require_rows(reduce_partitions(data, y, sample_weight))

    @property
    def n_features(self) -> int:
        return len(self.mean) - 1

    @property
    def effective_count(self) -> float:
        """Kish's effective number of rows: `count` if the weights are equal, else fewer."""
        return self.weight * (self.weight / self.weight_squared)

    def __repr__(self) -> str:
        return f"<Moments of {self.count:,} rows and {self.n_features:,} features>"

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan, Golub and LeVeque's update)."""
        if not isinstance(other, Moments):
            return NotImplemented
        other = other.aligned_with(self)
        weight = self.weight + other.weight
        gap, share = other.mean - self.mean, other.weight / weight
        return Moments(
            self.count + other.count,
            weight,
            self.weight_squared + other.weight_squared,
            self.mean + share * gap,
            self.scatter + other.scatter + np.outer(gap, gap * (self.weight * share)),
            self.feature_names or other.feature_names,
        )

    def __radd__(self, other: int) -> "Moments":
        """Let `sum` start from its 0."""
        return self if other == 0 else NotImplemented

    def with_weight(self, total: float) -> "Moments":
        """The same rows with their weights rescaled to sum to `total`."""
        factor = total / self.weight
        squared = self.weight_squared * factor**2
        return replace(self, weight=total, weight_squared=squared, scatter=self.scatter * factor)

    def aligned_with(self, other: "Moments") -> "Moments":
        """These moments with their columns in `other`'s order."""
        names = other.feature_names
        order = column_order(self.feature_names, names, self.n_features, other.n_features)
        return self if order is None else self.of_columns(order, names)

    def of_columns(self, columns: Any, names: tuple[str, ...] | None = None) -> "Moments":
        """The moments of the features at these positions, and of y."""
        keep = np.append(columns, -1)
        scatter = self.scatter[np.ix_(keep, keep)]
        return replace(self, mean=self.mean[keep], scatter=scatter, feature_names=names)


def summarise_batch(X: Any, y: Any, sample_weight: Any = None) -> Moments | None:
    """A batch's moments, or None if it is empty or weighs nothing."""
    from transfer_cvx.data.scan import scan

    return scan(Table.of(X, y, sample_weight)).get(None) if len(y) or np.shape(X)[0] else None


def merge(*parts: Moments | None) -> Moments | None:
    present = [part for part in parts if part is not None]
    return sum(present[1:], present[0]) if present else None


def require_rows(sample: T | None) -> T:
    if sample is None:
        raise ValueError("There are no rows, or every weight is zero; give at least one row.")
    return sample
