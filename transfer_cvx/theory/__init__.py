"""Population quantities of the paper: moduli of transfer, discrepancies and bounds."""

from transfer_cvx.theory.finite import FinitePair
from transfer_cvx.theory.linear import LinearPair

__all__ = ["FinitePair", "LinearPair"]
