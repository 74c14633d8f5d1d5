"""Bayes' rule for one account of the target's coefficients, over a grid of shift sizes.

One eigendecomposition makes every size of dense shift diagonal. The intercept and the common
factor on the slopes are a rank-two update of that, so no grid point needs a solve of its own.
"""

from dataclasses import dataclass

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.geometry.linalg import eigh, whitener
from transfer_cvx.linear.calibration import NOISE_ROWS, moderated_noise
from transfer_cvx.linear.frame import LeastSquares

SIZES = np.append(0.0, np.logspace(-3, 8, 23))
# Real noise is heavier-tailed than the Gaussian likelihood, which overstates its evidence.
TEMPER = 0.8
# Intervals must also cover shifts too small to detect, which the estimate does best to ignore.
# So they take these log odds against the sizes that the data cannot tell from none.
DOUBT = np.log(np.minimum(SIZES + 0.003, 1.0))[:, None]

_POWERS = SIZES ** np.arange(3)[:, None]
_LEFT, _RIGHT = np.array([[0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]])
_SYMMETRIC = np.array([[0, 1], [1, 2]])


@dataclass(frozen=True)
class Evidence:
    """The target's `count` rows, compressed to `response = design @ w + noise`.

    `residual` is the sum of squares that no `w` explains, with the prior guess of the noise
    added. `noise` is a first estimate of the noise variance.
    """

    design: Array
    response: Array
    residual: float
    count: float
    noise: float

    @classmethod
    def of(cls, target: LeastSquares, guess: float) -> "Evidence":
        n = target.effective_count
        design, residual = np.sqrt(n) * target.root, n * target.residual + NOISE_ROWS * guess
        return cls(design, design.dot(target.center), residual, n, moderated_noise(target, guess))

    @property
    def dof(self) -> float:
        return self.count + NOISE_ROWS

    def squares(self, misfit: Array) -> Array:
        """The posterior's sum of squares for the noise, given a prior's quadratic misfit."""
        return np.maximum(misfit, 0) + self.residual

    def log_likelihood(self, misfit: Array, log_det: Array | float) -> Array:
        """The tempered marginal likelihood, with the noise variance integrated out."""
        return (-TEMPER / 2) * (log_det + self.dof * np.log(self.squares(misfit)))


@dataclass(frozen=True)
class Account:
    """A prior on the target's coefficients, with variances in units of the noise's:

        w ~ Normal(mean, fixed + size * shape + directions @ diag(variances) @ directions.T)

    `size` runs over `SIZES` (k,) and `variances` over the columns of `variances` (2, j), with the
    prior `log_weights` (k, j).
    """

    mean: Array
    fixed: Array
    shape: Array
    directions: Array
    variances: Array
    log_weights: Array


@dataclass(frozen=True)
class Belief:
    """A posterior's `mean`, its `error` (mean square about that), and the `noise` variance.

    `freedom` is the effective number of parameters that the target's rows settled.
    """

    mean: Array
    error: Array
    noise: float
    freedom: float


class Posterior:
    """An account's `log_evidence`, and on request the `belief` that it leads to."""

    def __init__(self, account: Account, evidence: Evidence) -> None:
        self.account, self.evidence = account, evidence
        design = evidence.design
        white = whitener(design @ account.fixed @ design.T)
        white_design = white @ design
        spectrum, rotation = eigh(white_design @ account.shape @ white_design.T)
        self.rotate = rotation.T @ white
        self.design = self.rotate @ design
        # Columns: the two directions, then the misfit, as the rotated rows see them.
        self.seen = np.empty((len(design), 3))
        self.seen[:, :2] = self.design @ account.directions
        self.seen[:, 2] = self.rotate.dot(evidence.response - design.dot(account.mean))
        self.precision = 1 / (1 + SIZES[:, None] * np.maximum(spectrum, 0))
        self.log_det = -np.log(self.precision * white.diagonal() ** 2).sum(axis=1, keepdims=True)
        products = self.seen.take(_LEFT, axis=1) * self.seen.take(_RIGHT, axis=1)
        g00, g01, g11, h0, h1, total = (self.precision @ products).T[:, :, None]

        # Woodbury's identity for the two directions, at every grid point at once.
        a, b = account.variances
        first, second, cross = 1 + a * g00, 1 + b * g11, a * b * g01
        det = np.maximum(first * second - cross * g01, first + second - 1)
        self.variances = v00, v01, v11 = np.array([a * second, -cross, b * first]) / det
        self.steps = np.array([v00 * h0 + v01 * h1, v01 * h0 + v11 * h1, np.ones_like(det)])
        self.misfit = total - self.steps[0] * h0 - self.steps[1] * h1
        self.likelihood = evidence.log_likelihood(self.misfit, self.log_det + np.log(det))
        self.log_evidence, self.weights = normalise(self.likelihood + account.log_weights)

    def belief(self) -> Belief:
        account, steps = self.account, self.steps.transpose(1, 0, 2)
        fixed, shape = account.fixed @ self.design.T, account.shape @ self.design.T
        # A grid point's shift is `moves @ steps`: the directions, less what the dense shift
        # takes over from them, and the dense shift that the misfit calls for.
        pulls = self.precision[:, :, None] * self.seen
        moves = fixed @ pulls + SIZES[:, None, None] * (shape @ pulls)
        moves[:, :, :2] = account.directions - moves[:, :, :2]
        shift = (moves @ (steps @ self.weights[:, :, None])).sum(axis=0)[:, 0]

        wary = normalise(self.likelihood / TEMPER + account.log_weights + DOUBT)[1]
        noises = wary * self.evidence.squares(self.misfit) / self.evidence.dof
        moves[:, :, 2] -= shift
        second = (steps * wary[:, None]) @ steps.transpose(0, 2, 1)
        second[:, :2, :2] += (self.variances * noises).sum(axis=2).T[:, _SYMMETRIC]
        error = _side_by_side(moves @ second) @ _side_by_side(moves).T
        powers = _POWERS * noises.sum(axis=1)
        (noise, size, _), (d0, d1, d2) = powers.sum(axis=1), powers @ self.precision
        error += noise * account.fixed + size * account.shape
        error -= (fixed * d0 + shape * d1) @ fixed.T + (fixed * d1 + shape * d2) @ shape.T

        # The trace of the hat matrix, through that of the inverse covariance of the rows.
        back = self.rotate.T @ pulls[:, :, :2]
        through = (back.transpose(0, 2, 1) @ back).reshape(-1, 4)[:, (0, 1, 3)] * (1, 2, 1)
        unused = self.weights.sum(axis=1) @ self.precision @ np.square(self.rotate).sum(axis=1)
        unused -= np.vdot(through.T, (self.variances * self.weights).sum(axis=2))
        return Belief(account.mean + shift, error, float(noise), len(self.seen) - float(unused))


def normalise(scores: Array) -> tuple[float, Array]:
    """The logarithm of the sum of `exp(scores)`, and each one's share of it."""
    top = scores.max()
    weights = np.exp(scores - top)
    total = weights.sum()
    return float(top + np.log(total)), weights / total


def _side_by_side(stack: Array) -> Array:
    return stack.transpose(1, 0, 2).reshape(stack.shape[1], -1)
