"""The coefficients of a fitted linear model: ours, scikit-learn's or statsmodels'."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from transfer_cvx.data.coefficients import Coefficients
from transfer_cvx.data.containers import read_block
from transfer_cvx.data.outcome import BINOMIAL, Outcome
from transfer_cvx.data.published import Published
from transfer_cvx.data.sample import Sample
from transfer_cvx.estimators.existing.predictor import Predictor, event_place
from transfer_cvx.linear.fit import Fit

CHECKED_ROWS = 50


def as_stated(
    model: Any,
    names: Sequence[str] | None,
    n_features: int,
    family: Outcome,
) -> Published | None:
    """`model` in these columns, if it says itself that it is linear in them for this family."""
    if isinstance(model, Coefficients):
        return model.over(names, n_features)
    if isinstance(fit := getattr(model, "result_", None), Fit):
        if type(fit.outcome) is not type(family) or fit.predictors or fit.groups:
            return None
        return fit.published().over(fit.feature_names, names, n_features)
    is_statsmodels = hasattr(model, "params") and hasattr(
        getattr(model, "model", None), "exog_names"
    )
    if is_statsmodels and not family.log_y:
        return _of_statsmodels(model, names, n_features, family)
    return None


def as_published(
    model: Any, sample: Sample, raw: Any, family: Outcome, event: Any
) -> Published | None:
    """As `as_stated`, or from `coef_` and `intercept_` if they give the model's predictions."""
    columns = sample.feature_names, sample.n_features
    if family == BINOMIAL and hasattr(model, "classes_"):
        event_place(model, event)
    if stated := as_stated(model, *columns, family):
        return stated
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return None
    few = np.arange(min(sample.X.shape[0], CHECKED_ROWS))
    predicted = Predictor([model], family, event)(_safe_indexing(raw, few))
    names = tuple(getattr(model, "feature_names_in_", ()))
    found = Published(np.ravel(model.intercept_)[0].item(), np.ravel(model.coef_).astype(float))
    try:
        found = found.over(names, *columns)
    except ValueError:
        return None
    eta = read_block(sample.X, few) @ found.coef + found.intercept
    expected = family.linear_predictor(family.mean(eta))
    if not np.isfinite(expected).all():
        return None
    return found if np.allclose(predicted, expected, 1e-4, 1e-4 * np.ptp(expected)) else None


def _of_statsmodels(
    results: Any, names: Sequence[str] | None, n_features: int, family: Outcome
) -> Published | None:
    """A formula's transformed columns, or another link, make it a predictor like any other."""
    inner, own = results.model, list(results.model.exog_names)
    values = np.asarray(results.params)
    own = own[: inner.exog.shape[1]]  # without a negative binomial's dispersion
    eta = inner.exog[:CHECKED_ROWS] @ values[: len(own)]
    predicted = inner.predict(values, exog=inner.exog[:CHECKED_ROWS])
    formula = getattr(inner, "formula", None)
    if not np.allclose(predicted, family.mean(eta)):
        if formula:
            return None
        raise ValueError(
            "The statsmodels model has another link than this estimator; "
            "pass a function of X that predicts with it."
        )
    ones = (inner.exog == 1).all(axis=0)
    level = [at for at, name in enumerate(own) if ones[at] and name not in (names or ())]
    slopes = [at for at in range(len(own)) if at not in level]
    terms = [re.sub(r"^(?:C\((.+)\)|(.+))\[T\.(.+)\]$", r"\1\2=\3", own[at]) for at in slopes]
    if formula and not set(terms) <= set(names or ()):
        return None
    order, covariance = level + slopes, None
    if hasattr(results, "cov_params"):  # a penalised fit has none
        covariance = np.asarray(results.cov_params())[np.ix_(order, order)]
    found = Coefficients(values[slopes], values[level].sum(), covariance=covariance).published()
    named = hasattr(results.params, "keys")
    return replace(found, rows=len(inner.exog)).over(terms if named else None, names, n_features)
