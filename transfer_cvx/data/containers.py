"""Arrays, frames and sparse matrices, read a block at a time so that X is never copied whole."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array, Matrix
from transfer_cvx.data.labels import any_missing

# A block stays in cache, yet has rows enough to repay adding its d-by-d product to the total.
BLOCK_CELLS = 1 << 17
MIN_BLOCK_ROWS = 2048
FOLD = 32  # its rows are a multiple of this
MAX_FEATURES = 10_000
# A column whose standard deviation is below this share of its mean varies by rounding alone.
CONSTANT = 1e-13


def varies(variance: Array, mean: Array) -> NDArray[np.bool_]:
    """Which columns of these variances and means are not constant."""
    return variance > (CONSTANT * mean) ** 2


def check_width(n_features: int) -> None:
    """Refuse a d-by-d matrix too large to factor, before it is allocated."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"{n_features:,} features are more than the limit of {MAX_FEATURES:,} for moments. "
            "Drop features or merge rare categories. With more features than rows, pass the "
            "rows themselves to TransferRegressor().fit, which needs no moments."
        )


def column_order(
    mine: tuple[str, ...] | None, theirs: tuple[str, ...] | None, width: int, their_width: int
) -> list[int] | None:
    """Where each of their columns is among mine, or None if the two already match."""
    if mine and theirs and mine != theirs:
        if odd := (Counter(mine) - Counter(theirs)) + (Counter(theirs) - Counter(mine)):
            problem = f"The feature columns differ: {sorted(odd)} are on one side only."
        else:
            position = {name: at for at, name in enumerate(mine)}
            return [position[name] for name in theirs]
    elif width != their_width:
        problem = f"One side has {width} features and the other {their_width}."
    else:
        return None
    raise ValueError(f"{problem} Give every domain and batch the same columns.")


def block_rows(n: int, width: int) -> int:
    """Rows to a block: larger blocks make fewer calls, as long as they are a sliver of `X`."""
    cells = min(max(n * width // 200, BLOCK_CELLS), 4 * BLOCK_CELLS)
    return max(MIN_BLOCK_ROWS, cells // width // FOLD * FOLD)


def spans(n: int, width: int) -> list[slice]:
    step = block_rows(n, width)
    return [slice(start, start + step) for start in range(0, n, step)]


def short_spans(n: int, width: int) -> list[slice]:
    """For work that is done row by row, on `width` dense numbers however sparse the rows are."""
    step = max(4 * BLOCK_CELLS // width, 1)
    return [slice(start, start + step) for start in range(0, n, step)]


def stored_width(X: Any) -> int:
    """Values stored per row: what sizes a block that is not going to be made dense."""
    return X.nnz // max(X.shape[0], 1) + 1 if sparse.issparse(X) else X.shape[1]


def may_be_numbers(dtype: Any) -> bool:
    """Whether a frame's column of this type can be read without encoding."""
    return dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)


def check_features(X: Any) -> tuple[Any, tuple[str, ...] | None]:
    """`X` in a form that `read_block` takes, and its column names if all are text."""
    names = None
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        schema = nw.from_native(X, eager_only=True).schema
        for name, dtype in schema.items():
            if not may_be_numbers(dtype):
                raise ValueError(
                    f"Column {name!r} of X holds {dtype}, not numbers; "
                    "encode it (with OneHotEncoder, say) or drop it."
                )
        names = tuple(schema) if all(isinstance(name, str) for name in schema) else None
    elif sparse.issparse(X):
        X = sparse.csr_array(X)
    else:
        X = _numeric(X, "X")
    if X.shape[1:] == (0,):
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if len(X.shape) != 2:
        raise ValueError(
            f"X has shape {X.shape}, not (rows, features). "
            "Reshape your data: X.reshape(-1, 1) makes a single feature."
        )
    return X, names


def read_block(X: Any, rows: slice | NDArray[np.intp]) -> Any:
    """Ascending rows of `X` in float64: an array, or a sparse array if `X` is sparse."""
    if isinstance(X, np.ndarray) and not isinstance(rows, slice) and X.flags.forc:
        taken = X.take(rows, axis=0) if X.flags.c_contiguous else X.T.take(rows, axis=1).T
        return taken.astype(np.float64, copy=False)  # `take` is faster than indexing
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows].astype(np.float64, copy=False)
    if not isinstance(rows, slice) and rows[-1] - rows[0] < 2 * len(rows):
        # Data frames slice much faster than they gather.
        return read_block(read_block(X, slice(int(rows[0]), int(rows[-1]) + 1)), rows - rows[0])
    if hasattr(X, "iloc"):
        return X.iloc[rows].to_numpy(np.float64)
    return nw.from_native(X, eager_only=True)[rows].to_numpy().astype(np.float64, copy=False)


def as_dense(block: Any) -> Array:
    return block.toarray() if sparse.issparse(block) else block


def refuse_non_finite(X: Any, names: tuple[str, ...] | None) -> None:
    for span in spans(X.shape[0], stored_width(X)):
        cells = sparse.coo_array(read_block(X, span))
        if not np.isfinite(cells.data).all():
            at = np.isfinite(cells.data).argmin()
            column = int(cells.col[at])
            raise ValueError(
                f"X contains {'NaN' if np.isnan(cells.data[at]) else 'infinity'} in row "
                f"{span.start + cells.row[at]}, column {names[column] if names else column!r}. "
                "Drop such rows or fill them in, with SimpleImputer for example."
            )


def _numeric(values: Any, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS":
        kind = "Complex data" if array.dtype.kind == "c" else f"Type {array.dtype}"
        raise ValueError(f"{kind} not supported in {name}; give real numbers.")
    if name != "X" and array.dtype == object and any_missing(array.ravel()):
        raise ValueError(f"{name} has missing values; fill them in, or drop those rows.")
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers ({error}); encode or drop text.") from None


def check_column(values: Any, name: str, n: int) -> NDArray[Any]:
    array = _numeric(values, name)
    if array.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} has shape {array.shape} but X has {n} rows; give one value per row."
        )
    return array.reshape(n)


def beside(X: Any, columns: Sequence[Array]) -> Any:
    """The checked features `X`, then these columns."""
    if not columns:
        return X
    if sparse.issparse(X):
        return sparse.hstack([X, np.column_stack(columns)], format="csr")
    return np.column_stack([read_block(X, slice(0, X.shape[0])), *columns])


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """A new matrix of `parts`, one above the other; sparse if any of them is."""
    if not any(map(sparse.issparse, parts)):
        return np.vstack(parts)
    stacked = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    stacked.sum_duplicates()
    return stacked
