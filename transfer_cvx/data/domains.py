"""Reading `sample_domain`: which rows are the target's, and what the sources are called."""

from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from transfer_cvx.data.moments import Moments, merge, require_rows
from transfer_cvx.data.sample import Table
from transfer_cvx.data.scan import scan, split_by_label

T = TypeVar("T")


def check_labels(sample_domain: Any, n: int) -> NDArray[Any]:
    """`sample_domain` as an array with one label per row."""
    # A list keeps its labels as they are: NumPy would turn [1, "Oslo"] into text.
    labels = np.asarray(sample_domain)
    if isinstance(sample_domain, list) and labels.dtype.kind == "U":
        labels = np.array(sample_domain, dtype=object)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"sample_domain has shape {labels.shape} but X has {n} rows; give one label per row."
        )
    return labels.reshape(n)


def is_target(label: Hashable, target: Hashable | None) -> bool:
    """With `target=None`, negative integers mark the target, as in skada."""
    if target is not None:
        return bool(label == target)
    if not isinstance(label, Real) or float(label) % 1:
        raise ValueError(
            f"sample_domain holds {label!r}, which is not an integer. Pass target=<label> to say "
            "which label marks the target rows, or label them -1 and the sources 1, 2, ..."
        )
    return float(label) < 0


def target_labels(labels: Iterable[Hashable], target: Hashable | None) -> list[Hashable]:
    """Those of the distinct `labels` that mark the target; it is an error if none does."""
    labels = list(labels)
    if found := [label for label in labels if is_target(label, target)]:
        return found
    rule = "is negative" if target is None else f"equals target={target!r}"
    raise ValueError(
        f"No target rows: no label of positive weight in sample_domain {rule}; it holds "
        f"{sorted(labels, key=str)[:10]}. Pass target=<label>, or label the target rows -1. "
        "For a regression with no target data, call fit_moments(source, None)."
    )


def marked(labels: NDArray[Any], wanted: list[Hashable]) -> NDArray[np.bool_]:
    mask = labels == wanted[0]
    for label in wanted[1:]:
        mask |= labels == label
    return mask


def target_mask(sample_domain: Any, n: int, target: Hashable | None) -> NDArray[np.bool_]:
    """Which of `n` rows are the target's. With no `sample_domain`, all are."""
    if sample_domain is None:
        return np.ones(n, dtype=bool)
    labels = check_labels(sample_domain, n)
    return marked(labels, target_labels((label for label, _ in split_by_label(labels)), target))


def split_domains(
    table: Table, sample_domain: Any, target: Hashable | None
) -> tuple[dict[Hashable, Moments], Moments, Table]:
    """In one pass: each source's moments, the target's moments, and the target's rows."""
    if sample_domain is None:
        return {}, require_rows(scan(table).get(None)), table.where(None)
    labels = check_labels(sample_domain, len(table))
    domains = scan(table, labels)
    wanted = target_labels(domains, target)
    own = require_rows(merge(*(domains.pop(label) for label in wanted)))
    return _by_label(domains), own, table.where(marked(labels, wanted))


def split_rows(
    table: Table, sample_domain: Any, target: Hashable | None
) -> tuple[dict[Hashable, Table], Table]:
    """Each source's rows and the target's, with no pass over the features."""
    if sample_domain is None:
        return {}, require_rows(table.where(None) or None)
    labels = check_labels(sample_domain, len(table))
    every = ((label, table.where(labels == label)) for label, _ in split_by_label(labels))
    domains = {label: rows for label, rows in every if len(rows)}
    wanted = target_labels(domains, target)
    sources = {label: rows for label, rows in domains.items() if label not in wanted}
    return _by_label(sources), table.where(marked(labels, wanted))


def _by_label(sources: dict[Hashable, T]) -> dict[Hashable, T]:
    """Numbers in order, then other labels as text, whatever the order of the rows."""
    order = sorted(sources, key=lambda k: (0, k) if isinstance(k, Real) else (1, str(k)))
    return {label: sources[label] for label in order}
