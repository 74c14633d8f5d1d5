"""The scikit-learn face of linear transfer."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from transfer_cvx._typing import Array
from transfer_cvx.estimators.certificate import Certificate
from transfer_cvx.estimators.inputs import check_labels, marked, target_labels
from transfer_cvx.estimators.result import Result, Sets, fit_narrow
from transfer_cvx.methods.transfer import METHODS, Settings
from transfer_cvx.moments import Moments, Rows
from transfer_cvx.moments.rows import Table, check_features, read_block, refuse_non_finite, spans
from transfer_cvx.moments.scan import scan
from transfer_cvx.moments.statistics import merge, require_rows
from transfer_cvx.sets.calibration import CALIBRATIONS, WIDENING, PaperConstants
from transfer_cvx.sets.ellipsoid import Ellipsoid
from transfer_cvx.solvers import SOLVERS

Sources = Moments | Sequence[Moments] | Mapping[Any, Moments] | None


class TransferRegressor(RegressorMixin, BaseEstimator):
    """Placeholder docstring."""

    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        method: str = "auto",
        *,
        tau: float = 0.05,
        calibration: str | PaperConstants = "auto",
        solver: str = "auto",
        fit_intercept: bool = True,
        target: Hashable | None = None,
        bounds: Any = None,
        constraints: Any = None,
    ) -> None:
        self.method = method
        self.tau = tau
        self.calibration = calibration
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.target = target
        self.bounds = bounds
        self.constraints = constraints

    def fit(self, X: Any, y: Any, sample_domain: Any = None, sample_weight: Any = None) -> Self:
        settings = self._settings()
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        table = Table.of(X, y if y.ndim == 1 else column_or_1d(y, warn=True), sample_weight)
        if sample_domain is None:
            sources, target = {}, require_rows(scan(table).get(None))
            mask = np.ones(len(table), dtype=bool)
        else:
            labels = check_labels(sample_domain, len(table))
            domains = scan(table, labels)
            wanted = target_labels(domains, self.target)
            target = require_rows(merge(*(domains.pop(label) for label in wanted)))
            sources = {str(label): domains[label] for label in sorted(domains, key=str)}
            mask = marked(labels, wanted)
        return self._store(fit_narrow(sources, target, table.where(mask), settings))

    def fit_moments(self, source: Sources, target: Moments | Rows | None) -> Self:
        if isinstance(source, Moments):
            source = {"source": source}
        elif not isinstance(source, Mapping):
            source = dict(enumerate(source or [], 1))
        rows = None
        if isinstance(target, Rows):
            rows = Table.of(*target)
            target = require_rows(scan(rows).get(None))
        first = target or next(iter(source.values()))
        sources = {str(name): moments.aligned_with(first) for name, moments in source.items()}
        return self._store(fit_narrow(sources, target, rows, self._settings()))

    @classmethod
    def from_result(cls, result: Result, **params: Any) -> Self:
        return cls(**params)._store(result)

    def predict(self, X: Any) -> Array:
        X = self._check_columns(X)
        with np.errstate(invalid="ignore"):
            parts = [read_block(X, span) @ self.coef_ for span in spans(*X.shape)]
        prediction = np.concatenate(parts or [np.zeros(0)]) + self.intercept_
        if not np.isfinite(prediction).all():
            refuse_non_finite(X, self.result_.feature_names)
        return prediction

    def summary(self) -> str:
        return str(self.certificate_)

    @property
    def certificate_(self) -> Certificate:
        return self.result_.certificate

    @property
    def intersects_(self) -> bool:
        return any(source.meets for source in self.certificate_.sources)

    @property
    def target_set_(self) -> Ellipsoid | None:
        sets = self.result_.sets
        return sets and sets.target.ellipsoid(sets.frame)

    @property
    def inner_target_set_(self) -> Ellipsoid | None:
        sets = self.result_.sets if self.certificate_.method == "strong" else None
        return sets and sets.target.ellipsoid(sets.frame, 1 / WIDENING)

    @property
    def source_set_(self) -> Ellipsoid | None:
        sets = self.result_.sets
        return sets and sets.source and sets.source.ellipsoid(sets.frame)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self) -> Settings:
        return Settings(self.method, self.tau, self.calibration, self.solver, self.fit_intercept)

    def _store(self, result: Result) -> Self:
        self.result_ = result
        self.coef_, self.intercept_ = result.coef, result.intercept
        self.n_features_in_ = len(result.coef)
        vars(self).pop("feature_names_in_", None)
        if result.feature_names:
            self.feature_names_in_ = np.array(result.feature_names, dtype=object)
        return self

    def _check_columns(self, X: Any) -> Any:
        check_is_fitted(self)
        X, _ = check_features(X)
        return validate_data(self, X, reset=False, skip_check_array=True)
