"""The default rule's estimate where rows outnumber features. It is ours, not the paper's."""

from transfer_cvx.linear.narrow.models import with_models
from transfer_cvx.linear.narrow.rule import Weigher, estimate

__all__ = ["Weigher", "estimate", "with_models"]
