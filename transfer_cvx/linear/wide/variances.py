"""The variances of the noise and of the small coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.posterior import Posterior, Problem

_LOGITS = np.linspace(-12, 12, 97)  # of the small coefficients' share, against the noise
_COPIES = 1e-9  # a smaller unexplained share of y is rounding, not noise


@dataclass(frozen=True)
class Variances:
    """A grid over the ratio of ridge to noise variance, uniform in the ridge part's share.

    A sample weight says how much a row matters, not how precise it is. So each eigenvector's
    log likelihood is that of unweighted noise, times the weight of the rows along it.
    """

    ratios: Array
    reach: Array
    deflation: Array
    log_weights: Array
    rest: float
    count: float

    @classmethod
    def of(cls, problem: Problem, row_size: float, noise_rows: float) -> "Variances":
        """`row_size` is a row's mean square; `noise_rows` imagined rows show a noise of 1."""
        design, rank = problem.design, len(problem.eigenvalues)
        weight = design.weight_along(problem.basis, rank)
        ratios, reach = np.exp(_LOGITS) / row_size, problem.eigenvalues / weight
        deflation = 1 / (1 + np.outer(ratios, reach))
        log_weights = log_expit(_LOGITS) + log_expit(-_LOGITS) + np.log(deflation) @ weight / 2
        # Copied rows agree exactly, which says nothing about the noise.
        copied = rank < len(design.spread) and problem.outside < _COPIES * problem.y @ problem.y
        count = min(design.count, weight.sum()) if copied else design.count
        rest = problem.outside + noise_rows
        return cls(ratios, reach, deflation, log_weights, rest, count + noise_rows)

    def update(self, posterior: Posterior) -> tuple[float, float]:
        """The noise and ridge variances, given the large coefficients' posterior."""
        problem = posterior.problem
        squares = (problem.rotated_y - problem.rotated @ posterior.large) ** 2
        squares += np.sum((problem.rotated @ posterior.root) ** 2, axis=1)
        logs = self.log_weights - self.count / 2 * np.log(self.deflation @ squares + self.rest)
        ratio = np.exp(np.average(np.log(self.ratios), weights=np.exp(logs - logs.max())))
        noise = (np.sum(squares / (1 + ratio * self.reach)) + self.rest) / self.count
        return noise, ratio * noise
