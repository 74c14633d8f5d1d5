"""Rows in time order, made independent by Prais and Winsten's differences.

Neighbours that share both their features and their errors predict each other, which passes for
proof that there is little noise. With errors of correlation phi^k at k steps apart, the rows

    z_1 = x_1,        z_t = (x_t - phi x_t-1) / sqrt(1 - phi^2)

obey the same slopes, with independent errors of the same variance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import helmert

from transfer_cvx._linalg import eigh
from transfer_cvx._typing import Array
from transfer_cvx.data.containers import varies
from transfer_cvx.data.errors.components import PERSISTENCES
from transfer_cvx.data.errors.order import wandering
from transfer_cvx.data.sample import Sample

# phi is judged on the first rows of the longest series, so many of each.
JUDGED_ROWS, JUDGED_SERIES = 256, 4
# Half of the prior is on independent errors.
LOG_PRIOR = np.log(np.where(PERSISTENCES == 0, len(PERSISTENCES) - 1, 1))
# The ratios of signal to noise that are tried.
SIGNALS = np.logspace(-2, 4, 13)[:, None]


def independent(samples: Sequence[Sample]) -> tuple[list[Sample], float]:
    """The samples, with each series differenced by the phi that suits them all best.

    The number is the design effect of the first one's mean:  1 + 2 sum (1 - k / n) phi^k.
    """
    series = {k: found for k, sample in enumerate(samples) if (found := _as_series(sample))}
    longest = sorted(series.values(), key=lambda rows: -rows.count)[:JUDGED_SERIES]
    if not (phi := PERSISTENCES[np.argmax(sum(map(_log_evidence, longest), LOG_PRIOR))]):
        return list(samples), 1.0
    n = samples[0].count if 0 in series else 1
    lags = np.arange(1, n)
    effect = 1 + 2 * float((1 - lags / n) @ phi**lags)
    return [_whitened(series[k], phi) if k in series else s for k, s in enumerate(samples)], effect


def _as_series(sample: Sample) -> Sample | None:
    """The rows in time order, if most features that vary move slowly along it."""
    if sparse.issparse(sample.X) or sample.group is not None:
        return None
    if sample.time is not None:
        times, first = np.unique(sample.time, return_index=True)
        if len(times) < sample.count:
            return None
        weight = None if sample.weight is None else sample.weight[first]
        sample = replace(sample, X=sample.X[first], y=sample.y[first], weight=weight, time=times)
    head = sample.read(slice(JUDGED_ROWS))
    slow = np.count_nonzero(wandering(head))
    return sample if slow and 2 * slow > varies(head.X.var(axis=0), head.X[0]).sum() else None


def _log_evidence(series: Sample) -> Array:
    """For each phi, that of ridge regression on the differences, at its best signal g.

    With K their kernel and u the differenced y,

        -2 log L = log det(I + g K) + (n - 2) log((1 - phi^2) u' (I + g K)^-1 u)
    """
    head = series.read(slice(JUDGED_ROWS))
    X, y, n = head.X - head.X.mean(axis=0), head.y - head.y.mean(), head.count
    if not y.any():
        return np.zeros(len(PERSISTENCES))
    variance = X.var(axis=0)
    Z = X / np.sqrt(np.where(varies(variance, head.X[0]), variance, np.inf))
    kernel, scores = Z @ Z.T / Z.shape[1], []
    for phi in PERSISTENCES:
        # Contrasts among the differences, from the second on, are free of the intercept.
        W = helmert(n - 1) @ _differences(np.eye(n), phi)[1:]
        spectrum, axes = eigh(W @ kernel @ W.T)
        scale = 1 + SIGNALS * np.maximum(spectrum, 0)
        misfit = np.square(W @ y @ axes) / scale
        deviance = np.log(scale).sum(axis=1) + (n - 2) * np.log(misfit.sum(axis=1) * (1 - phi**2))
        scores.append(-deviance.min() / 2)
    return np.array(scores)


def _whitened(series: Sample, phi: float) -> Sample:
    """The differences, about the rows' own means."""

    def moved(values: Array) -> Array:
        mean = values.mean(axis=0)
        steps = _differences(values - mean, phi)
        return steps + (mean - steps.mean(axis=0))

    return replace(series, X=moved(series.X), y=moved(series.y))


def _differences(values: Array, phi: float) -> Array:
    return np.concatenate([values[:1], (values[1:] - phi * values[:-1]) / np.sqrt(1 - phi**2)])
