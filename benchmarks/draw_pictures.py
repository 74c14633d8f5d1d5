"""Redraw the pictures in docs/images: python benchmarks/draw_pictures.py"""

import re
from contextlib import chdir
from pathlib import Path

from matplotlib.figure import Figure

from transfer_cvx.bench import BASIC_METHODS, METHODS, run
from transfer_cvx.bench.suites import MAIN_SWEEPS
from transfer_cvx.report import examples, plot_sweep
from transfer_cvx.report.pictures import new_figure

FOLDER = Path(__file__).parents[1] / "docs" / "images"
BY_SHIFT, BY_ROWS = MAIN_SWEEPS


def overview() -> Figure:
    figure, (axes,) = new_figure()
    plot_sweep(axes, run([BY_SHIFT], BASIC_METHODS, repeats=200).cells)
    axes.set_title("2,000 source rows, 60 target rows, 20 features", loc="left", fontsize=11)
    axes.set(xlabel="how wrong the source is (excess risk of its best fit)", ylim=(None, 5))
    axes.set(ylabel="excess risk on the target")
    return figure


def with_bound() -> Figure:
    figure, (left, right) = new_figure(2, width=10.5)
    for axes, sweep in ((left, BY_SHIFT), (right, BY_ROWS)):
        plot_sweep(axes, run([sweep], BASIC_METHODS | {"weak": METHODS["weak"]}).cells)
    left.legend().remove()
    return figure


def draw_theorem_1() -> None:
    """The examples in docs/paper.md save this picture themselves."""
    page = (FOLDER.parent / "paper.md").read_text("utf-8")
    with chdir(FOLDER):
        exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), {})


if __name__ == "__main__":
    pictures = {
        "overview": overview,
        "bound": with_bound,
        "sets": examples.sets_figure,
        "modulus": examples.modulus_figure,
    }
    for name, draw in pictures.items():
        draw().savefig(FOLDER / f"{name}.png", dpi=110)
    draw_theorem_1()
