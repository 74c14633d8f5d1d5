"""Predictions of a study's target rows, each by a fit that did not see it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from transfer_cvx.bench.draw import relative_weights, sample_of
from transfer_cvx.bench.holdout import usable_rows
from transfer_cvx.bench.scores import Predictions
from transfer_cvx.bench.splits import LaterRows, RandomRows, Split, split_of
from transfer_cvx.cli.comparison import MIN_ROWS
from transfer_cvx.data.errors.components import Codes
from transfer_cvx.data.sample import Rows, take_rows
from transfer_cvx.tables.fitting import fit_study
from transfer_cvx.tables.study import Study

FOLDS = 5
# Random folds stop once they have predicted this many rows, as more would not change the plot.
ENOUGH = 5_000
HELD_OUT = {
    "rows": "each by a fit that did not see it",
    "groups": "each by a fit that saw no target row of its group",
    "copies": "each by a fit that saw neither it nor its copies",
    "times": "each by a fit to the target's earlier times",
    "order": "each by a fit to the target's earlier rows, as their order shows dependence",
}


def cross_validate(study: Study, parameters: dict[str, Any]) -> tuple[Predictions, str]:
    """The predictions of at most `FOLDS` fits in y's units, and the split's key in `HELD_OUT`."""
    target = study.target.data
    if not isinstance(target, Rows):
        raise ValueError("the target's rows are too many to hold")
    usable = np.flatnonzero(relative_weights(target))
    if len(usable) < MIN_ROWS:
        raise ValueError(f"the target has fewer than {MIN_ROWS} rows")
    split, tested, means = split_of(usable_rows(target)), [], []
    for train, test in folds(split):
        fit = fit_study(_with_target_rows(study, usable[train]), parameters)
        rest = _with_target_rows(study, usable[test])
        rows = cast(Rows, rest.outside.beside(rest.target.data, True, fit.outcome))
        tested.append(usable[test])
        means.append(fit.predict(rows.X))
        if isinstance(split, RandomRows) and sum(map(len, tested)) >= ENOUGH:
            break
    held_out = sample_of(take_rows(target, np.concatenate(tested)))
    read = fit.outcome.reader([sample_of(target)])
    return Predictions.of(fit.outcome, held_out, np.concatenate(means), read), split.cause


def folds(split: Split) -> Iterator[tuple[Codes, Codes]]:
    """Rows to train and to test on. Times test their later half, in blocks that follow training."""
    if isinstance(split, LaterRows):
        steps = np.unique(split.times)
        later = steps[len(steps) // 2 :]
        for block in np.array_split(later, min(FOLDS, len(later))):
            test = np.isin(split.times, block)
            yield np.flatnonzero(split.times < block[0]), np.flatnonzero(test)
        return
    units = np.arange(split.count) if isinstance(split, RandomRows) else split.groups
    fold = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    for k in np.unique(fold):
        yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def _with_target_rows(study: Study, index: Codes) -> Study:
    target = replace(study.target, data=take_rows(cast(Rows, study.target.data), index))
    domains = study.domains | {str(study.target_name): target}
    return replace(study, domains=domains, outside=study.outside.taken(index))
