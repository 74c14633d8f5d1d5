"""An unfitted estimator, fitted to the sources so that each row's prediction is out of sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from transfer_cvx._typing import Array
from transfer_cvx.data.family import Family
from transfer_cvx.data.labels import group_codes
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.sample import Sample
from transfer_cvx.estimators.existing.predictor import Predictor
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic

FOLDS, FEWEST_ROWS = 5, 20


def cross_fit(
    estimator: Any, source: Sample, raw: Any, family: Family | None
) -> tuple[Predictor, Array]:
    """The mean of a model for each fold, and its predictions for all of `raw`.

    A source row is predicted by the one model that did not see it. For least squares the models
    learn what a linear fit leaves, so that they add only the non-linear part.
    """
    if source.count < FEWEST_ROWS:
        raise ValueError(
            f"source_model={estimator!r} is not fitted, and there are {source.count} source rows "
            f"to fit it on. Fit it first, or give at least {FEWEST_ROWS} with sample_domain. "
            "In a parameter grid, FrozenEstimator(model) keeps a model fitted."
        )
    index, rows = np.asarray(source.index), source.read_finite()
    y, weight = rows.y if family else _residuals(rows), rows.weight
    if rows.offset is not None:  # rates, weighted by their exposures
        y, weight = y / np.exp(rows.offset), np.exp(rows.offset) * (1 if weight is None else weight)
    folds, models, column = _folds(rows), [], np.zeros(len(source.y))
    for fold in np.unique(folds):
        seen, held = folds != fold, index[folds == fold]
        weighted = weight is not None and has_fit_parameter(estimator, "sample_weight")
        options = {"sample_weight": weight[seen]} if weight is not None and weighted else {}
        models.append(clone(estimator).fit(_safe_indexing(raw, index[seen]), y[seen], **options))
        column[held] = Predictor(models[-1:], family)(_safe_indexing(raw, held))
    predictor, others = Predictor(models, family), np.setdiff1d(np.arange(len(column)), index)
    column[others] = predictor(_safe_indexing(raw, others))
    return predictor, column


def _residuals(rows: Sample) -> Array:
    """What a linear fit leaves; or what the mean does, if there are too few rows to fit one."""
    moments = summarise([rows])[0]
    frame = Frame.around(moments, None, True)
    fit = Quadratic.of(moments, frame)
    if not fit.dof:
        return rows.y - moments.mean[-1]
    intercept, coef = frame.coefficients(fit.center)
    return np.zeros(rows.count) if fit.exact else rows.y - rows.X @ coef - intercept


def _folds(rows: Sample) -> NDArray[np.intp]:
    """Whole groups, or else stretches of time, or else every fifth row in the order of y."""
    if rows.group is not None and (groups := group_codes(rows.group)).max() >= FOLDS - 1:
        return groups % FOLDS
    if rows.time is not None:
        steps, times = np.unique(rows.time, return_inverse=True)
        if len(steps) >= FOLDS:
            return times * FOLDS // len(steps)
    return np.argsort(np.argsort(rows.y, kind="stable")) % FOLDS
