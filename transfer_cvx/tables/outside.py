"""Columns that hold another model's predictions. They are not among the encoded features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import beside
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.outcome import GAUSSIAN, Likelihood, Outcome
from transfer_cvx.data.sample import Rows
from transfer_cvx.tables.files.batches import Batch


def linear_predictors(batch: Batch, names: Sequence[str], family: Outcome) -> Array:
    """The columns on the scale of the linear predictor, with NaN where they are blank."""
    values = batch.numbers(names)
    if isinstance(family, Likelihood) and (wrong := (values < 0) | (values > family.most)).any():
        row, at = np.argwhere(wrong)[0].tolist()
        kind = "a probability" if family.most == 1 else "an expected count"
        raise batch.error(names[at], row, f"is not {kind}; give predictions on y's own scale")
    return family.linear_predictor(values)


@dataclass
class Outside:
    """Gathers the linear predictors of the target's rows, and their mean in the sources.

    The model may have been fitted on the sources' rows, so they must not judge it: each holds
    the mean alone, or the target's mean if no source has the column.
    """

    names: tuple[str, ...] = ()
    family: Outcome = GAUSSIAN
    _target: list[Array] = field(default_factory=list)
    _sums: Any = 0.0
    _counts: Any = 0

    def add(self, batch: Batch, used: NDArray[np.bool_], in_target: Any) -> None:
        """Take a batch's `used` rows. `in_target` is a truth for each row, or one for all."""
        own = used & in_target
        present = [at for at, name in enumerate(self.names) if own.any() or name in batch.table]
        if not present:
            return
        values = np.full((len(used), len(self.names)), np.nan)
        values[:, present] = linear_predictors(batch, [self.names[k] for k in present], self.family)
        if (gaps := np.isnan(values) & own[:, None]).any():
            row, at = np.argwhere(gaps)[0].tolist()
            problem = "is a missing prediction; fill it in, or remove the row"
            raise batch.error(self.names[at], row, problem)
        self._target.append(values[own])
        self._sums += np.nansum(values[used & ~own], axis=0)
        self._counts += np.isfinite(values[used & ~own]).sum(axis=0)

    def taken(self, index: NDArray[np.intp]) -> "Outside":
        """The same for some of the target's rows."""
        return replace(self, _target=[np.vstack(self._target)[index]]) if self.names else self

    def beside(self, data: Rows | Moments, is_target: bool) -> Rows | Moments:
        """A domain with these columns after its features."""
        if not self.names:
            return data
        own = np.vstack(self._target)
        mean = np.divide(self._sums, self._counts, out=own.mean(axis=0), where=self._counts > 0)
        if isinstance(data, Moments):
            return data.with_constants(mean)
        columns = own if is_target else np.tile(mean, (len(data.y), 1))
        return data._replace(X=beside(data.X, [columns]))
