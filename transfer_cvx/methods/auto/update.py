"""Bayes' rule for one account of the target's coefficients, over a grid of shift sizes.

One eigendecomposition makes every size of dense shift diagonal. The intercept and the common
factor on the slopes are a rank-two update of that, so no grid point needs a solve of its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.sets.linalg import eigh, whitener

# Real noise is heavier-tailed than the Gaussian likelihood, which overstates its evidence.
TEMPER = 0.8
# The prior guess of the noise variance counts as this many rows.
NOISE_ROWS = 3


@dataclass(frozen=True)
class Evidence:
    """The target's rows, compressed: `response = design @ w + noise`, and the sum of squares
    `residual` that no `w` explains. `noise` is the guess of its variance made before `count` rows.
    """

    design: Array
    response: Array
    residual: float
    count: float
    noise: float

    @property
    def dof(self) -> float:
        return self.count + NOISE_ROWS

    def squares(self, misfit: Array) -> Array:
        """The posterior's sum of squares for the noise, given a prior's quadratic misfit."""
        return np.maximum(misfit, 0) + (self.residual + NOISE_ROWS * self.noise)

    def log_likelihood(self, misfit: Array, log_det: Array) -> Array:
        """The tempered marginal likelihood, with the noise variance integrated out."""
        return (-TEMPER / 2) * (log_det + self.dof * np.log(self.squares(misfit)))


@dataclass(frozen=True)
class Account:
    """A prior on the target's coefficients, with variances in units of the noise's:

        w ~ Normal(mean, fixed + size * shape + directions @ diag(variances) @ directions.T)

    `size` runs over `sizes` (k,) and `variances` over the columns of `variances` (2, j), with the
    prior `log_weights` (k, j).
    """

    mean: Array
    fixed: Array
    shape: Array
    directions: Array
    sizes: Array
    variances: Array
    log_weights: Array


class Posterior:
    """An account's `log_evidence`, and the `mean`, `noise` and `covariance` it leads to."""

    def __init__(self, account: Account, evidence: Evidence) -> None:
        self.account, self.dof = account, evidence.dof
        design = evidence.design
        white = whitener(design @ account.fixed @ design.T)
        white_design = white @ design
        spectrum, rotation = eigh(white_design @ account.shape @ white_design.T)
        self.design = rotation.T @ white_design
        misfit = evidence.response - design.dot(account.mean)
        # Columns: the two directions, then the misfit, as the rotated rows see them.
        self.seen = np.empty((len(design), 3))
        self.seen[:, :2], self.seen[:, 2] = (
            self.design @ account.directions,
            misfit @ white.T @ rotation,
        )
        self.precision = 1 / (1 + np.multiply.outer(account.sizes, np.maximum(spectrum, 0)))
        log_det = -np.log(self.precision).sum(1, keepdims=True) - 2 * np.log(white.diagonal()).sum()
        products = self.seen.take(_LEFT, axis=1) * self.seen.take(_RIGHT, axis=1)
        g00, g01, g11, h0, h1, total = (self.precision @ products).T[:, :, None]

        # Woodbury's identity for the two directions, at every grid point at once.
        a, b = account.variances
        first, second, cross = 1 + a * g00, 1 + b * g11, a * b * g01
        det = np.maximum(first * second - cross * g01, first + second - 1)
        self.variances = np.array([a * second, -cross, b * first]) / det
        v00, v01, v11 = self.variances
        self.steps = np.array([v00 * h0 + v01 * h1, v01 * h0 + v11 * h1])
        left = total - self.steps[0] * h0 - self.steps[1] * h1
        scores = evidence.log_likelihood(left, log_det + np.log(det)) + account.log_weights
        self.log_evidence, self.weights = normalise(scores)
        self.noises = self.weights * evidence.squares(left) / self.dof

    @property
    def noise(self) -> float:
        return float(self.noises.sum())

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of the whole mixture over the grid."""
        account, sizes = self.account, self.account.sizes
        mass, noises = self.weights.sum(1), self.noises.sum(1)
        fixed, shape = account.fixed @ self.design.T, account.shape @ self.design.T
        # For each size: what the dense shift makes of the directions and of the misfit.
        pulls = self.precision[:, :, None] * self.seen
        moves = fixed @ pulls + sizes[:, None, None] * (shape @ pulls)
        moves[:, :, :2] = account.directions - moves[:, :, :2]
        steps = np.ones((len(sizes), 3, self.weights.shape[1]))
        steps[:, :2] = self.steps.transpose(1, 0, 2)
        second = (steps * self.weights[:, None]) @ steps.transpose(0, 2, 1)
        shift = (moves @ second[:, :, 2:]).sum(0)[:, 0]
        second[:, :2, :2] += (self.variances * self.noises).sum(2).T[:, _SYMMETRIC]
        covariance = np.tensordot(moves @ second, moves, axes=([0, 2], [0, 2]))
        covariance -= np.multiply.outer(shift, shift)
        d0, d1, d2 = (noises * sizes ** np.arange(3)[:, None]) @ self.precision
        covariance += noises.sum() * account.fixed + noises.dot(sizes) * account.shape
        covariance -= (fixed * d0 + shape * d1) @ fixed.T + (fixed * d1 + shape * d2) @ shape.T
        return account.mean + shift / mass.sum(), covariance


_LEFT, _RIGHT = np.array([[0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]])
_SYMMETRIC = np.array([[0, 1], [1, 2]])


def normalise(scores: Array) -> tuple[float, Array]:
    """The logarithm of the sum of `exp(scores)`, and each one's share of it."""
    top = scores.max()
    weights = np.exp(scores - top)
    total = weights.sum()
    return float(top + np.log(total)), weights / total
