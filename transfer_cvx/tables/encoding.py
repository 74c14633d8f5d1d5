"""One set of features for every domain, and the same features later for new rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import as_dense
from transfer_cvx.tables.cells import GAP, Cells, Term
from transfer_cvx.tables.columns import Columns
from transfer_cvx.tables.domain import Domain, check_categories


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
    """

    y: str
    terms: tuple[Term, ...]
    means: Array
    baselines: tuple[Term, ...] = ()

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.terms)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        return _by_column(self.terms)

    def features(self, cells: Cells) -> tuple[Array, NDArray[np.bool_]]:
        """The model's X for these rows, and which of them have a category unseen in the fit."""
        numbers = [at for at, term in enumerate(self.terms) if term.level is None]
        others = [at for at, term in enumerate(self.terms) if term.level is not None]
        indicators = {self.terms[at]: place for place, at in enumerate(others)}
        X = cells.matrix(indicators, self.means[numbers])
        X = as_dense(X)[:, np.argsort(numbers + others)]
        known, unseen = {*indicators, *self.baselines}, np.zeros(len(cells), bool)
        for column, (levels, codes) in zip(self.columns.categories, cells.labels, strict=True):
            unknown = np.array([Term(column, level) not in known for level in levels])
            X[np.ix_(unknown[codes], self._places[column])] = self.means[self._places[column]]
            unseen |= (unknown & (np.array(levels, object) != GAP))[codes]
        return X, unseen


def columns_of(terms: Sequence[Term]) -> Columns:
    numbers = dict.fromkeys(term.column for term in terms if term.level is None)
    categories = dict.fromkeys(term.column for term in terms if term.column not in numbers)
    return Columns(tuple(numbers), tuple(categories))


def align(
    y: str, columns: Sequence[str], domains: Mapping[str, Domain], target: Domain
) -> tuple[Encoding, dict[str, str]]:
    """The encoding of `columns` for these domains, and why any of them had to be left out."""
    found = dict.fromkeys(term for domain in domains.values() for term in domain.terms)
    terms = sorted(found, key=lambda term: (term.level is not None, term.level == GAP, term.level))
    check_categories(terms)
    position = {term: at for at, term in enumerate(terms)}
    varies, share = np.zeros(len(terms), bool), np.zeros(len(terms))
    empty: dict[str, str] = {}
    for name, domain in domains.items():
        places = [position[term] for term in domain.terms]
        varies[places] |= domain.varies()
        share[places] += domain.mean
        empty |= dict.fromkeys(domain.empty_columns(), f"no values in {name}")
    kept, baselines, left_out, own = [], [], {}, _by_column(terms)
    for column in columns:
        live = [at for at in own[column] if varies[at]]
        numeric = terms[own[column][0]].level is None
        if column in empty or not (varies[own[column][0]] if numeric else live):
            left_out[column] = empty.get(column, "constant within each domain")
            continue
        if not numeric:
            # Against the commonest category, the other coefficients are best determined.
            live.pop(share[live].round(9).argmax())
            baselines += [terms[at] for at in sorted({*own[column]} - {*live})]
        kept += [terms[at] for at in live]
    if not kept:
        raise ValueError(f"no feature varies within a domain; left out: {left_out}")
    if len({term.name for term in kept}) < len(kept):
        raise ValueError("a column is named like another's category (column=value); rename it")
    mean = dict(zip(target.terms, target.mean, strict=True))
    means = np.array([mean.get(term, 0.0) for term in kept])
    return Encoding(y, tuple(kept), means, tuple(baselines)), left_out


def _by_column(terms: Sequence[Term]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for at, term in enumerate(terms):
        places[term.column].append(at)
    return places
