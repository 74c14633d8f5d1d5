"""Two small worked examples that explain the method, for the page and the manual."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transfer_cvx._options import Method
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Rows
from transfer_cvx.estimators.regressor import TransferRegressor
from transfer_cvx.report.pictures import new_figure, plot_modulus, plot_sets
from transfer_cvx.theory import LinearPair


def draw_sets(axes: Axes, source_coef: tuple[float, float], method: Method = "weak") -> None:
    """Fit 20 target rows, whose true coefficients are (1, 1), with 400 source rows."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 2)) @ [[1, 0.5], [0, 0.9]]
    target = Rows(X, X.sum(axis=1) + rng.standard_normal(20))
    X = rng.standard_normal((400, 2)) @ [[1, -0.6], [0, 0.5]]
    source = Moments.from_arrays(X, X @ source_coef + rng.standard_normal(400))
    model = TransferRegressor(method, fit_intercept=False).fit_moments(source, target)
    axes.plot(1, 1, "*", color="#009E73", ms=11, label="truth")
    plot_sets(axes, model)


def sets_figure() -> Figure:
    figure, (left, right) = new_figure(2, width=9)
    draw_sets(left, (1.1, 0.95))
    draw_sets(right, (2.1, 1.6))
    left.sharex(right)
    left.sharey(right)
    right.legend().remove()
    return figure


def modulus_figure() -> Figure:
    figure, (axes,) = new_figure()
    plot_modulus(axes, LinearPair(np.diag([1, 0.1]), [1.15, 1], np.eye(2), [1, 1]), eps_target=0.5)
    return figure


EXAMPLES = {
    "Algorithm 1 with two coefficients. Where the confidence sets meet, the answer is in both; "
    "where they do not, it is the target's own fit.": sets_figure,
    "The worst target risk among predictors that are good for the source. More source rows move "
    "left along the curve, down to the pivotal value; target rows cap it.": modulus_figure,
}
