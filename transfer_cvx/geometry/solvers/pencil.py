"""Coordinates in which two quadratic forms are both diagonal."""

from dataclasses import dataclass

import numpy as np

from transfer_cvx._linalg import eigh, factor
from transfer_cvx._typing import Array
from transfer_cvx.geometry.form import Form


@dataclass(frozen=True)
class Pencil:
    """With `u = cobasis @ w`, the forms are `sum(first * u**2)` and `sum(second * u**2)`.

    `basis` leads back to `w`. Directions that neither form sees are left out. Those that only
    the second sees come before `shared`, and those that only the first sees after it. `gap` is
    the first centre less the second, in `u`.
    """

    basis: Array
    cobasis: Array
    first: Array
    second: Array
    shared: slice
    gap: Array


def diagonalise(first: Form, second: Form) -> Pencil:
    """Whiten the sum of the forms, then rotate onto the eigenvectors of the first."""
    sizes = first.matrix.trace() or 1.0, second.matrix.trace() or 1.0
    both = factor(
        first.matrix / sizes[0] + second.matrix / sizes[1], len(first.root) + len(second.root)
    )
    whitened = first.root.dot(both.inverse)
    rotation = eigh(whitened.T.dot(whitened))[1]
    basis, cobasis = both.inverse.dot(rotation), rotation.T.dot(both.root)
    # Lengths keep the small curvatures that eigenvalues near 0 and 1 would round away, and the
    # known ranks say which are truly zero.
    a, b = (
        np.einsum("ij,ij->j", seen, seen)
        for seen in (first.root.dot(basis), second.root.dot(basis))
    )
    start, stop = max(len(a) - len(first.root), 0), len(second.root)
    a[:start] = b[stop:] = 0
    return Pencil(
        basis, cobasis, a, b, slice(start, stop), cobasis.dot(first.center - second.center)
    )
