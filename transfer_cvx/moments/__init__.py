"""Mergeable sufficient statistics of one domain, and the one pass over rows that makes them."""

from transfer_cvx.moments.rows import Rows
from transfer_cvx.moments.statistics import MAX_FEATURES, Moments, check_width

__all__ = ["MAX_FEATURES", "Moments", "Rows", "check_width"]
