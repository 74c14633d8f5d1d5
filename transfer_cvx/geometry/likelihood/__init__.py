"""Convex programs over two likelihoods: one problem type, two kinds of solver, one checker."""

from transfer_cvx.geometry.likelihood import path
from transfer_cvx.geometry.likelihood.check import check, check_least
from transfer_cvx.geometry.likelihood.newton import least
from transfer_cvx.geometry.likelihood.problem import LossProblem
from transfer_cvx.geometry.solvers import Answer

__all__ = ["LossProblem", "check_least", "least", "solve"]


def solve(problem: LossProblem, solver: str) -> Answer:
    """Solve with the solver of that name, and judge the solution outside the solver."""
    if solver in ("auto", "exact"):
        return check(problem, path.solve(problem))
    from transfer_cvx.geometry.likelihood import conic  # cvxpy takes a second to import

    return check(problem, conic.solve(problem, solver))
