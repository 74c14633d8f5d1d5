"""Convex programs over two ellipsoids: one problem type, several solvers, one checker."""

from transfer_cvx._errors import SolverError
from transfer_cvx.geometry.solvers.check import Answer, check
from transfer_cvx.geometry.solvers.exact import ExactSolver
from transfer_cvx.geometry.solvers.problem import HypothesisClass, Pair, Problem, Solution, Solver

__all__ = [
    "Answer",
    "HypothesisClass",
    "Pair",
    "Problem",
    "Solution",
    "Solver",
    "SolverError",
    "get_solver",
    "solve",
]


def get_solver(name: str, constrained: bool = False) -> Solver:
    """The solver of that name; "auto" is the exact one unless there are side constraints."""
    if name == "exact" and constrained:
        raise ValueError('solver="exact" cannot take bounds or constraints; use solver="auto".')
    if name in ("auto", "exact") and not constrained:
        return ExactSolver()
    from transfer_cvx.geometry.solvers.conic import ConicSolver  # cvxpy takes a second to import

    return ConicSolver("clarabel" if name == "auto" else name)


def solve(problem: Problem, solver: Solver) -> Answer:
    """Solve, and judge the solution outside the solver."""
    return check(problem, solver.solve(problem))
