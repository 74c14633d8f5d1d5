"""Transfer when features are many for the rows. This estimator is ours, not the paper's."""

from transfer_cvx.linear.wide.fit import WideFit, fit_wide
from transfer_cvx.linear.wide.share import wide_share

__all__ = ["WideFit", "fit_wide", "wide_share"]
