"""Transfer when features are many for the rows. This estimator is ours, not the paper's."""

from transfer_cvx.linear.wide.fit import estimate

__all__ = ["estimate"]
