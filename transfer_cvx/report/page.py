"""One HTML page that needs no script, no network and no other file."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from transfer_cvx.bench.cells import Cell
from transfer_cvx.bench.results import Results
from transfer_cvx.bench.tables import TextTable, detail_tables, failure_notes, means_table, panels
from transfer_cvx.bench.verdict import RIVALS, footnotes, recommendation, score_tables, verdict
from transfer_cvx.report.pictures import new_figure, plot_calibration, plot_scores, plot_sweep

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 74rem; margin: 2rem auto; padding: 0 1rem; }
h2 { font-size: 1.1rem; margin: 2.5rem 0 .5rem; }
h3 { font-size: .95rem; margin: 1.2rem 0 .2rem; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: .8rem; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .45rem; text-align: right; white-space: nowrap;
         border-bottom: 1px solid #ddd; }
tr > :first-child { text-align: left; padding-left: 0; }
.best { font-weight: 700; }
.failure { color: #a11; }
figure { margin: 1.5rem 0; }
img { max-width: 100%; }
summary { cursor: pointer; color: #0072b2; margin: .6rem 0; }
pre { white-space: pre-wrap; background: #f5f5f5; padding: .8rem; }
"""
LEGEND = (
    "Lower is better, and the least mean in each row is bold. Every method is fitted to the same "
    "draws. In the details, “less target-only” is the paired difference from the target's own fit, "
    "“ratio” the risk over that fit's on a typical draw, "
    "and “worse in” the share of draws on which it is greater."
)
BOUND = (
    "The bound is Theorem 1's, at the true sizes of each draw's confidence sets; its median is "
    "shown. It is for the methods weak and strong. It can fail where the sets barely miss each "
    "other, as default sets are smaller than the theorem asks; “held in” counts."
)


def render_page(
    results: Results,
    title: str = "Transfer benchmark",
    notes: Sequence[str] = (),
    figures: Mapping[str, Figure] | None = None,
) -> str:
    """The results as HTML: a table of means for each panel, and a picture for each sweep.

    Parameters
    ----------
    results : Results
    title : str
    notes : sequence of str
        Plain text to put first. A note of several lines keeps its layout.
    figures : mapping of caption to Figure, optional
        Further pictures to put last.

    Examples
    --------
    >>> from transfer_cvx.bench import BASIC_METHODS, Simulation, run
    >>> "<td>a &lt; b</td>" in render_page(run([Simulation("a < b")], BASIC_METHODS, repeats=2))
    True
    """
    parts = [
        *map(_note, notes),
        _tag("p", f"{LEGEND} Seed {results.seed}."),
        _tag("p", BOUND) if any(cell.bound for cell in results.cells) else "",
        *(_tag("p", note, "failure") for note in failure_notes(results.cells)),
        *(part for cells in panels(results.cells) for part in _panel(cells)),
    ]
    parts += [_figure(figure, caption) for caption, figure in (figures or {}).items()]
    return _page(title, parts)


def render_comparison(results: Results, title: str, notes: Sequence[str] = ()) -> str:
    """The page of `compare`: its recommendation, then the evidence, then the `notes`."""
    cells = results.cells
    largest = [cell for cell in cells if cell.case == cells[-1].case]
    (curve, (curve_axes,)), (bins, (bin_axes,)) = new_figure(), new_figure()
    plot_scores(curve_axes, cells)
    plot_calibration(bin_axes, largest)
    parts = [
        _tag("p", recommendation(cells)[1], "best"),
        _list(verdict(cells)),
        _figure(curve, "Error on held-out target rows. Lower is better."),
        _figure(
            bins,
            f"Held-out rows in tenths by prediction, after training on {largest[0].case.value:,} "
            "target rows. Points above the diagonal are predicted too low.",
        ),
        *(_tag("h2", table.title) + _table(table) for table in score_tables(cells)),
        *(_tag("p", note) for note in footnotes(cells)),
        _tag("h2", "The rivals and the data"),
        _list([f"{name}: {meaning}" for name, meaning in RIVALS.items()]),
        *map(_note, notes),
        _tag("p", f"Every method is fitted to the same splits. Seed {results.seed}."),
        *_details(cells),
    ]
    return _page(title, parts)


def _page(title: str, parts: Sequence[str]) -> str:
    head = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{_tag('title', title)}<style>{STYLE}</style></head><body>{_tag('h1', title)}",
    ]
    return "\n".join([*head, *parts, "</body></html>\n"])


def _note(text: str) -> str:
    return _tag("pre" if "\n" in text else "p", text)


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _figure(figure: Figure, caption: str) -> str:
    return f"<figure>{_image(figure, caption)}{_tag('figcaption', caption)}</figure>"


def _panel(cells: Sequence[Cell]) -> Iterator[str]:
    means = means_table(cells)
    yield _tag("h2", means.title)
    if cells[0].case.parameter:
        figure, (axes,) = new_figure()
        plot_sweep(axes, cells)
        yield _image(figure, means.title)
    yield _table(means)
    yield from _details(cells)


def _details(cells: Sequence[Cell]) -> Iterator[str]:
    yield "<details><summary>Details: tails, paired differences, bounds and times</summary>"
    for table in detail_tables(cells):
        yield _tag("h3", table.title) + _table(table)
    yield "</details>"


def _table(table: TextTable) -> str:
    lines = ["".join(_tag("th", name) for name in table.header)]
    for i, row in enumerate(table.rows):
        kinds = ("best" if (i, j) in table.best else "" for j in range(len(row)))
        lines.append("".join(_tag("td", *entry) for entry in zip(row, kinds, strict=True)))
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def _image(figure: Figure, description: str) -> str:
    svg = io.BytesIO()
    with warnings.catch_warnings():  # the heading above a picture repeats its text, in any script
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def _tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"
