"""Which errors wide rows have. Least squares leaves them no residuals, so ridge is the judge.

Under  y ~ N(level, sigma^2 (g K + S)),  with K the features' kernel, each covariance S on an
`ErrorModel`'s grid has a restricted likelihood at its best signal g. All the domains share one S,
so a long source teaches a short target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from transfer_cvx._linalg import eigh
from transfer_cvx._typing import Array
from transfer_cvx.data.containers import as_dense, varies
from transfer_cvx.data.errors.components import POWERS, SHARES, ErrorModel
from transfer_cvx.data.errors.discount import SAMPLING_ODDS
from transfer_cvx.data.errors.order import wandering
from transfer_cvx.data.errors.repeats import averaging
from transfer_cvx.data.labels import group_codes
from transfer_cvx.data.sample import Sample

# S is judged on so many rows of each of the longest domains.
JUDGED_ROWS, JUDGED_DOMAINS = 256, 4
# The ratios of signal to noise that are tried.
SIGNALS = np.logspace(-2, 4, 13)[:, None]
# Rows of one group may be repeats of one observation if they share at least this much of the noise.
REPEATED = 0.95


class Errors(NamedTuple):
    """A `point` of the grid of the model that has this `name`, and the `power` of the weights.

    With `repeats`, y follows only the mean features of its group.
    """

    name: str | None = None
    point: int = 0
    repeats: bool = False
    power: float = 1.0


def error_models(rows: Sample) -> dict[str, ErrorModel]:
    """Those that are stated; or else a series, if most features move slowly along the rows."""
    if rows.is_structured or sparse.issparse(rows.X):
        return ErrorModel.stated(rows)
    head = rows.read(slice(JUDGED_ROWS))
    slow = np.count_nonzero(wandering(head))
    if slow and 2 * slow > varies(head.X.var(axis=0), head.X[0]).sum():
        return {"series": ErrorModel.of_series("order", np.arange(rows.count))}
    return {}


def most_probable(samples: Sequence[Sample], models: Sequence[dict[str, ErrorModel]]) -> Errors:
    """Half of the prior is on independent errors, and weights are precisions unless plainly not."""
    each = sorted(zip(samples, models, strict=True), key=lambda pair: -pair[0].count)
    weighted = [rows for rows, _ in each if rows.weight is not None and rows.observed is None]
    heads = [Head.of(rows) for rows in weighted[:JUDGED_DOMAINS] if np.ptp(rows.relative_weight)]
    scores = np.array([sum(head.of_power(power) for head in heads) for power in POWERS], float)
    scores[0] += SAMPLING_ODDS
    best, most = Errors(power=float(POWERS[scores.argmax()])), 0.0
    for name in sorted({name for found in models for name in found}):
        judged = [(rows, found[name]) for rows, found in each if name in found][:JUDGED_DOMAINS]
        for gain, point, repeats in _candidates(name, judged, best.power):
            if gain > most:
                best, most = best._replace(name=name, point=point, repeats=repeats), gain
    return best


def _candidates(
    name: str, judged: Sequence[tuple[Sample, ErrorModel]], power: float
) -> list[tuple[float, int, bool]]:
    """Log odds against independence, for each share at the persistence that suits the largest."""
    heads = [Head.of(rows, model.cause == "order") for rows, model in judged]
    found = [(head, ErrorModel.stated(head.rows).get(name)) for head in heads]
    grid = np.arange(1, len(judged[0][1].variances)).reshape(len(SHARES), -1)

    def score(point: int, repeats: bool = False) -> float:
        return sum(head.of_model(model, point, power, repeats) for head, model in found if model)

    points = grid[:, np.argmax(list(map(score, grid[-1])))].tolist()
    tried = [(point, False) for point in points]
    if name == "groups":
        tried += [(point, True) for point in np.compress(SHARES > REPEATED, points).tolist()]
    independent = score(0) + np.log(len(tried))
    return [(score(*choice) - independent, *choice) for choice in tried]


@dataclass(frozen=True)
class Head:
    """A domain's first rows, by group and time, and the `kernel` of their standardised features."""

    rows: Sample
    kernel: Array

    @classmethod
    def of(cls, sample: Sample, in_order: bool = False) -> "Head":
        if in_order:
            sample = replace(sample, time=np.arange(sample.count))
        groups = None if sample.group is None else group_codes(sample.group)
        keys = [key for key in (sample.time, groups) if key is not None]
        if keys:
            picked = np.lexsort(keys)[:JUDGED_ROWS]
        else:  # at even steps in y, whatever the order of the rows
            picked = np.argsort(sample.y, kind="stable")[:: -(-sample.count // JUDGED_ROWS)]
        rows = sample.read(np.sort(picked))
        X = as_dense(rows.X[:, np.unique(rows.X.indices)]) if sparse.issparse(rows.X) else rows.X
        variance = X.var(axis=0)
        Z = (X - X.mean(axis=0)) / np.sqrt(np.where(varies(variance, X[0]), variance, np.inf))
        return cls(rows, Z @ Z.T / max(np.count_nonzero(Z.any(axis=0)), 1))

    def of_power(self, power: float) -> float:
        return self._score(np.diag(self._root(power)), self.kernel)

    def of_model(self, model: ErrorModel, point: int, power: float, repeats: bool) -> float:
        kernel = self.kernel
        if repeats:
            mean = averaging(model.codes, np.ones(len(kernel)))[model.codes]
            kernel = mean @ (mean @ kernel).T
        return self._score(model.power(np.diag(self._root(power)), point, -0.5), kernel)

    def design_effect(self, model: ErrorModel, point: int) -> float:
        """tr(S K) / tr K:  the mean over the features."""
        total = self.kernel.trace()
        return max(model.power(self.kernel, point, 1).trace() / total, 1.0) if total else 1.0

    def _root(self, power: float) -> Array:
        return self.rows.relative_weight ** (power / 2)

    def _score(self, W: Array, kernel: Array) -> float:
        """With W'W = S^-1, u = W 1, and K and y whitened and then projected off u:

        -2 log L = log det(I + g K) + (n - 1) log(y' (I + g K)^-1 y) + log det S + log u'u
        """
        y, ones = self.rows.y, W.sum(axis=1)
        if not np.ptp(y):
            return 0.0
        free = W - np.outer(ones, ones @ W) / ones.dot(ones)
        spectrum, axes = eigh(free @ kernel @ free.T)
        scale = 1 + SIGNALS * np.maximum(spectrum, 0)
        misfit = (np.square(free @ (y - y.mean()) @ axes) / scale).sum(axis=1)
        deviance = np.min(np.log(scale).sum(axis=1) + (len(y) - 1) * np.log(misfit))
        return float(np.linalg.slogdet(W).logabsdet - (deviance + np.log(ones.dot(ones))) / 2)
