"""Predictions against what was observed, on rows that the fit did not see."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transfer_cvx._typing import Array
from transfer_cvx.bench.scores import BINS, Predictions
from transfer_cvx.report.pictures import (
    ANSWER,
    GREY,
    NARROW,
    TARGET,
    finish,
    new_figure,
    plain_numbers,
    shortened,
)

ROWS_A_BIN = 15
Z = 1.96


def held_out_figure(found: Predictions, outcome: str) -> Figure:
    """A point for each row or, for yes or no, for each bin of rows. Counts have both."""
    figure, (axes,) = new_figure(width=NARROW, height=4.4)
    outcome = shortened(outcome, 36)
    if found.family == "binomial":
        _calibration(axes, found)
        finish(axes, "Calibration on held-out rows", "predicted chance", f"share with {outcome}")
    else:
        _scatter(axes, found)
        finish(axes, "Predicted against held-out", "predicted", f"observed {outcome}")
    axes.axline((axes.get_xlim()[0],) * 2, slope=1, ls=":", color=GREY, label="perfect")
    axes.legend(frameon=False, fontsize=9, loc="upper left")
    return figure


def _scatter(axes: Axes, found: Predictions) -> None:
    # As pixels, the points keep the page small, and give away neither exact values nor their order.
    alpha = float(np.clip(8 / len(found.y) ** 0.5, 0.05, 0.7))
    axes.scatter(found.mean, found.y, 14, TARGET, alpha=alpha, lw=0, rasterized=True)
    if found.family == "poisson":
        predicted, observed, _ = _bins(found)
        axes.plot(predicted, observed, "o-", color=ANSWER, ms=4, label="mean of similar rows")
    low, high = np.sort([*axes.get_xlim(), *axes.get_ylim()])[[0, -1]]
    axes.set(xlim=(low, high), ylim=(low, high))
    plain_numbers(axes.xaxis)
    plain_numbers(axes.yaxis)


def _calibration(axes: Axes, found: Predictions) -> None:
    """Wilson's interval:  (p + k/2 -+ sqrt(k p (1 - p) + k^2/4)) / (1 + k),  with  k = z^2 / n."""
    predicted, p, n = _bins(found)
    k = Z**2 / n
    center, reach = p + k / 2, np.sqrt(k * p * (1 - p) + k**2 / 4)
    upper = (center + reach) / (1 + k)
    axes.vlines(predicted, (center - reach) / (1 + k), upper, color=TARGET, alpha=0.5)
    axes.plot(predicted, p, "o", color=TARGET, ms=5, label="similar rows, 95% interval")
    ends = max(upper.max(), predicted.max()) * np.array([-0.03, 1.03])
    axes.set(xlim=ends, ylim=ends)


def _bins(found: Predictions) -> tuple[Array, Array, Array]:
    """For equal bins by prediction: the mean prediction, the mean y, and the rows' worth."""
    count = int(np.clip(len(found.y) // ROWS_A_BIN, 2, BINS))
    edges = np.quantile(found.mean, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, found.mean), return_inverse=True)[1]
    each = found.weight if found.trials is None else found.weight / found.trials
    weight, mean, y, square = (
        np.bincount(bins, found.weight * v) for v in (1, found.mean, found.y, each)
    )
    return mean / weight, y / weight, weight**2 / square
