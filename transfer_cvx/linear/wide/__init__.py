"""Transfer when features are many for the rows. This estimator is ours, not the paper's."""

from transfer_cvx.linear.wide.allowed import nearest_allowed
from transfer_cvx.linear.wide.fit import Estimate, estimate

__all__ = ["Estimate", "estimate", "nearest_allowed"]
