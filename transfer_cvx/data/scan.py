"""The one pass over rows: split by domain, sum products and validate, on every core."""

import operator
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._threads import borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.moments import Moments, check_width
from transfer_cvx.data.sample import (
    FOLD,
    Rows,
    Table,
    as_dense,
    block_rows,
    stored_width,
    take_rows,
)

MAX_DOMAINS = 2_000
MIN_BLOCKS_PER_THREAD = 2
WINDOW_ROWS = 1 << 16
# Above this share of non-zeros, a dense product of one block beats a sparse one.
DENSE_ENOUGH = 0.1


def scan(table: Table, labels: NDArray[Any] | None = None) -> dict[Hashable, Moments]:
    """The moments of each label's rows; with no labels, of all rows under the key None."""
    check_width(table.width)
    n, step = len(table), block_rows(len(table), stored_width(table.X))
    with borrow_blas_threads(n // (step * MIN_BLOCKS_PER_THREAD)) as threads:
        shares = [range(n * k // threads, n * (k + 1) // threads) for k in range(threads)]
        if threads == 1:
            parts = [_scan_share(table, labels, shares[0], step)]
        else:
            with ThreadPoolExecutor(threads) as pool:
                parts = list(pool.map(lambda rows: _scan_share(table, labels, rows, step), shares))
    # NaN and infinity reach the sums, so the rows are searched only when there is one to find.
    if not all(np.isfinite(m.scatter.trace()) for part in parts for m in part.values()):
        table.refuse_non_finite()
        raise ValueError("X, y or the weights are too large to square (1e150); rescale them.")
    totals = parts[0]
    for part in parts[1:]:
        for label, moments in part.items():
            totals[label] = totals[label] + moments if label in totals else moments
    return totals


def split_by_label(labels: NDArray[Any]) -> Iterator[tuple[Hashable, NDArray[np.intp] | None]]:
    """Each distinct label with its positions, or with None if it is the only one."""
    rest = None
    for _ in range(MAX_DOMAINS):
        label = labels.item(0)
        try:
            same = labels == labels[0]
        except TypeError:  # pandas.NA refuses to be compared
            label = None
        if label is None or not same[0]:
            raise ValueError("sample_domain has missing labels; give every row a domain.")
        if same.all():
            yield label, rest
            return
        inside, outside = np.flatnonzero(same), np.flatnonzero(~same)
        yield label, inside if rest is None else rest[inside]
        labels, rest = labels[outside], outside if rest is None else rest[outside]
    raise _too_many_domains()


def _too_many_domains() -> ValueError:
    return ValueError(
        f"sample_domain has more than the limit of {MAX_DOMAINS:,} labels. "
        "Check that it holds domains, not measurements or row numbers, or merge small domains."
    )


def _scan_share(
    table: Table, labels: NDArray[Any] | None, share: range, step: int
) -> dict[Hashable, Moments]:
    sums: dict[Hashable, _Sums] = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for label, block in _blocks_by_label(labels, share, step):
            rows = table.read(block)
            if rows.sample_weight is not None and not rows.sample_weight.all():
                rows = take_rows(rows, rows.sample_weight > 0)
            if len(rows.y):
                if label not in sums:
                    sums[label] = _Sums(rows)
                sums[label].add(rows)
            del rows  # before the next block is read
            if len(sums) > MAX_DOMAINS:
                raise _too_many_domains()
        return {label: total.moments(table.names) for label, total in sums.items()}


def _blocks_by_label(
    labels: NDArray[Any] | None, share: range, step: int
) -> Iterator[tuple[Hashable, slice | NDArray[np.intp]]]:
    """Blocks of one label each. Labels are sorted over a window, so that blocks stay full."""
    window = step * max(WINDOW_ROWS // step, 1)
    for start in share[::window]:
        stop = min(start + window, share.stop)
        for label, index in (
            [(None, None)] if labels is None else split_by_label(labels[start:stop])
        ):
            rows = range(start, stop) if index is None else index + start
            for at in range(0, len(rows), step):
                block = rows[at : at + step]
                if isinstance(block, range) or block[-1] - block[0] == len(block) - 1:
                    yield label, slice(int(block[0]), int(block[-1]) + 1)
                else:
                    yield label, block


class _Sums:
    """Running sums of products of one domain's deviations from a fixed origin."""

    def __init__(self, first: Rows) -> None:
        X, y, weights = take_rows(first, slice(None, None, len(first.y) // 256 + 1))
        share = np.ones(len(y)) if weights is None else weights
        share = share / share.sum()
        center = share @ X
        # Sums of squares about 0 lose the digits of (mean / spread)^2. Only columns that would
        # lose more than one are moved, so most blocks go to BLAS as they are and sparse columns
        # stay sparse.
        far = center**2 > 0.9 * (share @ (X * X))
        self.origin: Array = np.append(center * far, share @ y)
        self.moved = bool(far.any())
        self.count, self.weight, self.weight_squared = 0, 0.0, 0.0
        self.gram = np.zeros((len(center), len(center)))
        self.cross = np.zeros((2, len(center)))  # X against y and against 1
        self.corner = np.zeros(2)  # y against the same

    def add(self, rows: Rows) -> None:
        X, y, weights = rows
        n = len(y)
        if sparse.issparse(X) and X.nnz > DENSE_ENOUGH * n * X.shape[1]:
            X = X.toarray()
        if self.moved:
            X = self._from_origin(X)
        edge = np.empty((2, n))
        np.subtract(y, self.origin[-1], out=edge[0])
        edge[1] = 1
        if weights is not None:
            root = np.sqrt(weights)
            X, edge = X * root[:, None], edge * root
        # NumPy sends X'X to the symmetric rank-k update. `dot` frees the interpreter lock even
        # for a small result, unlike `@`, but would copy a strided block.
        times = np.dot if isinstance(X, np.ndarray) and X.flags.forc else operator.matmul
        self.gram += as_dense(times(X.T, X))
        self.cross += times(edge, X)
        self.corner += np.dot(edge, edge[0])
        self.weight += n if weights is None else weights.sum()
        self.count += n
        self.weight_squared += n if weights is None else weights @ weights

    def _from_origin(self, X: Any) -> Any:
        origin, (n, d) = self.origin[:-1], X.shape
        if sparse.issparse(X):
            return X - sparse.csr_array(np.ones((n, 1))) @ sparse.csr_array(origin[None])
        if X.flags.c_contiguous and n % FOLD == 0:  # short rows make slow loops, so fold them
            return (X.reshape(-1, FOLD * d) - np.tile(origin, FOLD)).reshape(n, d)
        return X - origin

    def moments(self, names: tuple[str, ...] | None) -> Moments:
        weight = float(self.weight)
        drift = np.append(self.cross[1], self.corner[1]) / weight
        scatter = np.outer(drift, drift)
        scatter *= -weight
        scatter[:-1, :-1] += self.gram
        scatter[-1] += np.append(self.cross[0], self.corner[0])
        scatter[:, -1] = scatter[-1]
        mean = self.origin + drift
        return Moments(self.count, weight, float(self.weight_squared), mean, scatter, names)
