"""What a learning curve on held-out rows comes to, in tables and plain words.

The cells are those of one sweep over `n_target`, and their first method is the one on trial.
"""

import math
from collections.abc import Sequence

from transfer_cvx.bench.cells import REFERENCE, Cell, grouped
from transfer_cvx.bench.ratios import Ratio
from transfer_cvx.bench.tables import TextTable, failure_notes

LABELS = {
    "rmse": "RMSE",
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "deviance": "deviance",
}
RIVALS = {
    "source-only": "the source's fit, unchanged",
    "target-only": "a fit to the target's rows alone",
    "pooled": "one fit to all the rows",
    "pooled + indicator": "one fit to all the rows, with the target's own intercept",
    "new intercept": "the source's fit, with its intercept refitted on the target",
    "recalibrated": "the source's fit, with its intercept and overall slope refitted on the target",
    "target ridge": "a ridge fit to the target's rows alone",
}
WITHOUT_SOURCE = ("target-only", "target ridge")
# A mean loss beyond this many medians shows that some fits were wild.
WILD = 2.0
# A rival must gain this share of the score to be worth a change of method.
WORTHWHILE = 0.01
# A change beyond this has no digits worth showing: it is from a loss of 0, or nearly.
VAST = 100.0


def main_score(cells: Sequence[Cell]) -> str:
    """The key of the score by which methods are judged."""
    return next(name for cell in cells for name in cell.scores)


def score_tables(cells: Sequence[Cell]) -> list[TextTable]:
    """For each score, its median over the splits: a row for each method, a column for each size."""
    lines, main = grouped(cells, lambda cell: cell.method), main_score(cells)
    header = ["target rows", *(f"{cell.case.value:,}" for cell in lines[cells[0].method])]
    tables = []
    for name in dict.fromkeys(name for cell in cells for name in cell.scores):
        title = f"{LABELS[name]} on held-out rows, median of {cells[0].draws} splits"
        title += f" (and the change from {REFERENCE})" if name == main else ""
        title += "; higher is better" if name == "auc" else ""
        rows = [
            [method, *(_entry(cell, name, name == main) for cell in line)]
            for method, line in lines.items()
        ]
        tables.append(TextTable(title, header, rows))
    return tables


def footnotes(cells: Sequence[Cell]) -> list[str]:
    wild = f"! Some splits were far worse: the mean loss is over {WILD:g} times the median."
    return [wild] * any(map(_is_wild, cells)) + failure_notes(cells)


def verdict(cells: Sequence[Cell]) -> list[str]:
    """A sentence for each size, on the first method against the target's own fit."""
    score = main_score(cells)
    return [_sentence(cell, score) for cell in cells if cell.method == cells[0].method]


def recommendation(cells: Sequence[Cell]) -> tuple[str, str]:
    """The method to use at the largest size, which is nearest to all of the target, and why."""
    sizes = grouped(cells, lambda cell: cell.case.value or 0)
    largest, score = max(sizes), main_score(cells)
    ours, *rivals = sizes[largest]
    head, label = _with_rows(largest), LABELS[score]
    better = [
        (cell.ratio_to_first.value, cell.method)
        for cell in rivals
        if cell.ratio_to_first
        and cell.ratio_to_first.high < 1
        and _change(cell.ratio_to_first.value, score) < -WORTHWHILE
        and not (cell.failures or _is_wild(cell))
    ]
    if better:
        ratio, name = min(better)
        use = f"Use {name}: {RIVALS[name]}" if name in RIVALS else f"Use {name}"
        return name, (
            f"{use}. {head} its {label} is {_in_words(ratio, score)} than "
            f"that of {ours.method}, which is more than chance explains."
        )
    gains = {size: gain for size, row in sizes.items() if (gain := _gain_from_source(row))}
    if largest in gains:
        found = (
            f"the source helps: the {label} is {_in_words(gains[largest].value, score)} than that "
            "of the best fit to the target alone."
        )
    else:
        found = "the source gives no clear gain over the best fit to the target alone"
        found += f", though it does with {max(gains):,}." if gains else "."
    closing = f"No rival is reliably better by {WORTHWHILE:.0%} or more."
    if ours.failures or _is_wild(ours):
        closing += f" But {ours.method} failed or was far worse on some splits; look for outliers."
    return ours.method, f"Use {ours.method}. {head} {found} {closing}"


def _gain_from_source(row: Sequence[Cell]) -> Ratio | None:
    """The first method over the best that uses no source, if it clearly beats them all."""
    ratios = [c.ratio_to_first for c in row if c.method in WITHOUT_SOURCE and c.ratio_to_first]
    return min(ratios).inverse() if ratios and all(ratio.low > 1 for ratio in ratios) else None


def _sentence(cell: Cell, score: str) -> str:
    head, ratio = f"{_with_rows(cell.case.value)}, {cell.method}", cell.ratio
    if ratio is None:
        return f"{head} could not be compared with {REFERENCE}."
    relation = "beats" if ratio.high < 1 else "loses to" if ratio.low > 1 else "cannot be told from"
    value, low, high = (_percent(_change(one, score)) for one in ratio)
    return f"{head} {relation} {REFERENCE}: {LABELS[score]} {value} ({low} to {high})."


def _entry(cell: Cell, score: str, is_main: bool) -> str:
    text = "failed" if cell.mean is None else _figure(cell.scores.get(score))
    if not is_main:
        return text
    if cell.ratio and cell.method != REFERENCE:
        text += f" ({_percent(_change(cell.ratio.value, score))})"
    return "!" * _is_wild(cell) + "*" * bool(cell.failures) + text


def _figure(value: float | None) -> str:
    """Four digits, or all those before the point."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 999.95 <= value < 1e12 else f"{value:#.4g}"


def _is_wild(cell: Cell) -> bool:
    return cell.mean is not None and cell.median is not None and cell.mean > WILD * cell.median


def _change(ratio: float, score: str) -> float:
    """The relative change in the score, for this ratio of losses."""
    return (math.sqrt(ratio) if score == "rmse" else ratio) - 1


def _percent(change: float) -> str:
    if change > VAST:
        return f"over +{VAST:,.0%}"
    fine = abs(change) < 0.0995 or -1 < change < -0.99
    return f"{change:+.1%}" if fine else f"{change:+,.0%}"


def _with_rows(size: float | None) -> str:
    return f"With {size:,} target row{'' if size == 1 else 's'}"


def _in_words(ratio: float, score: str) -> str:
    """For a ratio below 1."""
    return f"{_percent(_change(ratio, score))[1:]} lower"
