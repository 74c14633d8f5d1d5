"""Reading yes/no outcomes, and the exposures of counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import check_column


def two_classes(y: NDArray[Any]) -> tuple[NDArray[Any], Array]:
    """The two values in order, and 1 where y is the second. Of 0 and 1, one may be absent."""
    if y.dtype.kind in "biuf":
        if not np.isfinite(y).all():
            raise ValueError(
                f"y contains NaN or infinity in row {np.isfinite(y).argmin()}; drop it."
            )
        if ((y == 0) | (y == 1)).all():
            return np.array([0, 1], y.dtype), y.astype(float)
    try:
        classes = np.unique(y)
    except (TypeError, ValueError):
        raise ValueError(
            "Unknown label type: y has gaps or mixed types; give two values of one."
        ) from None
    if len(classes) == 1:
        raise ValueError(
            f"y holds one class, {classes.tolist()[0]!r}; give rows of both, or code them 0 and 1."
        )
    if len(classes) > 2:
        kind = "continuous" if y.dtype.kind == "f" and (classes % 1).any() else "multiclass"
        raise ValueError(
            f"Only binary classification is supported, but y is {kind}, with {len(classes)} "
            f"values such as {classes[:3].tolist()}. Give two, or use a regressor."
        )
    return classes, (y == classes[1]).astype(float)


def log_exposure(exposure: Any, n: int, zero_allowed: bool = False) -> Array | None:
    """The offset for these exposures."""
    if exposure is None:
        return None
    values = check_column(
        np.full(n, exposure) if np.ndim(exposure) == 0 else exposure, "exposure", n
    ).astype(float)
    valid = np.isfinite(values) & (values >= 0 if zero_allowed else values > 0)
    if not valid.all():
        raise ValueError(
            f"exposure is {values[valid.argmin()]:g} in row {valid.argmin()}; give positive "
            "numbers, and drop rows that had no exposure."
        )
    with np.errstate(divide="ignore"):
        return np.log(values)
