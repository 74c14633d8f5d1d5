"""Pictures, and the self-contained page that shows a run's results."""

from transfer_cvx.report.page import render_comparison, render_page
from transfer_cvx.report.pictures import plot_calibration, plot_modulus, plot_sets, plot_sweep

__all__ = [
    "plot_calibration",
    "plot_modulus",
    "plot_sets",
    "plot_sweep",
    "render_comparison",
    "render_page",
]
