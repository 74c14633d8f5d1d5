"""The default rule's estimate where rows outnumber features. It is ours, not the paper's."""

from transfer_cvx.linear.narrow.rule import estimate

__all__ = ["estimate"]
