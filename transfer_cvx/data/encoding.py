"""How a table's columns become a model's features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array
from transfer_cvx.data.cells import GAP, SPARSE_BEYOND, WORDS, Cells, Columns, Labels, Term, meaning
from transfer_cvx.data.containers import as_dense, spans


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become a model's features.

    Attributes
    ----------
    y : str
        The column that the model predicts.
    terms : tuple of Term
        The features, in the model's order.
    means : ndarray of shape (d,)
        Their means in the target, which stand in for gaps and for unseen categories.
    baselines : tuple of Term
        Known categories that have no feature: the others are measured against them.
    by_meaning : bool
        Whether `02` is the category `2`, and `True` is `1`. Not so in files of format version 1.
    """

    y: str
    terms: tuple[Term, ...]
    means: Array
    baselines: tuple[Term, ...] = ()
    by_meaning: bool = True

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.terms)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms)

    @property
    def known(self) -> tuple[Term, ...]:
        """The terms and the baselines."""
        return (*self.terms, *self.baselines)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        return places_by_column(self.terms)

    @cached_property
    def _levels(self) -> dict[Term, str]:
        """The known categories, each under the form in which a cell is compared with it."""
        return {
            Term(t.column, self.key(t.level)): t.level for t in self.known if t.level is not None
        }

    def key(self, level: str) -> str:
        """The form in which categories are compared."""
        return meaning(level) if self.by_meaning else level

    def _respelt(self, column: str, labels: Labels) -> Labels:
        """The labels as the fit spelt them. None or NA is a gap unless the fit had it."""
        levels = [
            self._levels.get(Term(column, self.key(level)), GAP if level in WORDS else level)
            for level in labels.levels
        ]
        return Labels(levels, labels.codes)

    def features(
        self, cells: Cells, own_means: Array | None = None
    ) -> tuple[Array, NDArray[np.bool_]]:
        """The model's X for these rows, and which of them have a category unseen in the fit.

        `own_means`, of shape (n, d), fill each row's missing numbers in place of `means`.
        """
        cells = replace(cells, labels=[*map(self._respelt, self.columns.categories, cells.labels)])
        numbers = [at for at, term in enumerate(self.terms) if term.level is None]
        others = [at for at, term in enumerate(self.terms) if term.level is not None]
        indicators = {self.terms[at]: place for place, at in enumerate(others)}
        X = cells.matrix(indicators, (self.means if own_means is None else own_means)[..., numbers])
        X, order = as_dense(X), numbers + others
        if order != sorted(order):
            X = X[:, np.argsort(order)]
        known, unseen = {*indicators, *self.baselines}, np.zeros(len(cells), bool)
        for column, (levels, codes) in zip(self.columns.categories, cells.labels, strict=True):
            unknown = np.array([Term(column, level) not in known for level in levels])
            if not unknown.any():
                continue
            X[np.ix_(unknown[codes], self._places[column])] = self.means[self._places[column]]
            unseen |= (unknown & (np.array(levels, object) != GAP))[codes]
        return X, unseen

    def matrix(self, cells: Cells, means: Array | None = None, places: Any = None) -> Any:
        """`features` of any number of rows, sparse if there are many categories.

        Row i's missing numbers are those of `means[places[i]]`, if `means` is given.
        """
        thin = len(self.terms) > SPARSE_BEYOND * (len(self._places) + 1)
        if len(cells) and not (thin or cells.gaps().any()):  # blocks would save no memory
            return self.features(cells)[0]
        blocks = [np.zeros((0, len(self.terms)))]
        for span in spans(len(cells), len(self.terms)):
            X, _ = self.features(cells[span], None if means is None else means[places[span]])
            blocks.append(sparse.csr_array(X) if thin else X)
        return sparse.vstack(blocks, format="csr") if thin and len(cells) else np.vstack(blocks)


def terms_of(names: Sequence[str] | None, encoding: Encoding | None) -> tuple[Term, ...]:
    """A model's features as terms. With no encoding, each is a column of numbers."""
    return encoding.terms if encoding else tuple(map(Term, names or ()))


def columns_of(terms: Sequence[Term]) -> Columns:
    numbers = dict.fromkeys(term.column for term in terms if term.level is None)
    categories = dict.fromkeys(term.column for term in terms if term.column not in numbers)
    return Columns(tuple(numbers), tuple(categories))


def places_by_column(terms: Sequence[Term]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for at, term in enumerate(terms):
        places[term.column].append(at)
    return places
