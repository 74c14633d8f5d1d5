"""Moments of a Dask collection: one task per partition, then a tree of merges."""

from typing import Any

from transfer_cvx.data.moments import Moments, check_width, merge, summarise_batch

try:
    import dask
    import dask.array as da
except ImportError as error:
    raise ImportError(
        'from_dask needs Dask; install transfer-cvx with its "dask" extra.'
    ) from error

FAN_IN = 4


def reduce_partitions(data: Any, y: Any, sample_weight: Any) -> Moments | None:
    if isinstance(data, da.Array):
        parts = _array_tasks(data, y, sample_weight)
    elif hasattr(data, "to_delayed") and hasattr(data, "columns"):
        parts = _frame_tasks(data, y, sample_weight)
    else:
        raise ValueError(
            f"from_dask got a {type(data).__name__}, not a Dask data frame or array; "
            "use Moments.from_arrays for data in memory."
        )
    while len(parts) > 1:
        groups = (parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN))
        parts = [dask.delayed(merge)(*group) for group in groups]
    return parts[0].compute()


def _frame_tasks(frame: Any, y: str, weight: str | None) -> list[Any]:
    for name in [y] if weight is None else [y, weight]:
        if not isinstance(name, str) or name not in frame.columns:
            raise ValueError(f"{name!r} is not a column name; choose among {list(frame.columns)}.")
    features = [name for name in frame.columns if name not in (y, weight)]
    check_width(len(features))

    def summarise(part: Any) -> Moments | None:
        return summarise_batch(part[features], part[y], None if weight is None else part[weight])

    return [dask.delayed(summarise)(part) for part in frame.to_delayed()]


def _array_tasks(X: da.Array, y: Any, weights: Any) -> list[Any]:
    if X.ndim != 2:
        raise ValueError(f"X has shape {X.shape}; give an array of shape (rows, features).")
    check_width(X.shape[1])
    blocks = [X.rechunk({1: -1}).to_delayed().ravel()]
    for name, values in {"y": y, "sample_weight": weights}.items():
        if values is not None:
            column = da.asarray(values).ravel()
            if column.shape[0] < X.shape[0] or column.shape[0] > X.shape[0]:  # either may be NaN
                raise ValueError(
                    f"{name} has {column.shape[0]} values but X has {X.shape[0]} rows; "
                    "give one value per row."
                )
            blocks.append(column.rechunk((X.chunks[0],)).to_delayed())
    return [dask.delayed(summarise_batch)(*batch) for batch in zip(*blocks, strict=True)]
