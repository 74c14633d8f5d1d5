"""One domain's data, gathered in a single pass while its categories are still being found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._threads import borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.cells import GAP, Cells, Columns, Term
from transfer_cvx.data.containers import MAX_FEATURES, as_dense
from transfer_cvx.data.moments import CONSTANT, Moments, merge, varies
from transfer_cvx.data.sample import Rows
from transfer_cvx.linear.route import may_be_wide

TARGET_CELLS = 20_000_000  # a larger target is reduced to moments, as a source is
WIDE_CELLS = 100_000_000
THREADED_FEATURES = 500

Data = TypeVar("Data", bound=Rows | Moments)


@dataclass(frozen=True)
class Counts:
    """Rows used, how many of them lack a feature, and rows skipped for lack of y or weight."""

    rows: int
    incomplete: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class EncodedDomain:
    """Rows or their moments, with one column for each of `terms`."""

    terms: tuple[Term, ...]
    data: Rows | Moments
    counts: Counts

    @cached_property
    def mean(self) -> Array:
        if isinstance(self.data, Moments):
            return self.data.mean[:-1]
        return np.average(self.data.X, axis=0, weights=self.data.sample_weight)

    def varies(self) -> NDArray[np.bool_]:
        if isinstance(self.data, Moments):
            return self.data.variance[:-1] > 0
        return varies(np.var(self.data.X - self.data.X[0], axis=0), self.mean)

    def empty_columns(self) -> list[str]:
        means = zip(self.terms, self.mean, strict=True)
        return [term.column for term, mean in means if term.level == GAP and mean > 1 - CONSTANT]

    def moments(self) -> Moments:
        data = self.data if isinstance(self.data, Moments) else Moments.from_arrays(*self.data)
        return replace(data, feature_names=tuple(term.name for term in self.terms))

    def over(self, terms: Sequence[Term]) -> "EncodedDomain":
        """The same data under other terms. One that never occurred here is a column of zeros."""
        if tuple(terms) == self.terms:
            return self
        return EncodedDomain(
            tuple(terms), _mapped(self.data, _selection(self.terms, terms)), self.counts
        )


class Tally:
    """Takes one domain's batches. Rows are held only while the fit may need them."""

    def __init__(self, columns: Columns, is_target: bool) -> None:
        self._columns, self._is_target = columns, is_target
        self._numbers = [Term(name) for name in columns.numbers]
        self._indicators: dict[Term, int] = {}
        self._held: list[tuple[Cells, Array, Array | None]] = []
        self._reduced: Moments | None = None
        self._stand_in = np.zeros(0)
        self.rows = self.incomplete = self.skipped = 0

    @property
    def _terms(self) -> tuple[Term, ...]:
        return (*self._numbers, *self._indicators)

    def add(self, cells: Cells, y: Array, weights: Array | None, elsewhere: int) -> None:
        """Take a batch, when the other domains have given `elsewhere` rows so far."""
        usable = ~np.isnan(y) if weights is None else ~np.isnan(y) & (weights > 0)
        if not usable.all():
            self.skipped += int((~usable).sum())
            cells, y = cells[usable], y[usable]
            weights = None if weights is None else weights[usable]
        if not len(y):
            return
        if not self.rows:
            # Any value would do until the mean is known, but one near it loses no digits.
            self._stand_in = np.nan_to_num(np.fmax.reduce(cells.numbers))
        self.rows += len(y)
        self.incomplete += int(cells.gaps().sum())
        for term in cells.indicators():
            self._indicators.setdefault(term, len(self._indicators))
        self._held.append((cells, y, weights))
        check_categories(list(self._indicators))
        if self._reduced or not self._worth_holding(self.rows + elsewhere):
            self._reduce()

    def finish(self) -> EncodedDomain:
        """The domain, with each gap in a numeric column filled by the domain's own mean."""
        counts = Counts(self.rows, self.incomplete, self.skipped)
        domain = EncodedDomain(self._terms, self._reduced or self._rows(), counts)
        place = {term: at for at, term in enumerate(domain.terms)}
        gapped = [Term(term.column) for term in self._indicators if term.level == GAP]
        holed = [term for term in gapped if term in place]
        if not holed:
            return domain
        values, gaps = [place[t] for t in holed], [place[Term(t.column, GAP)] for t in holed]
        observed = 1 - domain.mean[gaps]
        shift = (domain.mean[values] - self._stand_in[values]) / np.maximum(observed, CONSTANT)
        size = len(place)
        refill = sparse.eye_array(size) + sparse.coo_array((shift, (values, gaps)), (size, size))
        return replace(domain, data=_mapped(domain.data, refill))

    def _worth_holding(self, total: int) -> bool:
        width = len(self._numbers) + len(self._indicators)
        # Twice the width allows for the categories that only other domains have.
        if may_be_wide(total, 2 * width) and total * width <= WIDE_CELLS:
            return True
        return self._is_target and self.rows * width <= TARGET_CELLS

    def _rows(self) -> Rows:
        cells, y, weights = zip(*self._held, strict=True)
        self._held = []
        blocks = [part.matrix(self._indicators, self._stand_in) for part in cells]
        X = np.vstack([as_dense(block) for block in blocks])
        return Rows(X, np.concatenate(y), None if weights[0] is None else np.concatenate(weights))

    def _reduce(self) -> None:
        terms = self._terms
        check_limit(len(terms))
        # Between small products BLAS's threads spin, on the cores that the parsers need.
        with borrow_blas_threads(2 if len(terms) < THREADED_FEATURES else 1):
            fresh = Moments.from_batches(
                (cells.matrix(self._indicators, self._stand_in), y, weights)
                for cells, y, weights in self._held
            )
        if self._reduced and self._reduced.n_features < len(terms):
            self._reduced = _mapped(
                self._reduced, sparse.eye_array(len(terms), self._reduced.n_features)
            )
        self._reduced = merge(self._reduced, fresh)
        self._held = []


def check_limit(features: int) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"the columns give {features:,} features after encoding, over the limit of "
            f"{MAX_FEATURES:,} for this many rows or for a summary; use --features or --drop"
        )


def check_categories(terms: Sequence[Term]) -> None:
    """Refuse runaway categories, which would otherwise pass for a wide table."""
    columns = [term.column for term in terms if term.level]
    if len(columns) > MAX_FEATURES:
        raise ValueError(
            f"the categories give more than the limit of {MAX_FEATURES:,} features, most of them "
            f"from column {mode(columns)!r}; leave it out with --drop, or merge rare values"
        )


def _selection(have: Sequence[Term], want: Sequence[Term]) -> sparse.sparray:
    place = {term: at for at, term in enumerate(have)}
    pairs = np.array([(at, place[t]) for at, t in enumerate(want) if t in place], np.intp)
    return sparse.coo_array((np.ones(len(pairs)), pairs.reshape(-1, 2).T), (len(want), len(have)))


def _mapped(data: Data, matrix: sparse.sparray) -> Data:
    """The data with each row x of features replaced by `matrix @ x`."""
    if isinstance(data, Rows):
        return data._replace(X=(matrix.tocsr() @ data.X.T).T)
    check_limit(matrix.shape[0])
    full = sparse.block_diag([matrix, np.ones((1, 1))], format="csr")
    scatter = full @ (full @ data.scatter).T
    return replace(data, mean=full @ data.mean, scatter=scatter, feature_names=None)
