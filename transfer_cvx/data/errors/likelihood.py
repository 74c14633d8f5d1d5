"""Which of a grid of variances the residuals favour. Values are [Q, e]: basis, then errors."""

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.errors.components import Components


def log_likelihoods(parts: Components) -> Array:
    """Whittle's approximation to the restricted likelihood, for each row s of the grid.

    A component of leverage h leaves the residual e with 1 - h degrees of freedom, so

        -2 log L = sum (1 - h_j) log s_j + (sum 1 - h_j) log(sum e_j^2 / s_j)
    """
    dof, power = by_band(parts, spare_dof(parts)), by_band(parts, parts.values[:, -1] ** 2)
    if not power.any() or dof.sum() < 1.5:  # one residual cannot compare variances
        return np.zeros(len(parts.variances))
    return -(np.log(parts.variances) @ dof + dof.sum() * np.log(1 / parts.variances @ power)) / 2


def restricted_likelihoods(parts: Components) -> Array:
    """For independent rows of variances s, with r the residuals of the fit with weights 1 / s:

        -2 log L = sum log s + log det(Q' S^-1 Q) + (n - p) log(sum r^2 / s)

    The last sum is the factor by which e, as one more column of Q, multiplies that determinant.
    """
    Q, errors = parts.values[:, :-1], parts.values[:, -1]
    values = np.column_stack([Q @ factor(Q.T @ Q).inverse, errors])
    spare, scores = len(values) - (values.shape[1] - 1), np.zeros(len(parts.variances))
    for at, s in enumerate(parts.variances[:, parts.band] if spare > 0 else ()):
        white = values / np.sqrt(s)[:, None]
        gram = white.T @ white
        without, whole = (np.linalg.slogdet(G).logabsdet for G in (gram[:-1, :-1], gram))
        scores[at] = -(np.log(s).sum() + without + spare * max(whole - without, -700.0)) / 2
    return scores


def posterior_variances(parts: Components, scores: Array) -> Array:
    """Each band's mean variance, scaled to average 1, with half the prior on independence."""
    weights = np.exp(scores - scores.max())
    weights[0] *= len(weights) - 1
    return weights / weights.sum() @ _scaled(parts)


def log_strengths(parts: Components) -> Array:
    """For each row of the grid, the logarithm of the largest variance that rows have in common."""
    return np.log(_scaled(parts)[:, :-1].max(axis=1))


def _scaled(parts: Components) -> Array:
    sizes = by_band(parts, parts.size)
    return parts.variances / (parts.variances @ sizes / sizes.sum())[:, None]


def spare_dof(parts: Components) -> Array:
    return parts.size - np.einsum("ij,ij->i", parts.values[:, :-1], parts.values[:, :-1])


def by_band(parts: Components, values: Array) -> Array:
    return np.maximum(np.bincount(parts.band, values, parts.variances.shape[1]), 0)
