"""How large a confidence set must be."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri

from transfer_cvx._typing import Array
from transfer_cvx.data.noise import Noise
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.residuals import noise_guess

# Moments cannot show uneven noise. On real data this factor on the F-set restores its level.
ALLOWANCE = 1.5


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


def calibrate(
    fit: Quadratic,
    frame: Frame,
    calibration: str | PaperConstants,
    tau: float,
    rows: Sample | None = None,
    source: Quadratic | None = None,
    best: Array | None = None,
) -> tuple[float, float]:
    """The bound at which the set around `fit` holds the best linear fit but for a chance `tau`.

    The second number, the core, is the part of that bound that moments alone determine. Only
    "auto" reads the fit's own `rows`, the `source` whose noise it may share, and its `best`
    point within any constraints.
    """
    n = max(fit.effective_count, 1)
    if calibration == "paper" or isinstance(calibration, PaperConstants):
        constants = calibration if isinstance(calibration, PaperConstants) else PaperConstants()
        given = constants.noise_variance
        variance = fit.noise.variance if given is None or not fit.count else given / frame.y_unit**2
        complexity = len(fit.center) + constants.misspecification - math.log(tau)
        bound = 6 * constants.c0 * variance * complexity / n
        return bound, bound
    f_set = core = f_set_bound(fit, fit.noise.variance, fit.dof, tau)
    if calibration == "gaussian" or not fit.dof:
        return f_set, core
    if source is not None:  # a few spare rows can make the noise look far too small
        moderated = fit.noise.pooled(Noise.guessed(noise_guess(fit, source)))
        core = max(core, f_set_bound(fit, moderated.variance, moderated.dof, tau))
    # Binding constraints leave a misfit, which new rows would show as noise.
    best = fit.center if best is None else best
    if rows is None:
        misfit = float(np.square(fit.root.dot(best - fit.center)).sum())
        allowance = ALLOWANCE * max(fit.weight_effect / fit.errors.inflation, 1)
        uneven = allowance * f_set_bound(fit, fit.noise.variance + misfit, fit.dof, tau)
    else:
        uneven = _sandwich_bound(fit, best, frame, rows, tau)
    # A small sample seldom holds the rare rows that are both far out and far off.
    return max(core * fit.errors.unevenness, uneven), core


def f_set_bound(fit: Quadratic, noise: float, dof: float, tau: float) -> float:
    """p F(p, dof; 1 - tau) noise / n,  with Satterthwaite's p if the design effect is uneven."""
    if fit.discount is None:
        return f_bound(fit.rank, dof, tau) * noise / max(fit.effective_count, 1)
    return _satterthwaite(fit.discount.effect, dof, tau) * noise / fit.count


def _satterthwaite(covariance: Array, dof: float, tau: float) -> float:
    """The upper `tau` point of |z|^2 for z ~ N(0, C):  a chi-square with (tr C)^2 / tr C^2."""
    total = covariance.trace()
    if not total > 0:
        return 0.0
    dimensions = 1 / np.square(covariance / total).sum()
    return float(total / dimensions * f_bound(dimensions, dof, tau))


def f_bound(dimensions: Any, dof: Any, tau: float) -> Any:
    """The upper `tau` point of a chi-square, over an estimate of its scale with `dof`.

    Both may be arrays, if every `dof` is positive or NaN.
    """
    if isinstance(dof, np.ndarray):
        return np.maximum(dimensions, 1) / fdtri(dof, np.maximum(dimensions, 1), tau)
    if dof == math.inf:
        return float(chdtri(max(dimensions, 1), tau))
    return max(dimensions, 1) / float(fdtri(dof, max(dimensions, 1), tau)) if dof else math.inf


def sandwich(
    fit: Quadratic, best: Array, frame: Frame, rows: Sample, precise: bool = False
) -> Array:
    """The covariance of  fit.root @ fit.center  for independent rows, under any weights.

    Row i has its own variance  e_i^2 / (1 - h_i) + h_i^2 s^2,  with e the residuals of `best`.
    s^2 is a typical row's noise; or if the weights are taken to be `precise`, that of its weight.
    """
    meat, unit = np.zeros((fit.rank, fit.rank)), rows.total_weight()
    noise = fit.residual if fit.dof == math.inf else fit.noise.variance
    for block in rows.blocks():
        share = 1 / unit if block.weight is None else block.weight / unit
        design = frame.design(block.X)
        residual, white = frame.response(block.y) - design.dot(best), design @ fit.inverse
        leverage = np.einsum("ij,ij->i", white, white) * share
        # A row that the fit passes through has no residual to speak of, so it borrows the noise.
        variance = residual**2 / np.maximum(1 - leverage, 0.01)
        variance += leverage**2 * noise * (1 / (share * rows.count) if precise else fit.row_noise)
        white *= (share * np.sqrt(variance))[:, None]
        meat += white.T @ white
    return meat


def _sandwich_bound(fit: Quadratic, best: Array, frame: Frame, rows: Sample, tau: float) -> float:
    """The F-set's bound for the sandwich, scaled by as much as dependence scales the F-set."""
    meat = sandwich(fit, best, frame, rows)
    if fit.discount is None or fit.discount.cause == "weights":
        return _satterthwaite(meat, fit.dof, tau)
    spare = fit.count - fit.rank
    dependence = _satterthwaite(fit.discount.effect, fit.dof, tau) / f_bound(fit.rank, spare, tau)
    return _satterthwaite(meat, spare, tau) * dependence * fit.discount.noise
