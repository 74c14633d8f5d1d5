"""The user's samples, made ready to stack: rows made independent, and tiny sources merged."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Rows, Sample
from transfer_cvx.linear.wide.design import Matrix, stack_rows
from transfer_cvx.linear.wide.repeats import merged
from transfer_cvx.linear.wide.series import independent

_FEWEST_APART = 4  # smaller sources are merged: an intercept each would use up their rows
_NEGLIGIBLE = 0.01  # a row lighter than this, against the mean, counts as part of a row


def arrange(target: Sample, sources: Sequence[Sample]) -> tuple[list[Rows], Matrix, float]:
    """The domains, the target first; each source's part of each; the target's design effect."""
    samples, effect = independent([_distinct(sample) for sample in (target, *sources)])
    own, *given = map(_weighed, samples)
    sizes = np.array([len(rows.y) for rows in given], dtype=int)
    apart = sizes >= _FEWEST_APART
    domains = [own, *(given[k] for k in np.flatnonzero(apart))]
    place = np.where(
        apart, np.searchsorted(np.flatnonzero(apart), np.arange(len(given))) + 1, len(domains)
    )
    if not apart.all():
        X, y, weights, *_ = zip(*(given[k] for k in np.flatnonzero(~apart)), strict=True)
        domains.append(Rows(stack_rows(X), np.concatenate(y), np.concatenate(weights)))
    parts = sizes / np.bincount(place, sizes)[place], (np.arange(len(given)), place)
    return domains, sparse.csr_array(parts, shape=(len(given), len(domains))), effect


def _distinct(sample: Sample) -> Sample:
    X = sparse.csr_array(sample.X) if sparse.issparse(sample.X) else sample.X
    weight = np.ones(sample.count) if sample.weight is None else sample.weight
    return merged(replace(sample, X=X, weight=np.maximum(weight / weight.max(), 1e-12)))


def _weighed(rows: Sample) -> Rows:
    """With weights that sum to sqrt(number of rows * Kish's effective number)."""
    X, y, weight = rows.X, rows.y, cast(Array, rows.weight)
    # Counting every row makes uneven weights overconfident; Kish's count overshrinks.
    every = np.minimum(weight / weight.mean() / _NEGLIGIBLE, 1).sum()
    return Rows(X, y, weight * np.sqrt(every / (weight @ weight)))
