"""The estimators that the harness compares."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import has_fit_parameter

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import STRUCTURE, Draw, Method, relative_weights
from transfer_cvx.data.moments import Moments, pool
from transfer_cvx.data.sample import Rows
from transfer_cvx.estimators.regressor import TransferRegressor
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic

RIDGE_PENALTIES = np.logspace(-2, 5, 22)


@dataclass(frozen=True)
class Linear:
    intercept_: float
    coef_: Array

    def predict(self, X: Array) -> Array:
        return self.intercept_ + X @ self.coef_


def least_squares(moments: Moments) -> Linear:
    """The best fit with an intercept; of several, the least in standard units."""
    frame = Frame.around(moments, None, intercept=True)
    return Linear(*frame.coefficients(Quadratic.of(moments, frame).center))


def source_only(draw: Draw) -> Linear:
    return least_squares(pool(list(draw.source_moments().values())))


def target_only(draw: Draw) -> Linear:
    return least_squares(Moments.from_arrays(*draw.target))


def pooled(draw: Draw) -> Linear:
    return least_squares(pool([*draw.source_moments().values(), Moments.from_arrays(*draw.target)]))


def target_ridge(draw: Draw) -> Linear:
    return _ridge(draw.target, Linear(0.0, np.zeros(draw.target.X.shape[1])))


def ridge_to_source(draw: Draw) -> Linear:
    return _ridge(draw.target, source_only(draw))


def as_method(method: Any) -> Method:
    """A function of a draw as it is; an estimator is cloned and fitted with `sample_domain`."""
    return partial(_fit_estimator, method) if hasattr(method, "fit") else method


def _fit_estimator(estimator: Any, draw: Draw) -> Any:
    model = clone(estimator, safe=False)
    if hasattr(model, "fit_moments") and not draw.is_uniform():
        return model.fit_moments(draw.source_moments(), draw.target)
    rows, domain = draw.stacked()
    taken = ["sample_weight", *(name for name in STRUCTURE if has_fit_parameter(model, name))]
    extra = {name: column for name in taken if (column := getattr(rows, name)) is not None}
    return model.fit(rows.X, rows.y, sample_domain=domain, **extra)


def _ridge(rows: Rows, prior: Linear) -> Linear:
    """Shrink the slopes towards `prior`, in standard units, by leave-one-out."""
    scale = np.where(np.ptp(rows.X, axis=0) > 0, rows.X.std(axis=0), np.inf)
    ridge = RidgeCV(RIDGE_PENALTIES).fit(
        rows.X / scale, rows.y - prior.predict(rows.X), relative_weights(rows)
    )
    return Linear(prior.intercept_ + ridge.intercept_, prior.coef_ + ridge.coef_ / scale)


METHODS: dict[str, Any] = {
    "auto": TransferRegressor(),
    "weak": TransferRegressor(method="weak"),
    "strong": TransferRegressor(method="strong"),
    "source-only": source_only,
    "target-only": target_only,
    "pooled": pooled,
    "target ridge": target_ridge,
    "ridge to source": ridge_to_source,
}
BASIC_METHODS = {name: METHODS[name] for name in ("auto", "source-only", "target-only", "pooled")}
