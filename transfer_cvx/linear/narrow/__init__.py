"""The default rule, which is ours: a Bayesian model average, moved into a certified region."""

from transfer_cvx.linear.narrow.average import Estimate, estimate
from transfer_cvx.linear.narrow.outliers import resist_outliers
from transfer_cvx.linear.narrow.region import keep_near_source, move_into_target

__all__ = ["Estimate", "estimate", "keep_near_source", "move_into_target", "resist_outliers"]
