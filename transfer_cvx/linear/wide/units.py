"""Whether the sources' y can be in the target's units, by how much each varies."""

import numpy as np
from scipy.special import chdtri

from transfer_cvx._typing import Array
from transfer_cvx.linear.wide.stack import Stack

# Variances this many times apart raise no doubt, nor those that few rows give with this chance.
USUAL, CHANCE = 9.0, 0.05
STEEPNESS = 2.0


def variance_ratio(stack: Stack, trust: Array) -> float:
    """The variance of y in the trusted sources over that in the target."""
    squares = np.bincount(stack.domain, stack.every_row.rows(stack.y) ** 2) + 1e-200
    theirs = trust[1:] @ squares[1:] / (trust[1:] @ stack.counts[1:])
    return float(theirs * stack.counts[0] / squares[0])


def same_units(stack: Stack, trust: Array) -> float:
    """Prior log odds:  -STEEPNESS times the log of how far `variance_ratio` is beyond its limits.

    They fall faster than the ratio grows, so a wild source's part in an average goes to 0, though
    a few target rows give little evidence against it.
    """
    dof = stack.counts[0]
    if dof < 1 or not trust[1:] @ stack.counts[1:] > 0:
        return 0.0
    ratio, most = variance_ratio(stack, trust), max(USUAL, dof / chdtri(dof, 1 - CHANCE))
    return -STEEPNESS * float(np.log(max(ratio / most, 1 / (USUAL * ratio), 1)))
