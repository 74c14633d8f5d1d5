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
    if calibration == "paper" or isinstance(calibration, PaperConstants):
        constants = calibration if isinstance(calibration, PaperConstants) else PaperConstants()
        if constants.noise_variance is not None and n:
            noise = constants.noise_variance * frame.shrink[-1] ** 2
        complexity = len(fit.center) + constants.misspecification - math.log(tau)
        return Size(6 * constants.c0 * noise * complexity / max(n, 1), noise, dof)
    if not dof:
        return Size(math.inf, noise, dof)
    return Size(f_bound(max(fit.rank, 1), dof, tau) * noise / n, noise, dof)


def f_bound(dimensions: float, dof: float, tau: float) -> float:
    """The upper `tau` point of a chi-square over an independent estimate of its scale."""
    return dimensions / float(fdtri(dof, dimensions, tau))


def _truly_exact(fit: LeastSquares, frame: Frame, rows: Table | None) -> bool:
    """Whether a zero residual shows that there is no noise, and not that rows repeat."""
    if rows is None:  # repeats cannot be counted, but too few distinct rows leave the rank short
        full = fit.rank >= np.count_nonzero(frame.shrink[:-1]) + frame.intercept
        return bool(fit.count - fit.rank >= MIN_EXACT_DOF and (full or fit.count > 10 * fit.rank))
    distinct: set[bytes] = set()
    for block in rows.blocks():
        distinct.update(row.tobytes() for row in block.X)
        if len(distinct) - fit.rank >= MIN_EXACT_DOF:
            return True
    return False
