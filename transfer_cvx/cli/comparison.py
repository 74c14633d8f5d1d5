"""A study put through the benchmark harness, and what the outcome means."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from transfer_cvx import bench
from transfer_cvx.bench.cells import REFERENCE, Cell
from transfer_cvx.bench.results import Results
from transfer_cvx.bench.tables import with_error
from transfer_cvx.data.sample import Rows
from transfer_cvx.estimators.regressor import TransferRegressor
from transfer_cvx.tables.study import Study

MIN_ROWS = 5
SMALLEST = 10
TRAIN_SHARE = 0.8
POINTS = 5
# Ridge shows how much of a gain over least squares needs no source, only shrinkage.
RIVALS = ("source-only", "target-only", "pooled", "target ridge")


def learning_curve(
    study: Study, parameters: dict[str, Any], sizes: Sequence[int] | None, **settings: Any
) -> Results:
    """Repeated hold-out at each number of training rows; `settings` go to `bench.run`."""
    target, count = study.target.data, study.target.counts.rows
    if not isinstance(target, Rows):
        raise ValueError(f"the target's {count:,} rows are too many to hold; compare on a sample")
    if count < MIN_ROWS:
        raise ValueError(f"compare needs at least {MIN_ROWS} target rows; there are {count}")
    most = int(TRAIN_SHARE * count)
    usual = np.geomspace(min(SMALLEST, most), most, POINTS).round().astype(int).tolist()
    sizes = sorted(set(sizes or usual))
    if sizes[0] < 1 or sizes[-1] >= count:
        raise ValueError(f"--sizes must lie between 1 and {count - 1}: the target has {count} rows")
    sources = {name: source.data for name, source in study.sources.items()}
    if not sources:
        raise ValueError("every row belongs to the target, so there is no source to compare")
    rivals = {name: bench.METHODS[name] for name in RIVALS}
    holdout = bench.Holdout(study.target_name, sources, target, sizes[-1])
    methods = {parameters["method"]: TransferRegressor(**parameters), **rivals}
    results = bench.run([bench.Sweep(holdout, "n_target", sizes)], methods, **settings)
    for cell in results.cells:
        if cell.method not in rivals and cell.mean is None:
            raise ValueError(f"every fit failed: {next(iter(cell.errors))}")
    return results


def verdict(results: Results, method: str) -> list[str]:
    """A sentence for each size, on `method` against the target's own least squares."""
    return [_sentence(cell) for cell in results.cells if cell.method == method]


def _sentence(cell: Cell) -> str:
    head = f"With {cell.case.value:,} target rows, {cell.method}"
    if cell.difference is None or cell.difference_error is None:
        return f"{head} could not be compared with {REFERENCE}."
    if abs(cell.difference) <= 2 * cell.difference_error:
        relation = "cannot be told from"
    else:
        relation = "beats" if cell.difference < 0 else "loses to"
    gap = with_error(cell.difference, cell.difference_error)
    return f"{head} {relation} {REFERENCE} (paired difference {gap})."
