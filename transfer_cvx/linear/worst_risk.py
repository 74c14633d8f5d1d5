"""The certified bound on the risk over any rows that the user gives."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import (
    varies,
)
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.sample import Sample
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.farthest import farthest
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic


def worst_risk(point: Array, members: Ellipsoid, frame: Frame, X: Any) -> float:
    """max over v in `members` of  mean (x'(point - v))^2  on the rows of X, in y's units."""
    moments = summarise([Sample.of(X, np.zeros(X.shape[0]))])[0]
    moved = varies(np.square(moments.mean - frame.origin), frame.origin)
    unknown = frame.shrink[:-1] == 0  # no domain showed what these columns do
    if (moved | (moments.variance > 0))[:-1][unknown].any():
        return math.inf
    rows = Quadratic.of(replace(moments, mean=np.where(moved, moments.mean, frame.origin)), frame)
    return farthest(Ellipsoid.from_root(point, rows.root, 0.0), members)[0] * frame.y_unit**2
