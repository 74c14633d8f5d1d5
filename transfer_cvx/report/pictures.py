"""Each picture is drawn on axes that the caller gives, so no global state is touched."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator, NullFormatter

from transfer_cvx._typing import Array
from transfer_cvx.bench.cells import Cell, grouped
from transfer_cvx.bench.tables import heading
from transfer_cvx.bench.verdict import LABELS, main_score
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.theory import LinearPair

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SOURCE, TARGET, ANSWER, GREY = "#E69F00", "#0072B2", "#111111", "#888888"
STYLES: dict[str, dict[str, Any]] = {
    "auto": {"color": ANSWER, "marker": "o", "linewidth": 2.4, "zorder": 3},
    "weak": {"color": "#D55E00", "marker": "v"},
    "strong": {"color": "#009E73", "marker": "^"},
    "weak-paper": {"color": "#D55E00", "marker": "v", "fillstyle": "none", "linestyle": "--"},
    "strong-paper": {"color": "#009E73", "marker": "^", "fillstyle": "none", "linestyle": "--"},
    "source-only": {"color": SOURCE, "marker": "s"},
    "target-only": {"color": TARGET, "marker": "D"},
    "pooled": {"color": "#CC79A7", "marker": "x", "linestyle": "--"},
    "pooled + indicator": {"color": "#7B3294", "marker": "P", "linestyle": "--"},
    "new intercept": {"color": "#8C510A", "marker": "<", "linestyle": "-."},
    "recalibrated": {"color": "#01665E", "marker": ">", "linestyle": "-."},
    "target ridge": {"color": "#56B4E9", "marker": "+", "linestyle": "--"},
    "ridge to source": {"color": GREY, "marker": "1", "linestyle": "--"},
}
OTHER_COLOURS = ("#B2182B", "#4D9221", "#542788", "#BF812D")
BESIDE: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
}
# A figure of this many inches can still be read at a phone's width.
NARROW = 4.8
AXES = {
    "shift": "shift: excess target risk of the source's best fit",
    "n_target": "target rows",
    "n_source": "source rows",
    "n_features": "features",
}


def new_figure(
    columns: int = 1, width: float = 7.5, height: float = 3.9
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def plot_sweep(axes: Axes, cells: Sequence[Cell]) -> None:
    """Mean risk along one sweep, with a standard error either side and the theorem's bound."""
    for line, style in _styled(cells):
        x, mean, error = np.array(
            [(cell.case.value, cell.mean, cell.standard_error) for cell in line], float
        ).T
        style["label"] = literal(heading(line[0].method))
        axes.plot(x, mean, **style)
        # The band is symmetric on a logarithmic axis, so a wide one cannot plunge to zero.
        factor = 1 + error / np.where(mean > 0, mean, np.nan)
        axes.fill_between(x, mean / factor, mean * factor, color=style["color"], alpha=0.12, lw=0)
    bounded = [c for c in cells if c.method == "weak" and c.bound and c.bound < math.inf]
    if bounded:
        x, bound = np.array([(cell.case.value, cell.bound) for cell in bounded]).T
        axes.plot(x, bound, ":", color=STYLES["weak"]["color"], lw=2, label="Theorem 1's bound")
    case = cells[0].case
    if case.rate:
        x, rate = np.array([(c.case.value, c.case.rate) for c in line]).T
        axes.plot(x, rate, ":", color=GREY, lw=2, label="rate, up to a constant")
    _sweep_axis(axes, cells)
    if all(cell.mean is None or cell.mean > 0 for cell in cells) and any(c.mean for c in cells):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(_Plain(minor_thresholds=(1, 0.4)))
    parameter = str(case.parameter)
    finish(axes, case.scenario, AXES.get(parameter, parameter), case.measure)
    axes.legend(**BESIDE)


def plot_scores(axes: Axes, cells: Sequence[Cell]) -> None:
    """The main held-out score along one sweep. Wild values run off the top."""
    score = main_score(cells)
    for line, style in _styled(cells):
        axes.plot(*np.array([(c.case.value, c.scores.get(score)) for c in line], float).T, **style)
    _sweep_axis(axes, cells)
    scored = [cell for cell in cells if cell.scores]
    values = [cell.scores[score] for cell in scored]
    first = [cell.scores[score] for cell in scored if cell.method == scored[0].method]
    last = [cell.scores[score] for cell in scored if cell.case == scored[-1].case]
    least, top = min(values), max(1.5 * max(first), min(1.05 * max(last), 3 * max(first)))
    if max(values) > top > least:
        axes.set_ylim(least - 0.05 * (top - least), top)
    plain_numbers(axes.yaxis)
    finish(axes, "Learning curve", AXES["n_target"], f"{LABELS[score]}, median of the splits")
    axes.legend(**BESIDE)


def plot_calibration(axes: Axes, cells: Sequence[Cell]) -> None:
    """Mean y against mean prediction, by tenths of the held-out rows, for the cells of one case.

    The axes hold every mean y and the first method's predictions, so wild ones run off the side.
    """
    cells = [cell for cell in cells if cell.calibration]
    if not cells:
        raise ValueError("Calibration needs predictions of held-out rows; run a Holdout.")
    for (cell,), style in _styled(cells):
        axes.plot(*np.transpose(cell.calibration), **style)
    shown = [*np.ravel(cells[0].calibration), *(y for c in cells for _, y in c.calibration)]
    margin = 0.05 * (np.ptp(shown) or 1)
    ends = min(shown) - margin, max(shown) + margin
    axes.plot(ends, ends, ":", color=GREY, zorder=0, label="perfect")
    axes.set(xlim=ends, ylim=ends)
    plain_numbers(axes.xaxis)
    plain_numbers(axes.yaxis)
    finish(axes, "Calibration", "mean prediction", "mean observed")
    axes.legend(**BESIDE)


def plot_sets(axes: Axes, model: Any, features: tuple[int, int] = (0, 1)) -> None:
    """A fitted `TransferRegressor`'s confidence sets and its answer, in two of its coefficients.

    With more than two coefficients these are the sets' shadows, which can overlap although the
    sets do not; the title says which holds.
    """
    if model.source_set_ is None or model.target_set_ is None:
        raise ValueError("The model has no pair of confidence sets; fit it with one source.")
    columns = [at + len(model.target_set_.center) - len(model.coef_) for at in features]
    sets = {"target": (model.target_set_, TARGET), "source": (model.source_set_, SOURCE)}
    for name, (ellipsoid, colour) in sets.items():
        outline = _shadow(ellipsoid, columns)
        if outline is not None:
            axes.fill(*outline, facecolor=(colour, 0.22), edgecolor=colour, label=f"{name} set")
        axes.plot(*ellipsoid.center[columns], "+", color=colour, ms=9, label=f"{name} fit")
    axes.plot(*model.coef_[list(features)], "o", color=ANSWER, ms=5, label="answer")
    names = getattr(model, "feature_names_in_", range(len(model.coef_)))
    title = "The sets meet" if model.intersects_ else "The sets are apart"
    finish(axes, title, *(f"coefficient {names[at]}" for at in features))
    axes.legend(frameon=False, fontsize=9)


def plot_modulus(axes: Axes, pair: LinearPair, eps_target: float, up_to: float = 1.0) -> None:
    """Both moduli against the excess source risk, with bound (15) and the pivotal value."""
    if pair.sharp_pivotal_value() == math.inf:
        raise ValueError("The weak modulus is infinite: the source is blind where the target sees.")
    eps = np.geomspace(up_to / 1e4, up_to, 100)
    curves = {
        "bound (15)": (pair.covariance_ratio_bound, GREY, "--"),
        "weak modulus": (pair.weak_modulus, SOURCE, "-"),
        f"strong modulus at {eps_target:g}": (
            lambda e: pair.strong_modulus(eps_target, e),
            TARGET,
            "-.",
        ),
        "pivotal value": (lambda e: pair.pivotal_value(), ANSWER, ":"),
    }
    for label, (curve, colour, dashes) in curves.items():
        axes.loglog(eps, [curve(e) for e in eps], dashes, color=colour, label=label, lw=1.8)
    finish(axes, "Moduli of transfer", "excess source risk", "worst excess target risk")
    axes.legend(frameon=False, fontsize=9)


class _Plain(LogFormatter):
    """Labels the minor ticks that Matplotlib would, but as 0.3 and not as 3e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _styled(cells: Sequence[Cell]) -> Iterator[tuple[list[Cell], dict[str, Any]]]:
    """Each method's cells, and how to draw its line."""
    colours = cycle(OTHER_COLOURS)
    for method, line in grouped(cells, lambda cell: cell.method).items():
        style = STYLES.get(method) or {"color": next(colours), "marker": "*"}
        yield line, {"label": literal(method), "markersize": 4, "linewidth": 1.3, **style}


def _sweep_axis(axes: Axes, cells: Sequence[Cell]) -> None:
    values = sorted({cell.case.value or 0 for cell in cells})
    if values[0] > 0:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    if len(values) <= 10:
        axes.set_xticks(values, [f"{value:,g}" for value in values])
        axes.set_xticks([], minor=True)


def _shadow(ellipsoid: Ellipsoid, columns: list[int]) -> Array | None:
    """The outline of a bounded ellipsoid's projection on two coordinates."""
    if ellipsoid.bound == math.inf or len(ellipsoid.root) < len(ellipsoid.center):
        return None
    inverse = np.linalg.inv(ellipsoid.root)[columns]
    angle = np.linspace(0, 2 * np.pi, 120)
    root = np.linalg.cholesky(ellipsoid.bound * inverse @ inverse.T)
    return ellipsoid.center[columns, None] + root @ [np.cos(angle), np.sin(angle)]


def finish(axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
    axes.set_title(literal(title), loc="left", fontsize=11, wrap=True)
    axes.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def plain_numbers(axis: Axis) -> None:
    """Ticks such as 1,500,000, with no factor or offset to overlook in a corner."""
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter("{x:,.10g}")


def literal(text: str) -> str:
    """Matplotlib reads what lies between two $ as mathematics, and SVG bars control characters."""
    return "".join(c if c.isprintable() else " " for c in text).replace("$", r"\$")


def shortened(name: str, most: int) -> str:
    """Both ends are kept, as a column's categories and a folder's files differ at the last."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
