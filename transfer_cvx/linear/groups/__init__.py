"""Every group as a target, with all the others as its sources."""

from transfer_cvx.linear.groups.rule import fit_groups

__all__ = ["fit_groups"]
