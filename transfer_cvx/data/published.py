"""A source that is only a linear model: its rows are not at hand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array


@dataclass(frozen=True)
class Published:
    """The linear predictor  intercept + X coef,  in the user's units and the target's columns.

    Another kind of model is the coefficient 1 on a column that holds its predictions.

    Attributes
    ----------
    intercept : float
    coef : ndarray of shape (d,)
    error : ndarray of shape (d + 1, k), or None
        error @ error.T is the covariance of (intercept, coef).
    lacks : ndarray of bool, of shape (d,), or None
        The features that the model was built without.
    deviation : ndarray of shape (d,), or None
        The features' standard deviations where it was built; 0 where unknown.
    noise : float or None
        Its residual variance there.
    rows : int
        The rows behind it; 0 if unknown.
    """

    intercept: float
    coef: Array
    error: Array | None = None
    lacks: NDArray[np.bool_] | None = None
    deviation: Array | None = None
    noise: float | None = None
    rows: int = 0
