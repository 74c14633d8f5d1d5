"""The Gaussian approximation to a sparse-plus-dense regression, and what is read from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from transfer_cvx._typing import Array, Matrix
from transfer_cvx.linear.posterior import LowRank
from transfer_cvx.linear.wide.design import Basis, Design, positive_eigenpairs
from transfer_cvx.linear.wide.spike_slab import Gaussians, SpikeAndSlab

_DIRECTIONS = 24  # of the large coefficients' covariance; the rest goes to the diagonal


@dataclass(frozen=True)
class SpectralModel:
    """``y = Z (atoms @ large + small) + noise``, in the eigenbasis of ``Z Z'``.

    There the noise and the small coefficients together are independent errors, so that
    integrating the small ones out costs nothing.

    Attributes
    ----------
    atoms : sparse array of shape (d, p)
        The directions that may have a large coefficient, mostly single features.
    rotated, rotated_y : ndarray of shape (r, p) and (r,)
        ``Z @ atoms`` and `y` in the eigenbasis.
    outside : float
        The sum of squares of `y` that no coefficients can explain.
    """

    design: Design
    y: Array
    atoms: Matrix
    eigenvalues: Array
    basis: Basis
    rotated: Array
    rotated_y: Array
    outside: float


@dataclass(frozen=True)
class HeldOut:
    """How well some rows are predicted from all the others.

    Attributes
    ----------
    whiten, colour : ndarray of shape (q, m) and (m, q)
        The inverse root and the root of the prediction errors' covariance.
    errors : ndarray of shape (q,)
        The whitened errors.
    log_scale : float
        The rows' log density, but for the term ``-errors @ errors / 2``.
    """

    whiten: Array
    colour: Array
    errors: Array
    log_scale: float


@dataclass(frozen=True)
class Approximation:
    """Coefficients given the variances `noise` and `ridge`, with `sites` for the large ones."""

    model: SpectralModel
    noise: float
    ridge: float
    sites: Gaussians

    @cached_property
    def precision(self) -> Array:
        """P = 1 / (noise + ridge * eigenvalue), of the error along each eigenvector."""
        return 1 / (self.noise + self.ridge * self.model.eigenvalues)

    @cached_property
    def gram(self) -> Array:
        """R'PR, with R `model.rotated`: what the rows say of the large coefficients."""
        white = self.model.rotated * np.sqrt(self.precision)[:, None]
        return white.T @ white

    @cached_property
    def root(self) -> Array:
        """Upper triangular, with  root root' = cov(large) = (R'PR + site precisions)^-1."""
        if not len(self.gram):
            return self.gram
        upper = linalg.cholesky(self.gram + np.diag(self.sites.precision), check_finite=False)
        return linalg.lapack.dtrtri(upper)[0]

    @cached_property
    def rotated_variance(self) -> Array:
        """The variance of each entry of  R large."""
        if not len(self.root):
            return np.zeros(len(self.precision))
        image = linalg.blas.dtrmm(1.0, self.root, self.model.rotated.T, trans_a=True)
        return np.einsum("ij,ij->j", image, image)

    @cached_property
    def large_variance(self) -> Array:
        return np.sum(self.root**2, axis=1)

    @cached_property
    def _standard_large(self) -> Array:
        pull = self.model.rotated.T @ (self.precision * self.model.rotated_y)
        return self.root.T @ (pull + self.sites.shift)

    @cached_property
    def large(self) -> Array:
        """E[large] = cov(large) (R'P U'y + site shifts)."""
        return self.root @ self._standard_large

    @cached_property
    def mean(self) -> Array:
        """The posterior mean of all d coefficients:  atoms E[large] + E[small]."""
        return self._complete(self.large, self.model.rotated_y)

    def respond(self, change: Array) -> Array:
        """How `mean` moves when `change`, a vector or several columns, is added to y."""
        rotated = self.model.basis.project(change)
        pull = (self.model.rotated.T * self.precision) @ rotated
        return self._complete(self.root @ (self.root.T @ pull), rotated)

    def _complete(self, large: Array, rotated_y: Array) -> Array:
        """atoms large + small,  with the ridge fit  small = ridge Z'U P (U'y - R large)."""
        model = self.model
        dual = model.basis.lift(((rotated_y - model.rotated @ large).T * self.precision).T)
        return model.atoms @ large + self.ridge * model.design.correlate(dual)

    @property
    def _ridge_freedom(self) -> float:
        """sum of  ridge * eigenvalue / (noise + ridge * eigenvalue)."""
        return float(self.ridge * self.model.eigenvalues @ self.precision)

    @property
    def freedom(self) -> float:
        """The effective number of coefficients: the trace of the hat matrix."""
        return self._ridge_freedom + float(self.noise * self.precision**2 @ self.rotated_variance)

    def covariance(self) -> LowRank:
        """A (d, k) factor and a diagonal that approximate the coefficients' covariance."""
        values, vectors = positive_eigenpairs(self.root @ self.root.T)
        directions = vectors * np.sqrt(values)
        lesser, main = directions[:, :-_DIRECTIONS], directions[:, -_DIRECTIONS:]
        factor = self._complete(main, np.zeros((len(self.precision), 1)))
        small = self.ridge * max(1 - self._ridge_freedom / len(factor), 0)
        return LowRank(factor, small + self.model.atoms**2 @ np.sum(lesser**2, axis=1))

    def log_evidence(self, prior: SpikeAndSlab) -> float:
        """EP's estimate of the log density of y, up to a constant for each degree of freedom.

        With E the covariance of the noise and the small coefficients' effect together, it is

            (log det cov(large) - log det E - y'E^-1 y + large' cov(large)^-1 large) / 2 + gap

        where the gap puts the prior in place of the sites.
        """
        model = self.model
        spare = model.design.count - len(self.precision)
        squares = self.precision @ model.rotated_y**2 + model.outside / self.noise
        squares -= self._standard_large @ self._standard_large
        scale = np.log(self.precision).sum() - spare * np.log(self.noise)
        gap = prior.evidence_gap(self.sites, self.large, self.large_variance)
        return float((scale - squares) / 2 + np.log(np.diag(self.root)).sum() + gap)

    def hold_out(self, probes: Array, count: float, prior: SpikeAndSlab) -> HeldOut:
        """Predict one domain, of `count` degrees of freedom, without fitting again.

        `probes`, Q, has orthonormal columns that span its rows of Z and y. With K the marginal
        covariance of y, Gaussian conditioning gives the prediction errors e:

            cov(e) = (Q'K^-1 Q)^-1        e = cov(e) Q'(y - Z mean) / noise
        """
        model, design = self.model, self.model.design
        rotated = model.basis.project(probes)
        ridged = rotated * np.sqrt(1 - self.noise * self.precision + 1e-15)[:, None]
        through = self.root.T @ ((model.rotated.T * self.precision) @ rotated)
        plain = (probes.T @ design.centre(probes) - ridged.T @ ridged) / self.noise
        values, vectors = positive_eigenpairs(plain - through.T @ through)
        colour = vectors / np.sqrt(values)
        errors = colour.T @ (probes.T @ (model.y - design.times(self.mean))) / self.noise
        # The sites have seen these rows. The two gaps take that advantage away.
        gain = self.root @ through @ colour
        without = self.large - gain @ errors, self.large_variance + np.sum(gain**2, axis=1)
        gap = prior.evidence_gap(self.sites, self.large, self.large_variance)
        gap -= prior.evidence_gap(self.sites, *without)
        scale = np.log(values).sum() - (count - len(values)) * np.log(self.noise)
        return HeldOut((vectors * np.sqrt(values)).T, colour, errors, scale / 2 + gap)
