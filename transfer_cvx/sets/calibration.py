"""How large a confidence set must be."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from transfer_cvx.moments.rows import Table
from transfer_cvx.sets.frame import Frame, LeastSquares

CALIBRATIONS = ("auto", "gaussian", "paper")
# Remark 14: the outer set of Algorithm 2 is the inner one with 26 times the bound.
WIDENING = 26.0
# Moments cannot show uneven noise. On real data this factor on the F-set restores its level.
ALLOWANCE = 1.5
# Repeated rows or a discrete y leave a zero residual by chance when there are fewer spare rows.
MIN_EXACT_DOF = 5


@dataclass(frozen=True)
class PaperConstants:
    """The inputs of Proposition 8, to pass as `calibration`.

    Parameters
    ----------
    c0 : float
        The universal constant, which the paper leaves open.
    noise_variance : float or None
        The sub-Gaussian parameter of the noise, in y's units squared. None plugs in each
        domain's residual variance, which the proposition does not cover.
    misspecification : float
        The paper's `c_mu`: 0 if the regression function is linear.
    """

    c0: float = 1.0
    noise_variance: float | None = None
    misspecification: float = 0.0

    def __post_init__(self) -> None:
        noise = 1.0 if self.noise_variance is None else self.noise_variance
        if not (self.c0 > 0 and noise > 0 and self.misspecification >= 0):
            raise ValueError(
                f"{self}: c0 and noise_variance must be positive, misspecification at least 0."
            )


@dataclass(frozen=True)
class Size:
    """A set's `bound`, with the `noise` variance it rests on and that estimate's `dof`.

    With no spare rows the noise is unknown: `dof` is 0 and the other two are infinite.
    """

    bound: float
    noise: float
    dof: float


def calibrate(
    fit: LeastSquares,
    frame: Frame,
    calibration: str | PaperConstants,
    tau: float,
    rows: Table | None = None,
) -> Size:
    """The size at which the set around `fit` holds the best linear fit but for a chance `tau`."""
    n = fit.effective_count if calibration == "auto" else fit.count
    dof = n - fit.rank
    if dof < 0.5 or (fit.exact and not _truly_exact(fit, frame, rows)):
        dof, noise = 0.0, math.inf
    else:
        noise = fit.residual * n / dof
    size = Size(math.inf, noise, dof)
    if calibration == "paper" or isinstance(calibration, PaperConstants):
        constants = calibration if isinstance(calibration, PaperConstants) else PaperConstants()
        if constants.noise_variance is not None and n:
            noise = constants.noise_variance * frame.shrink[-1] ** 2
        complexity = len(fit.center) + constants.misspecification - math.log(tau)
        return Size(6 * constants.c0 * noise * complexity / max(n, 1), size.noise, dof)
    bound = gaussian_bound(fit.rank, n, size, tau)
    if calibration == "auto" and dof:
        robust = ALLOWANCE * bound if rows is None else _sandwich_bound(fit, frame, rows, size, tau)
        bound = max(bound, robust)
    return Size(bound, noise, dof)


def gaussian_bound(dimensions: float, rows: float, size: Size, tau: float) -> float:
    """The F-set's bound for this many parameters: exact for Gaussian noise of one variance."""
    if not size.dof:
        return math.inf
    dimensions = max(dimensions, 1)
    return float(dimensions / fdtri(size.dof, dimensions, tau) * size.noise / rows)


def _sandwich_bound(fit: LeastSquares, frame: Frame, rows: Table, size: Size, tau: float) -> float:
    """The F-set's bound with each row given its own noise variance.

    The squared error of the fit is a weighted sum of chi-squares, whose weights are the
    eigenvalues of the sandwich matrix. Satterthwaite's rule matches its first two moments.
    """
    meat = np.zeros((fit.rank, fit.rank))
    if rows.weights is None:
        unit = float(fit.count)
    else:
        unit = rows.weights[slice(None) if rows.index is None else rows.index].sum()
    for X, y, weights in rows.blocks():
        share = 1 / unit if weights is None else weights / unit
        design = frame.design(X)
        residual, white = frame.response(y) - design.dot(fit.center), design @ fit.inverse
        leverage = np.einsum("ij,ij->i", white, white) * share
        # A row that the fit passes through has no residual to speak of, so it borrows the noise.
        variance = residual**2 / np.maximum(1 - leverage, 0.01) + leverage**2 * size.noise
        white *= (share * np.sqrt(variance))[:, None]
        meat += white.T @ white
    total = meat.trace()
    if not total > 0:
        return 0.0
    dimensions = 1 / np.square(meat / total).sum()
    return gaussian_bound(dimensions, dimensions, Size(math.inf, total, size.dof), tau)


def _truly_exact(fit: LeastSquares, frame: Frame, rows: Table | None) -> bool:
    """Whether a zero residual shows that there is no noise, and not that rows repeat."""
    if rows is None:  # repeats cannot be counted, but too few distinct rows leave the rank short
        full = fit.rank == frame.rank
        return fit.count - fit.rank >= MIN_EXACT_DOF and (full or fit.count > 10 * fit.rank)
    distinct: set[bytes] = set()
    for block in rows.blocks():
        distinct.update(row.tobytes() for row in block.X)
        if len(distinct) - fit.rank >= MIN_EXACT_DOF:
            return True
    return False
