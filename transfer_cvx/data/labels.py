"""Reading `sample_domain`: which rows have each label, and which labels mark the target."""

from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transfer_cvx.data.sample import Index

MAX_DOMAINS = 2_000


def rows_by_label(sample_domain: Any, n: int) -> dict[Hashable, Index]:
    """The rows of each label: numbers in order, then other labels as text."""
    labels = check_labels(sample_domain, n)
    try:
        changes = labels[1:] != labels[:-1]
    except TypeError:  # pandas.NA refuses to be compared
        raise _missing_labels() from None
    groups = _runs(labels, changes) or _gathered(labels)
    rows = {labels.item(index[0]): index for index in groups}
    if any(label is None or label != label for label in rows):
        raise _missing_labels()
    order = sorted(rows, key=lambda k: (0, k) if isinstance(k, Real) else (1, str(k)))
    return {label: rows[label] for label in order}


def _runs(labels: NDArray[Any], changes: NDArray[np.bool_]) -> list[Index]:
    """Each label's rows if they all lie together, which needs no array of row numbers."""
    if np.count_nonzero(changes) >= MAX_DOMAINS:
        return []
    starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
    if len(set(labels[starts].tolist())) < len(starts):
        return []
    return list(map(range, starts, [*starts[1:], len(labels)]))


def _gathered(labels: NDArray[Any]) -> list[Index]:
    if labels.dtype.kind in "iu" and int(labels.max()) - int(labels.min()) < 1 << 16:
        codes = labels.astype(np.uint16)  # wrapping around keeps such labels distinct
    else:
        values = labels.tolist()
        code = {label: at for at, label in enumerate(set(values))}
        if any(label != label for label in code):
            raise _missing_labels()
        codes = np.fromiter(map(code.get, values), np.min_scalar_type(len(code)), len(values))
    order = np.argsort(codes, kind="stable")
    codes = codes[order]
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    if len(starts) >= MAX_DOMAINS:
        raise ValueError(
            f"sample_domain has more than the limit of {MAX_DOMAINS:,} labels. Check that it "
            "holds domains, not measurements or row numbers, or merge small domains."
        )
    return list(np.split(order, starts))


def _missing_labels() -> ValueError:
    return ValueError("sample_domain has missing labels; give every row a domain.")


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


def target_mask(sample_domain: Any, n: int, target: Hashable | None) -> NDArray[np.bool_]:
    """Which of `n` rows are the target's. With no `sample_domain`, all are."""
    if sample_domain is None:
        return np.ones(n, dtype=bool)
    rows, mask = rows_by_label(sample_domain, n), np.zeros(n, dtype=bool)
    for label in target_labels(rows, target):
        mask[rows[label]] = True
    return mask
