"""A spike-and-slab prior, and its Gaussian stand-ins under expectation propagation (EP)."""

from dataclasses import dataclass

import numpy as np

from transfer_cvx._typing import Array

_DAMPING = 0.6
_STIFFEST = 1e8  # a site's precision against the data's; more would drown the cavity in rounding


@dataclass(frozen=True)
class Gaussians:
    """Independent factors ``exp(shift * b - precision * b**2 / 2)``, one per coefficient."""

    precision: Array
    shift: Array

    def removed_from(self, mean: Array, variance: Array) -> "Gaussians":
        """The cavities: what the marginals would be without these factors."""
        precision = np.maximum(1 / variance - self.precision, 0)
        return Gaussians(precision, mean / variance - self.shift)


@dataclass(frozen=True)
class Mixture:
    """Each coefficient's prior: normal laws of mean 0, the first of them of variance 0."""

    variances: Array
    log_weights: Array

    def tilt(self, cavity: Gaussians) -> tuple[Array, Array, Array]:
        """Given `cavity`, each component's probability and variance, and the log normaliser."""
        stiffness = self.variances * cavity.precision[:, None]
        within = self.variances / (1 + stiffness)
        logs = self.log_weights + (within * cavity.shift[:, None] ** 2 - np.log1p(stiffness)) / 2
        top = logs.max(axis=1, keepdims=True)
        odds = np.exp(logs - top)
        total = odds.sum(axis=1, keepdims=True)
        return odds / total, within, (top + np.log(total))[:, 0]

    def evidence_gap(self, sites: Gaussians, mean: Array, variance: Array) -> float:
        """What the log evidence gains when this prior replaces `sites`, given the marginals."""
        normaliser = self.tilt(sites.removed_from(mean, variance))[2]
        return float(np.sum(normaliser - (mean**2 / variance + np.log(variance)) / 2))

    def refine(
        self, sites: Gaussians, mean: Array, variance: Array, information: Array
    ) -> tuple[Gaussians, Array]:
        """One damped EP step on all sites at once; also the components' probabilities."""
        cavity = sites.removed_from(mean, variance)
        odds, within, _ = self.tilt(cavity)
        gain = np.sum(odds * within, axis=1)
        spread = gain + cavity.shift**2 * np.sum(odds * (within - gain[:, None]) ** 2, axis=1)
        # A site wider than its slab, which EP asks for when in doubt, makes the steps cycle.
        slab = np.average(self.variances[:, 1:], axis=1, weights=odds[:, 1:] + 1e-300)
        precision = np.minimum(1 / spread - cavity.precision, _STIFFEST * information)
        precision = np.maximum(precision, 1 / slab)
        shift = cavity.shift * (gain * (precision + cavity.precision) - 1)
        moved = Gaussians(
            sites.precision + _DAMPING * (precision - sites.precision),
            sites.shift + _DAMPING * (shift - sites.shift),
        )
        return moved, odds
