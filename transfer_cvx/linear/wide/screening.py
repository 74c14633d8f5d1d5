"""The lasso, used to shortlist the features that may have a large coefficient."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.design import Design

_FALSE_ALARMS = 30  # the path stops where about this many features would enter by chance
_MOST = 400  # or where this many have entered
_STEP = 0.7
_STEPS = 25
_NEAR = 0.8
_TALL = 2  # with this many rows a column, the lasso is cheaper on the columns' products


def shortlist(design: Design, y: Array) -> NDArray[np.intp]:
    """The features that are in the lasso's fit, or near entering it, at the end of its path.

    Only the lasso's residual is read. It is unique even where the coefficients are not, so
    the list does not depend on the order of the columns.
    """
    chance = -ndtri(min(_FALSE_ALARMS / len(design.deviations), 0.5) / 2)
    score = np.abs(design.correlate(y)) / design.deviations
    coef, penalty = np.zeros(len(score)), score.max()
    if penalty <= 1e-9 * np.linalg.norm(y):
        return np.empty(0, np.intp)
    for _ in range(_STEPS):
        penalty *= _STEP
        working = _reaching(score, _STEP * penalty, 4 * _MOST)
        if not len(working):  # more copies of the best feature than fit: ridge serves them
            break
        columns = np.asfortranarray(design.columns(working) / design.deviations[working])
        start, coef = coef[working], np.zeros(len(score))
        coef[working] = _lasso(columns, y, penalty, start)
        residual = y - columns @ coef[working]
        score = np.abs(design.correlate(residual)) / design.deviations
        entered = np.count_nonzero(score >= 0.99 * penalty)
        error = np.linalg.norm(columns) * np.linalg.norm(residual)
        error /= np.sqrt(len(working) * design.count)
        if entered >= min(_MOST, design.count / 2) or penalty <= chance * error:
            break
    return _reaching(score, _NEAR * penalty, 3 * _MOST // 2)


def _reaching(score: Array, level: float, most: int) -> NDArray[np.intp]:
    """The features that reach `level`, but no more than `most`. Ties are treated alike."""
    if len(score) > most:
        level = max(level, 1.0001 * np.partition(score, -most - 1)[-most - 1])
    return np.flatnonzero(score >= level)


def _lasso(columns: Array, y: Array, penalty: float, start: Array) -> Array:
    """argmin over b of  |y - columns b|^2 / 2 + penalty |b|_1."""
    # Imported here, so that narrow fits from the command line do not wait for scikit-learn.
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        # An unfinished lasso still gives a usable shortlist.
        warnings.simplefilter("ignore", ConvergenceWarning)
        gram = columns.T @ columns if len(y) > _TALL * len(start) else False
        options = {"copy_X": False, "check_input": False, "tol": 1e-7}
        known = {"precompute": gram, "Xy": y @ columns, "coef_init": start}
        path = lasso_path(columns, y, alphas=[penalty / len(y)], **known, **options)
    return path[1][:, 0]
