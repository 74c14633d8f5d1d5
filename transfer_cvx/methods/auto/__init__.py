"""The default rule, which is ours: a Bayesian model average, moved into a certified region."""

from transfer_cvx.methods.auto.average import Estimate, estimate
from transfer_cvx.methods.auto.outliers import resist_outliers
from transfer_cvx.methods.auto.region import keep_near_source, move_into_target

__all__ = ["Estimate", "estimate", "keep_near_source", "move_into_target", "resist_outliers"]
