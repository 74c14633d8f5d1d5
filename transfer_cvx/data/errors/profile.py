"""A domain's errors in three numbers, which can travel with its moments."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from transfer_cvx.data.errors.discount import discount
from transfer_cvx.data.errors.residuals import Residuals

# Standard errors by which the residuals' kurtosis must pass a Gaussian's before any of it counts.
HEAVY = 5.0


@dataclass(frozen=True)
class ErrorProfile:
    """Each number is 1 for independent Gaussian errors, and unless the rows plainly differ.

    Attributes
    ----------
    inflation : float
        The mean design effect: how many rows are worth one independent row.
    rarity : float
        (kurtosis - 1) / 2: how many rows show as much of the noise variance as one Gaussian row.
    unevenness : float
        mean(h e^2) / (mean h mean e^2): how much more the rows of high leverage h err.
    """

    inflation: float = 1.0
    rarity: float = 1.0
    unevenness: float = 1.0

    @classmethod
    def of(cls, residuals: Residuals) -> "ErrorProfile":
        found = discount(residuals)
        inflation = found.mean_effect if found else 1.0
        squares = residuals.errors**2
        if not (total := squares.sum()):
            return cls(inflation)
        squares /= total
        n = len(squares)
        excess = n * squares.dot(squares) - 3 - HEAVY * math.sqrt(24 / n)
        if excess <= 0:
            return cls(inflation)
        leverage = np.einsum("ij,ij->i", residuals.basis, residuals.basis)
        return cls(
            inflation,
            float(1 + excess / 2),
            max(float(leverage.dot(squares) / leverage.mean()), 1.0),
        )

    @classmethod
    def average(cls, profiles: Sequence["ErrorProfile"], rows: Sequence[float]) -> "ErrorProfile":
        """The profile of several sets of rows together."""
        if all(profile == profiles[0] for profile in profiles):
            return profiles[0]
        return cls(*np.average(list(map(astuple, profiles)), axis=0, weights=rows).tolist())
