"""Bayesian regression whose coefficients are many small ones plus a few large ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.approximation import Approximation, SpectralModel
from transfer_cvx.linear.wide.design import Design
from transfer_cvx.linear.wide.screening import shortlist
from transfer_cvx.linear.wide.spike_slab import Gaussians, SpikeAndSlab
from transfer_cvx.linear.wide.variances import VarianceGrid

_SLABS = 6
_SWEEPS = 40
_SETTLED = 1e-3  # the last step's squared length, in standard errors
_EXACT = 1e-10  # the least share of y's variance that is left to noise

# Each group of atoms learns its own rate of large coefficients, from these prior counts.
_SCREENED, _SUSPECTED, _DIRECTION = range(3)
_PRIOR_COUNTS = np.c_[np.ones(3), np.outer([1, 0.5, 0.5], np.full(_SLABS, 1 / _SLABS))]
_FIRST_GUESS = 5  # large coefficients; starting from fewer can miss a strong joint signal


@dataclass(frozen=True)
class Hints:
    """What an earlier fit suggests.

    Attributes
    ----------
    features : ndarray of int
        Features that are likely to have a large coefficient.
    direction : ndarray of shape (d,)
        The coefficients may include a multiple of it.
    noise_rows : float
        The noise variance is about 1, as surely as this many rows would show.
    """

    features: NDArray[np.intp]
    direction: Array
    noise_rows: float


@dataclass(frozen=True)
class Regression:
    """A posterior, the prior learnt with it, and the features more likely large than not."""

    approximation: Approximation
    prior: SpikeAndSlab
    found: NDArray[np.intp]


def regress(design: Design, y: Array, hints: Hints | None = None) -> Regression:
    """Alternate EP steps on the large coefficients with EM steps on the prior and the noise.

        y = Z (atoms large + small) + N(0, noise I)        small ~ N(0, ridge I)
        large_j ~ w_0 delta_0 + sum_k w_k N(0, slab_k / size_j)

    size_j is the squared length of an atom's column, taken as the mean one for features. Each
    group's w is in proportion to its prior counts plus its expected counts.
    """
    model, features, groups = _pose(design, y, hints)
    noise_rows = hints.noise_rows if hints else 0.0
    total, n_features = model.outside + float(np.sum(model.rotated_y**2)), len(design.deviations)
    trace: float = max(float(model.eigenvalues.sum()), _EXACT)
    variances = VarianceGrid.of(model, trace / design.count, noise_rows)
    size = np.where(groups == _DIRECTION, np.sum(model.rotated**2, axis=0), trace / n_features)
    member = np.eye(len(_PRIOR_COUNTS))[groups].T
    base = _PRIOR_COUNTS.copy()
    base[_SCREENED, 0] += n_features - len(features)
    counts = base + np.outer(member.sum(axis=1), np.eye(1, _SLABS + 1))
    counts[_SCREENED, 1:] += _FIRST_GUESS / _SLABS

    sites = Gaussians(2 * len(size) * size / total, np.zeros(len(size)))
    now = Approximation(model, total / design.count / 4, total / trace / 4, sites)
    for sweep in range(_SWEEPS):
        # Slabs run from what can just be told from noise up to a fifth of y's variance.
        faintest = np.minimum(2 * (now.noise + now.ridge * trace / design.count), total / 2)
        slabs = np.r_[0, faintest * (total / 5 / faintest) ** np.linspace(0, 1, _SLABS)]
        log_weights = np.log(counts / counts.sum(axis=1, keepdims=True))
        prior = SpikeAndSlab(np.outer(1 / size, slabs), log_weights[groups])
        sites, chances = prior.refine(now.sites, now.large, now.large_variance, np.diag(now.gram))
        counts = base + member @ chances
        last, now = now, Approximation(model, *variances.update(now), sites)
        step = now.large - last.large
        if sweep > 2 and step @ now.gram @ step < _SETTLED:
            break
    return Regression(now, prior, features[chances[: len(features), 0] < 0.5])


def _pose(
    design: Design, y: Array, hints: Hints | None
) -> tuple[SpectralModel, NDArray[np.intp], NDArray[np.intp]]:
    """The rotated model, the features among its atoms, and each atom's group."""
    suspected = hints.features if hints else np.empty(0, np.intp)
    screened = np.setdiff1d(shortlist(design, y), suspected)
    features = np.r_[screened, suspected]
    groups = np.repeat([_SCREENED, _SUSPECTED], [len(screened), len(suspected)])
    atoms = sparse.eye_array(len(design.deviations), format="csc")[:, features]
    columns = design.columns(features)
    along = design.times(hints.direction) if hints else np.zeros(len(y))
    if hints and np.linalg.norm(along) > _EXACT:
        atoms = sparse.hstack([atoms, sparse.csc_array(hints.direction[:, None])], format="csc")
        columns, groups = np.c_[columns, along], np.r_[groups, _DIRECTION]
    eigenvalues, basis = design.spectrum
    rotated, rotated_y = basis.project(columns), basis.project(y)
    outside = max(float(y @ y - rotated_y @ rotated_y), 0) + _EXACT * max(float(y @ y), _EXACT)
    model = SpectralModel(design, y, atoms, eigenvalues, basis, rotated, rotated_y, outside)
    return model, features, groups
