import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from transfer_cvx import Moments, TransferRegressor
from transfer_cvx.bench import METHODS, Simulation, Sweep, run
from transfer_cvx.report import plot_sets, plot_sweep, render_page
from transfer_cvx.report.pictures import new_figure

NAME = '<script>"$\\frac$" 東京'


@pytest.fixture(scope="module")
def results():
    sweep = Sweep(Simulation(NAME, n_source=50, n_features=2), "n_target", [10, 40])
    methods = {"weak": METHODS["weak"], NAME: lambda draw: int(NAME)}
    return run([sweep], methods, repeats=3)


def test_page_is_self_contained_and_text_stays_text(results):
    page = render_page(results, NAME, [NAME, f"{NAME}\n{NAME}"])
    assert "<script" not in page
    assert "failed on 3 of 3 draws" in page
    assert page.count('class="best"') == 2
    [source] = re.findall(r'(?:src|href)="([^"]*)"', page)
    svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
    assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_sweep_draws_the_means_and_the_bound(results):
    _, (axes,) = new_figure()
    plot_sweep(axes, results.cells)
    lines = {line.get_label(): line.get_ydata().tolist() for line in axes.lines}
    cells = [results.cell(NAME, "weak", value) for value in (10, 40)]
    assert lines["Algorithm 1"] == [cell.mean for cell in cells]
    assert lines["Theorem 1's bound"] == [cell.bound for cell in cells]


def test_outline_is_the_shadow_of_the_set():
    rng = np.random.default_rng(0)
    source, target = (Moments.from_arrays(rng.random((n, 3)), rng.random(n)) for n in (200, 20))
    model = TransferRegressor("weak").fit_moments(source, target)
    _, (axes,) = new_figure()
    plot_sets(axes, model, (0, 2))
    found = model.target_set_
    reach = np.sqrt(found.bound * np.linalg.inv(found.matrix).diagonal())
    outline = axes.patches[0].get_xy() - found.center[[1, 3]]
    np.testing.assert_allclose(outline.max(axis=0), reach[[1, 3]], rtol=1e-3)
