"""A study put through the benchmark harness."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from transfer_cvx import bench
from transfer_cvx.bench.holdout import usable_rows
from transfer_cvx.bench.methods import transfer
from transfer_cvx.bench.results import Results
from transfer_cvx.bench.splits import TRAIN_SHARE, split_of
from transfer_cvx.bench.verdict import RIVALS
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Rows
from transfer_cvx.linear.route import may_be_wide
from transfer_cvx.tables.features.domain import EncodedDomain
from transfer_cvx.tables.study import Study

MIN_ROWS = 5
SMALLEST = 10
POINTS = 5
LONG = 20_000
SPLITS = {
    "rows": "random target rows train, and the others test",
    "groups": "random groups train, and the other groups test",
    "copies": "many target rows are copies, so each row is held out with all its copies",
    "times": "a window of time trains, and later rows test",
    "order": "the target's order shows dependence, so a run of rows trains, and later rows test",
}


def _for_splits(source: EncodedDomain, family: str) -> Rows | Moments:
    """Moments stand for rows that would be too many to make dense, or to refit on every split."""
    rows, data = source.counts.rows, source.data
    if isinstance(data, Rows) and not may_be_wide(rows, len(source.terms)):
        long = family != "gaussian" and rows > LONG
        if long or sparse.issparse(data.X):
            return Moments.from_arrays(*data, family=family)
    return source.dense().data


def learning_curve(
    study: Study, parameters: dict[str, Any], sizes: Sequence[int] | None, **settings: Any
) -> tuple[Results, str]:
    """Repeated hold-out at each size, and its key in `SPLITS`; `settings` go to `bench.run`."""
    if not study.sources:
        raise ValueError(
            "every row belongs to the target, so there is no source to compare; give one, or use "
            "fit --report for the target's own held-out error"
        )
    target, count = study.target.data, study.target.counts.rows
    if not isinstance(target, Rows):
        raise ValueError(f"the target's {count:,} rows are too many to hold; compare on a sample")
    if count < MIN_ROWS:
        raise ValueError(f"compare needs at least {MIN_ROWS} target rows; there are {count}")
    usable = usable_rows(target)
    if study.family == "gaussian" and not np.ptp(usable.y):
        raise ValueError(
            f"{study.encoding.y} is the same in every target row, so the target alone predicts it "
            "exactly and there is nothing to compare; check --y and the target"
        )
    split = split_of(usable)
    if not split.most:
        raise ValueError("compare needs at least 3 groups of target rows; there are 2")
    most = min(int(TRAIN_SHARE * count), split.most)
    usual = np.geomspace(min(SMALLEST, most), most, POINTS).round().astype(int).tolist()
    sizes = sorted(set(sizes or usual))
    if sizes[0] < 1 or sizes[-1] > split.most:
        raise ValueError(
            f"--sizes must lie between 1 and {split.most}: the target has {count} rows, "
            "and some must be left to hold out"
        )
    sources = {name: _for_splits(source, study.family) for name, source in study.sources.items()}
    rivals = {name: bench.METHODS[name] for name in RIVALS}
    holdout = bench.Holdout(
        str(study.target_name), sources, target, sizes[-1], family=study.family, log_y=study.log_y
    )
    methods = {parameters["method"]: partial(transfer, **parameters), **rivals}
    results = bench.run([bench.Sweep(holdout, "n_target", sizes)], methods, **settings)
    for cell in results.cells:
        if cell.method not in rivals and cell.mean is None:
            raise ValueError(f"every fit failed: {next(iter(cell.errors))}")
    return results, split.cause
