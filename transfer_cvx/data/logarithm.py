"""log y in place of y, and the shape of its errors."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Sample

# The standard deviations s at which the shape of errors is recorded.
SPREADS = np.array([0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0])


def logged(sample: Sample) -> Sample:
    """The same rows with log y. Rows of zero weight may have any y."""
    wrong = sample.y <= 0
    if (used := wrong if sample.weight is None else wrong & (sample.weight > 0)).any():
        raise ValueError(
            f"log_y needs y > 0, but row {used.argmax()} has {sample.y[used.argmax()]:g}. Drop "
            "such rows, or use TransferPoissonRegressor, which takes zeros."
        )
    return replace(sample, y=np.log(np.where(wrong, 1.0, sample.y), dtype=np.float64))


def shape_of(residuals: Array) -> tuple[float, ...]:
    """log mean exp(s z) - s^2 / 2  at each of `SPREADS`, for the standardised residuals z.

    It is 0 for Gaussian errors, and empty if the residuals do not vary.
    """
    if len(residuals) < 3 or not (deviation := residuals.std()) > 1e-12:
        return ()
    z = (residuals - residuals.mean()) / deviation
    cumulants = logsumexp(np.outer(SPREADS, z), axis=1) - np.log(len(z))
    return tuple((cumulants - SPREADS**2 / 2).tolist())


def mean_shape(shapes: list[tuple[float, ...]], weights: list[float]) -> tuple[float, ...]:
    """The weighted mean of those that are known."""
    known = [(shape, weight) for shape, weight in zip(shapes, weights, strict=True) if shape]
    if not known:
        return ()
    return tuple(np.average([s for s, _ in known], 0, [w for _, w in known]).tolist())
