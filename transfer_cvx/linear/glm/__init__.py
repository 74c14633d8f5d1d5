"""Logistic and Poisson regression, as least squares on working rows. This is ours."""

from transfer_cvx.linear.glm.reduced import Expanded

__all__ = ["Expanded"]
