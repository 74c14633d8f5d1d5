"""Logistic and Poisson regression, as least squares on working rows. This is ours."""

from transfer_cvx.linear.glm.fit import fit

__all__ = ["fit"]
