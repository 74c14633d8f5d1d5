"""Rank-revealing factors of positive semidefinite matrices, whatever their units.

LAPACK is called directly: on small problems the wrappers cost more than the arithmetic.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from transfer_cvx._typing import Array

# A column counts as collinear when the others explain all but this share of its variance.
# Sums of products carry about 1e-15 of rounding, so anything much lower is not in the data.
COLLINEAR = 1e-12


@dataclass(frozen=True)
class Factor:
    """`matrix = root.T @ root` with `root` of full row rank, and `root @ inverse = I`.

    `inverse` is the least-norm right inverse once columns are scaled to unit length, so it
    depends neither on their units nor on their order.
    """

    root: Array
    inverse: Array


def factor(matrix: Array, max_rank: int | None = None) -> Factor:
    """Cholesky's factorisation, with pivoting only where a column may be collinear."""
    size = len(matrix)
    if max_rank is None or max_rank >= size:
        root, failed = lapack.dpotrf(matrix.T)
        if not failed:
            inverse = lapack.dtrtri(root)[0]
            inflation = np.einsum("ij,ij,ii->", inverse, inverse, matrix)  # summed over columns
            if inflation * COLLINEAR < 1:
                return Factor(root, inverse)
    length = np.sqrt(np.maximum(matrix.diagonal(), 0))
    shrink = 1 / np.where(length > 0, length, np.inf)
    upper, pivots, rank, _ = lapack.dpstrf((matrix * shrink * shrink[:, None]).T, tol=COLLINEAR)
    rank = rank if max_rank is None else min(rank, max_rank)
    if rank == 0:
        return Factor(np.zeros((0, size)), np.zeros((size, 0)))
    columns = np.arange(size)
    upper = upper[:rank] * (columns >= columns[:rank, None])
    if rank == size:
        inverse = lapack.dtrtri(upper)[0]
    else:
        basis, square = np.linalg.qr(upper.T)
        inverse = basis @ lapack.dtrtri(square)[0].T
    order = pivots.argsort()
    return Factor(upper.take(order, axis=1) * length, inverse.take(order, axis=0) * shrink[:, None])


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues in ascending order, and eigenvectors, of a symmetric matrix."""
    values, vectors, failed = lapack.dsyevd(matrix)
    if failed:
        raise np.linalg.LinAlgError("The eigendecomposition did not converge.")
    return values, vectors


def diagonalised(matrix: Array, covariance: Array | None) -> tuple[Array, Array, float]:
    """Values and R, with  R matrix R' = diag(values)  and  R K R' = I;  and log det K.

    K is  I + covariance.
    """
    if covariance is None or not len(matrix):
        values, vectors = eigh(matrix)
        return values, vectors.T, 0.0
    root = _root_with_identity(covariance)
    values, vectors = eigh(lapack.dsygst(matrix, root, lower=True)[0].T)
    # dtrtrs would wake BLAS's threads even for a tiny matrix.
    rotation = blas.dtrsm(1.0, root, vectors, lower=True, trans_a=True).T
    return values, rotation, 2 * float(np.log(root.diagonal()).sum())


def _root_with_identity(covariance: Array) -> Array:
    """The lower Cholesky factor of  I + covariance."""
    total = covariance.copy()
    # The second term outweighs any rounding that could leave a huge matrix indefinite.
    total.flat[:: len(total) + 1] += 1 + 1e-13 * covariance.trace()
    return lapack.dpotrf(total.T, lower=True, overwrite_a=True)[0]
