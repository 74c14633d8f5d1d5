"""Pictures, and the self-contained pages that show a fit or a run's results."""

from transfer_cvx.report.fitted import (
    plot_coefficients,
    plot_held_out,
    plot_source_weights,
    write_report,
)
from transfer_cvx.report.page import render_comparison, render_page
from transfer_cvx.report.pictures import plot_calibration, plot_modulus, plot_sets, plot_sweep

__all__ = [
    "plot_calibration",
    "plot_coefficients",
    "plot_held_out",
    "plot_modulus",
    "plot_sets",
    "plot_source_weights",
    "plot_sweep",
    "render_comparison",
    "render_page",
    "write_report",
]
