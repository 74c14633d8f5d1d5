"""A floor on a posterior's covariance, for noise that is not as even as the rule took it to be."""

import numpy as np

from transfer_cvx._linalg import eigh
from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.calibration import sandwich
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic

# The sandwich is noisy, so the even noise counts as this many rows for each parameter.
EVEN_ROWS = 10


def with_sandwich(posterior: Posterior, target: Quadratic, frame: Frame, rows: Sample) -> Array:
    """C + J E J',  where the sandwich exceeds least squares' textbook variance v by E.

    J is how far the posterior follows least squares:  C / v  in the root's coordinates, at most 1.
    """
    C, v = posterior.dense, target.noise.variance / target.effective_count
    if not (target.dof and target.rank and v > 0):
        return C
    excess, axes = eigh(
        sandwich(target, target.center, frame, rows, precise=True) - v * np.eye(target.rank)
    )
    excess = np.maximum(excess, 0) * rows.count / (rows.count + EVEN_ROWS * target.rank)
    followed, directions = eigh(target.root @ C @ target.root.T / v)
    gain = C @ target.root.T @ (directions / np.maximum(followed, 1)) @ directions.T / v
    return C + (gain @ axes * excess) @ (gain @ axes).T
