"""How large a confidence set must be."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, fdtri

from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic

# Moments cannot show uneven noise. On real data this factor on the F-set restores its level.
ALLOWANCE = 1.5
# A guess of the noise variance counts as this many rows.
NOISE_ROWS = 3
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


def with_dof(
    fit: Quadratic, frame: Frame, calibration: str | PaperConstants, rows: Sample | None = None
) -> Quadratic:
    """`fit` with the degrees of freedom that `calibration` grants its estimate of the noise."""
    dof = _rows(fit, calibration) - fit.rank
    if dof < 0.5 or (fit.exact and not _truly_exact(fit, frame, rows)):
        dof = 0.0
    return fit if dof == fit.dof else replace(fit, dof=dof)


def calibrate(
    fit: Quadratic,
    frame: Frame,
    calibration: str | PaperConstants,
    tau: float,
    rows: Sample | None = None,
    source: Quadratic | None = None,
) -> tuple[float, float]:
    """The bound at which the set around `fit` holds the best linear fit but for a chance `tau`.

    The second number, the core, is the part of that bound that moments alone determine. Only
    "auto" reads the fit's own `rows`, and the `source` whose noise it may share.
    """
    n = max(_rows(fit, calibration), 1)
    if calibration == "paper" or isinstance(calibration, PaperConstants):
        constants = calibration if isinstance(calibration, PaperConstants) else PaperConstants()
        given = constants.noise_variance
        variance = fit.noise if given is None or not fit.count else given / frame.y_unit**2
        complexity = len(fit.center) + constants.misspecification - math.log(tau)
        bound = 6 * constants.c0 * variance * complexity / n
        return bound, bound
    f_set = core = f_bound(fit.rank, fit.dof, tau) * fit.noise / n
    if calibration == "gaussian" or not fit.dof:
        return f_set, core
    if source is not None:  # a few spare rows can make the noise look far too small
        moderated = moderated_noise(fit, noise_guess(fit, source))
        core = max(core, f_bound(fit.rank, fit.dof + NOISE_ROWS, tau) * moderated / n)
    uneven = ALLOWANCE * f_set if rows is None else _sandwich_bound(fit, frame, rows, tau)
    return max(core, uneven), core


def _rows(fit: Quadratic, calibration: str | PaperConstants) -> float:
    return fit.effective_count if calibration == "auto" else fit.count


def f_bound(dimensions: float, dof: float, tau: float) -> float:
    """The upper `tau` point of a chi-square, over an estimate of its scale with `dof`."""
    dimensions = max(dimensions, 1)
    return dimensions / float(fdtri(dof, dimensions, tau)) if dof else math.inf


def noise_guess(target: Quadratic, source: Quadratic | None) -> float:
    """The source's noise variance as a guess of the target's, as far as its rows allow it."""
    guess = 0.25  # in the frame, the target's response has variance 1
    if source is not None and source.count >= source.rank + MIN_EXACT_DOF:
        guess = min(source.residual * source.count / (source.count - source.rank), 3.0)
    spare = target.effective_count - target.rank
    if spare >= 1 and not (target.exact and spare < 2 * target.rank + MIN_EXACT_DOF):
        guess = min(guess, target.effective_count * target.residual / chdtri(spare, 0.999))
    return max(guess, 1e-12)


def moderated_noise(fit: Quadratic, guess: float) -> float:
    """The residual variance, with `guess` counted as a few more rows."""
    n = fit.effective_count
    return (n * fit.residual + NOISE_ROWS * guess) / (max(n - fit.rank, 0) + NOISE_ROWS)


def _sandwich_bound(fit: Quadratic, frame: Frame, rows: Sample, tau: float) -> float:
    """The F-set's bound with each row given its own noise variance.

    The squared error of the fit is a weighted sum of chi-squares, whose weights are the
    eigenvalues of the sandwich matrix. Satterthwaite's rule matches its first two moments.
    """
    meat = np.zeros((fit.rank, fit.rank))
    unit = rows.total_weight()
    for block in rows.blocks():
        share = 1 / unit if block.weight is None else block.weight / unit
        design = frame.design(block.X)
        residual, white = frame.response(block.y) - design.dot(fit.center), design @ fit.inverse
        leverage = np.einsum("ij,ij->i", white, white) * share
        # A row that the fit passes through has no residual to speak of, so it borrows the noise.
        variance = residual**2 / np.maximum(1 - leverage, 0.01) + leverage**2 * fit.noise
        white *= (share * np.sqrt(variance))[:, None]
        meat += white.T @ white
    total = meat.trace()
    if not total > 0:
        return 0.0
    dimensions = 1 / np.square(meat / total).sum()
    return float(total / dimensions * f_bound(dimensions, fit.dof, tau))


def _truly_exact(fit: Quadratic, frame: Frame, rows: Sample | None) -> bool:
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
