"""Rows that repeat one observation, such as three scans of one sample, as a single row.

Left apart they predict each other, which passes for proof that there is no noise.
"""

from dataclasses import replace
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array, Matrix
from transfer_cvx.data.containers import as_dense, varies
from transfer_cvx.data.sample import Sample

# Rows of equal y are repeats if their features vary this little, against those of all the rows.
ALIKE = 0.25
# A repeated row counts for at most this many, so that one does not outweigh the rest.
MOST_COPIES = 8

Originals = NDArray[np.intp]


def merged(sample: Sample, labels: Originals, most: int = MOST_COPIES) -> Sample:
    """The rows of each label as their weighted mean row, which counts for at `most` so many."""
    weight, sizes = sample.weights, np.bincount(labels)
    if len(sizes) == sample.count:
        return sample
    mean = averaging(labels, weight)
    total = np.minimum(most / sizes, 1.0) * np.bincount(labels, weight).astype(float)
    first = np.unique(labels, return_index=True)[1]
    return replace(sample.read(first), X=mean @ sample.X, y=mean @ sample.y, weight=total)


def repeats(sample: Sample) -> Originals:
    """A label for each row, which its repeats share.

    If equal y comes with unlike features, as for ratings, only exact copies can be repeats. If
    those ever differ in y, they are real observations.
    """
    labels = np.unique(sample.y, return_inverse=True)[1]
    if labels.max() + 1 == sample.count or _share_within(sample.X, labels) < ALIKE:
        return labels
    firsts: dict[bytes, int] = {}
    keys = (_key(sample.X[at : at + 1]) for at in range(sample.count))
    first = np.array([firsts.setdefault(key, at) for at, key in enumerate(keys)])
    if np.any(sample.y[first] != sample.y):
        return np.arange(sample.count)
    return np.unique(first, return_inverse=True)[1]


def _share_within(X: Matrix, labels: Originals) -> float:
    """A feature's variance among the rows of one label over that among all, on average."""
    n, count = len(labels), labels.max() + 1
    if count == 1:
        return 1.0
    means = averaging(labels, np.ones(n)) @ X
    within = _squares(X - means[labels]) / (n - count)
    if sparse.issparse(X):
        total = (_squares(X) - n * np.square(X.mean(axis=0))) / (n - 1)
    else:
        total = X.var(axis=0, ddof=1)
    varying = varies(total, as_dense(X[:1]).ravel()) & (total > 0)
    return float(np.mean(within[varying] / total[varying])) if varying.any() else 1.0


def _squares(X: Matrix) -> Array:
    return np.asarray((X * X).sum(axis=0)).ravel()


def averaging(labels: Originals, weight: Array) -> Matrix:
    """The matrix that takes each label's weighted mean."""
    shares = weight / np.bincount(labels, weight)[labels]
    return sparse.csr_array((shares, (labels, np.arange(len(labels)))))


def _key(row: Matrix) -> bytes:
    """The same for equal rows, however they are stored."""
    if sparse.issparse(row):
        row.sum_duplicates()
        row.eliminate_zeros()
        return blake2b(row.indices.astype(np.intp).tobytes() + row.data.tobytes()).digest()
    return blake2b((row + 0.0).tobytes()).digest()
