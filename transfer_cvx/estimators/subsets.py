"""The scikit-learn face of linear transfer over a family of feature subsets."""

import math
from collections.abc import Hashable, Iterable, Sized
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from transfer_cvx._options import Method, SolverName, SubsetCalibration
from transfer_cvx._threads import blas_threads_for
from transfer_cvx._typing import Array
from transfer_cvx.data.cells import Term
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.encoding import places_by_column, terms_of
from transfer_cvx.data.moments import summarise
from transfer_cvx.estimators.frames import FrameMixin, Input
from transfer_cvx.estimators.selection import check_choices
from transfer_cvx.finite.certificate import SelectionCertificate, certify_choice
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.certificate import ASSUMPTIONS
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources
from transfer_cvx.subsets.union import Subset, UnionOutcome, choose_subset

# Each subset keeps a few square matrices for each domain; this holds them to about 2 GB.
MAX_CELLS = 30_000_000
OVERHEAD_CELLS = 300


class SubsetTransferRegressor(FrameMixin, RegressorMixin, BaseEstimator):
    """Linear transfer in which the target's rows can reject features that only work in the source.

    Parameters
    ----------
    subsets : list of lists of column numbers or names, optional
        The rival sets of features. It pays when the source fits about equally well on several
        and only some suit the target. By default: all columns, and all but each one. A name
        stands for all the features of that column, and a number for one feature.
    method : {"auto", "weak", "strong"}
        "auto" weighs the source by how well it explains the target's rows, and stays in the
        target's confidence set. The others are the paper's Algorithms 1 and 2.
    tau : float
        The chance that each confidence set fails.
    calibration : {"auto", "gaussian"}
        The size of each subset's ellipsoid, as for `TransferRegressor`.
    solver : {"auto", "exact", "ecos", "scs", "clarabel"}
    fit_intercept : bool
    target : hashable, optional
        The label in `sample_domain` of the target's rows. By default, negative integers.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
        Zero outside the chosen subset.
    intercept_ : float
    index_ : int
        The chosen subset's place in the family.
    support_ : ndarray of bool, of shape (d,)
        Its columns.
    source_subsets_, target_subsets_ : ndarray of int
        The subsets that each domain's rows could not rule out.
    intersects_ : bool
        Whether the source's confidence set met the target's.
    certificate_ : SelectionCertificate

    Examples
    --------
    Feature 1 is a copy of feature 0 in the source, and noise in the target.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2030, 2))
    >>> X[:2000, 1] = X[:2000, 0]
    >>> y = 2 * X[:, 0] + rng.normal(size=2030)
    >>> model = SubsetTransferRegressor([[0], [1]]).fit(X, y, [1] * 2000 + [-1] * 30)
    >>> model.source_subsets_.tolist(), model.index_, model.coef_.round().tolist()
    ([0, 1], 0, [2.0, 0.0])
    """

    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        subsets: Iterable[Iterable[int | str]] | None = None,
        *,
        method: Method = "auto",
        tau: float = 0.05,
        calibration: SubsetCalibration = "auto",
        solver: SolverName = "auto",
        fit_intercept: bool = True,
        target: Hashable | None = None,
    ) -> None:
        self.subsets = subsets
        self.method = method
        self.tau = tau
        self.calibration = calibration
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.target = target

    def fit(self, X: Any, y: Any, sample_domain: Any = None, sample_weight: Any = None) -> Self:
        """Fit on rows of every domain; `sample_domain` says which are the target's."""
        return self._fit_input(
            self._fit, X, y, sample_domain=sample_domain, sample_weight=sample_weight
        )

    def predict(self, X: Any) -> Array:
        """The fitted response for each row of `X`."""
        check_is_fitted(self, "coef_")
        X = self._features(X, partial(validate_data, self, reset=False, accept_sparse="csr"))
        return X @ self.coef_ + self.intercept_

    def summary(self) -> str:
        """The certificate in plain words."""
        check_is_fitted(self, "certificate_")
        return self._summary(self.certificate_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, given: Input) -> None:
        check_choices(self.method, self.tau, self.calibration, get_args(SubsetCalibration))
        settings = Settings(
            self.method, self.tau, self.calibration, self.solver, self.fit_intercept
        )
        sample = given.sample()
        sample_domain = given.labels["sample_domain"]
        domains = Domains.split(sample, sample_domain, self.target)
        terms = terms_of(sample.feature_names, given.encoding)
        family = _family(self.subsets, sample.n_features, terms)
        with blas_threads_for(sample.n_features, sample.count):
            (target,) = summarise(domains.every[:1])
            source = Sources.of(domains, settings).total if domains.sources else None

        def regress(columns: Subset, settings: Settings) -> Fit:
            rows = sample.read()
            rows = replace(rows, X=rows.X[:, columns], feature_names=None)
            return pipeline.fit(Domains.split(rows, sample_domain, self.target), settings)

        outcome = choose_subset(source, target, domains.target_rows, family, settings, regress)
        self._store_columns(sample.feature_names, sample.n_features)
        self.index_ = outcome.choice.hypothesis.subset
        self.support_ = np.isin(np.arange(sample.n_features), family[self.index_])
        self.intercept_, self.coef_ = outcome.frame.coefficients(outcome.point)
        self.source_subsets_ = np.flatnonzero(outcome.source.subsets.members)
        self.target_subsets_ = np.flatnonzero(outcome.target.subsets.members)
        labels = [
            sample.feature_names[at] if sample.feature_names else at
            for at in family[self.index_].tolist()
        ]
        self.certificate_ = self._certify(outcome, f"subset {self.index_}, features {labels}")
        self.intersects_ = self.certificate_.meets

    def _certify(self, outcome: UnionOutcome, chosen: str) -> SelectionCertificate:
        distance = math.sqrt(outcome.reach) * outcome.frame.y_unit
        guarantee = "Guarantee: none from the target, whose rows are too few to estimate the noise."
        if distance < math.inf:
            guarantee = (
                f"Guarantee: with about {1 - self.tau:.4g} confidence, predictions on the observed "
                f"target rows are within {distance:.3g} (root mean square) of those of the "
                f"target's best fit in the family. This assumes {ASSUMPTIONS[self.calibration]}."
            )
        overlap = outcome.choice.overlap
        return certify_choice(
            outcome.source.subsets,
            outcome.target.subsets,
            chosen=chosen,
            method=self.method,
            calibration=self.calibration,
            tau=self.tau,
            meets=overlap.common is not None,
            margin=math.sqrt(overlap.scale),
            trust=outcome.trust,
            risk_bound=None,
            guarantee=guarantee,
        )


def _family(subsets: Any, width: int, terms: tuple[Term, ...]) -> list[Subset]:
    """Each subset as sorted feature numbers. A column's name stands for all of its features."""
    by_column = places_by_column(terms)
    if subsets is None:
        every, own = np.arange(width), list(by_column.values()) or range(width)
        subsets = chain([every], (np.delete(every, at) for at in own if len(own) > 1))
    elif not (isinstance(subsets, Sized) and len(subsets)):
        raise ValueError("subsets must be a list of lists of columns, as in [[0, 1], [2]].")
    places = {term.name: [at] for at, term in enumerate(terms)} | by_column
    family, cells = [], 0
    for subset in subsets:
        family.append(_columns(subset, width, places))
        cells += len(family[-1]) ** 2 + width + OVERHEAD_CELLS
        if cells > MAX_CELLS:
            raise ValueError(
                f"The family is too large after {len(family):,} subsets: the limit is about "
                "300 subsets of 300 features, or 70,000 of 10. List fewer or smaller subsets."
            )
    return family


def _columns(subset: Any, width: int, places: dict[str, list[int]]) -> Subset:
    if isinstance(subset, str) or not isinstance(subset, Iterable) or not (given := list(subset)):
        raise ValueError(
            f"subsets holds {subset!r}; each subset must list one or more columns, "
            "as in [[0, 1], [2]]."
        )
    columns = [at for column in given for at in places.get(column, [column])]
    for column in columns:
        if isinstance(column, bool) or not (
            isinstance(column, int | np.integer) and 0 <= column < width
        ):
            named = f", or names from {list(places)[:10]}" if places else ""
            raise ValueError(
                f"subsets holds the column {column!r}, which X lacks; "
                f"give numbers from 0 to {width - 1}{named}."
            )
    return np.unique(columns)
