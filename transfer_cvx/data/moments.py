"""All that least squares needs to know of one domain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import check_width, column_order
from transfer_cvx.data.distributed import map_reduce
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.scan import scan

# A column whose standard deviation is below this share of its mean varies by rounding alone.
CONSTANT = 1e-13
T = TypeVar("T")


def varies(variance: Array, mean: Array) -> NDArray[np.bool_]:
    """Which columns of these variances and means are not constant."""
    return variance > (CONSTANT * mean) ** 2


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
        return require_rows(map_reduce(summarise_batch, merge, data, y, sample_weight))

    @property
    def n_features(self) -> int:
        return len(self.mean) - 1

    @property
    def effective_count(self) -> float:
        """Kish's effective number of rows: `count` if the weights are equal, else fewer."""
        return self.weight * (self.weight / self.weight_squared)

    @cached_property
    def variance(self) -> Array:
        """Of each feature, then of y; 0 for a constant column."""
        variance = self.scatter.diagonal() / self.weight
        return np.where(varies(variance, self.mean), variance, 0.0)

    def __repr__(self) -> str:
        return f"<Moments of {self.count:,} rows and {self.n_features:,} features>"

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan, Golub and LeVeque's update)."""
        if not isinstance(other, Moments):
            return NotImplemented
        other = other.with_columns(self.feature_names, self.n_features)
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

    def with_columns(self, names: tuple[str, ...] | None, n_features: int) -> "Moments":
        """These moments with their columns in the order of `names`."""
        order = column_order(self.feature_names, names, self.n_features, n_features)
        return self if order is None else self.of_columns(order, names)

    def of_columns(self, columns: Any, names: tuple[str, ...] | None = None) -> "Moments":
        """The moments of the features at these positions, and of y."""
        keep = np.append(columns, -1)
        scatter = self.scatter[np.ix_(keep, keep)]
        return replace(self, mean=self.mean[keep], scatter=scatter, feature_names=names)


def summarise(domains: Sequence[Sample | Moments]) -> list[Moments]:
    """Each domain's moments, from one pass over the rows of those that have none yet."""
    samples = [domain for domain in domains if isinstance(domain, Sample)]
    found = iter(_scanned(samples) if samples else [])
    return [next(found) if isinstance(domain, Sample) else domain for domain in domains]


def _scanned(samples: Sequence[Sample]) -> list[Moments]:
    check_width(samples[0].n_features)
    threads, totals = scan(samples), []
    for at, sample in enumerate(samples):
        parts = []
        for sums in (thread.pop(at) for thread in threads if at in thread):
            with np.errstate(invalid="ignore", over="ignore"):
                mean, scatter = sums.mean_and_scatter()
            # NaN and infinity reach the sums, so the rows are searched only if there is one.
            if not np.isfinite(scatter.trace()):
                sample.refuse_non_finite()
                raise ValueError(
                    "X, y or the weights are too large to square (1e150); rescale them."
                )
            weights = float(sums.weight), float(sums.weight_squared)
            parts.append(Moments(sums.count, *weights, mean, scatter, sample.feature_names))
        totals.append(require_rows(merge(*parts)))
    return totals


def summarise_batch(X: Any, y: Any, sample_weight: Any = None) -> Moments | None:
    """A batch's moments, or None if it is empty or weighs nothing."""
    if not (len(y) or np.shape(X)[0]):
        return None
    sample = Sample.of(X, y, sample_weight).select()
    return _scanned([sample])[0] if sample.count else None


def pool(domains: Sequence[Moments]) -> Moments:
    """One domain out of several, in which every row counts alike."""
    if len(domains) == 1:
        return domains[0]
    domains = [
        domain.with_columns(domains[0].feature_names, domains[0].n_features) for domain in domains
    ]
    rows, means = (
        np.array([d.effective_count for d in domains]),
        np.array([d.mean for d in domains]),
    )
    total = float(rows.sum())
    mean = means[0] + rows @ (means - means[0]) / total
    scatter = (means - mean).T * rows @ (means - mean)
    for n, domain in zip(rows, domains, strict=True):
        scatter += domain.scatter * (n / domain.weight)
    names = next((d.feature_names for d in domains if d.feature_names), None)
    return Moments(sum(d.count for d in domains), total, total, mean, scatter, names)


def merge(*parts: Moments | None) -> Moments | None:
    present = [part for part in parts if part is not None]
    return sum(present[1:], present[0]) if present else None


def require_rows(sample: T | None) -> T:
    if sample is None:
        raise ValueError("There are no rows, or every weight is zero; give at least one row.")
    return sample
