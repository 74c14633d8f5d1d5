"""The harness: scenarios, methods, paired runs and their results."""

from transfer_cvx.bench.cells import Cell
from transfer_cvx.bench.draw import Draw, Scenario, Sweep
from transfer_cvx.bench.holdout import Holdout
from transfer_cvx.bench.methods import BASIC_METHODS, METHODS, PROPOSITION_8_METHODS, USUAL_METHODS
from transfer_cvx.bench.results import Results
from transfer_cvx.bench.runner import run
from transfer_cvx.bench.simulation import Simulation
from transfer_cvx.bench.suites import full_suite, quick_suite

__all__ = [
    "BASIC_METHODS",
    "METHODS",
    "PROPOSITION_8_METHODS",
    "USUAL_METHODS",
    "Cell",
    "Draw",
    "Holdout",
    "Results",
    "Scenario",
    "Simulation",
    "Sweep",
    "full_suite",
    "quick_suite",
    "run",
]
