"""Model and moments files, from Python and from the commands."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from transfer_cvx.data.cells import Term
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.data.moments import Moments
from transfer_cvx.geometry.constraints import check_bounds
from transfer_cvx.linear.calibration import PaperConstants
from transfer_cvx.linear.fit import Fit
from transfer_cvx.tables.documents import number, read_document, write_document
from transfer_cvx.tables.domain import Counts
from transfer_cvx.tables.output import FilePath

if TYPE_CHECKING:
    from transfer_cvx.estimators.regressor import TransferRegressor

# In place of the argument, so that refitting a loaded model fails rather than ignores it.
NOT_SAVED = "not saved: set this argument again before refitting"


@dataclass(frozen=True)
class Model:
    """A model file: the estimator's arguments, its fit and, from a command, the encoding."""

    parameters: dict[str, Any]
    result: Fit
    encoding: Encoding | None = None

    def __post_init__(self) -> None:
        coef, encoding = self.result.coef, self.encoding
        if coef.ndim != 1 or not np.isfinite(np.append(coef, self.result.intercept)).all():
            raise ValueError("the coefficients are not a list of finite numbers")
        if encoding and not coef.shape == (len(encoding.terms),) == encoding.means.shape:
            raise ValueError("the encoding does not match the coefficients")

    def save(self, path: FilePath) -> None:
        width = len(self.result.coef)
        parameters = {name: _plain(name, value, width) for name, value in self.parameters.items()}
        write_document(path, "model", replace(self, parameters=parameters))

    @classmethod
    def load(cls, path: FilePath) -> "Model":
        return read_document(path, "model", cls)


@dataclass(frozen=True)
class Summary:
    """A moments file: the moments and, from a command, what their columns mean."""

    moments: Moments
    y: str | None = None
    terms: tuple[Term, ...] = ()
    counts: Counts | None = None

    def __post_init__(self) -> None:
        moments, size = self.moments, self.moments.mean.size
        named = {len(names) for names in (self.terms, moments.feature_names) if names}
        if (moments.mean.ndim, moments.scatter.shape) != (1, (size, size)) or named - {size - 1}:
            raise ValueError("the names, mean and scatter differ in size")
        totals = np.array([moments.count, moments.weight, moments.weight_squared], float)
        if (
            totals.min() <= 0
            or not np.isfinite([*totals, *moments.mean, moments.scatter.sum()]).all()
        ):
            raise ValueError("the counts are not positive, or the moments not finite")

    def save(self, path: FilePath) -> None:
        write_document(path, "moments", self)

    @classmethod
    def load(cls, path: FilePath) -> "Summary":
        summary = read_document(path, "moments", cls)
        numbers = tuple(map(Term, summary.moments.feature_names or ()))
        return summary if summary.terms else replace(summary, terms=numbers)


def save_model(model: "TransferRegressor", path: FilePath) -> None:
    """Write a fitted regressor as JSON, atomically.

    Parameters
    ----------
    model : TransferRegressor
        If it was fitted on a data frame, `transfer-cvx predict` can use the file too.
    path : str or path

    Examples
    --------
    >>> import tempfile
    >>> from transfer_cvx import TransferRegressor
    >>> model = TransferRegressor().fit([[0], [1], [2], [3]], [1.0, 3.1, 4.9, 7.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(model, f"{folder}/model.json")
    ...     again = load_model(f"{folder}/model.json")
    >>> bool(again.predict([[4]]) == model.predict([[4]]))
    True
    """
    if not isinstance(getattr(model, "result_", None), Fit):
        raise ValueError(f"save_model takes a fitted TransferRegressor; got {model!r}.")
    Model(model.get_params(deep=False), model.result_).save(path)


def load_model(path: FilePath) -> "TransferRegressor":
    """Read a file written by `save_model` or `transfer-cvx fit`. No code in it is run.

    The regressor takes the columns in its `feature_names_in_`. For a model made by the command
    those are the encoded ones; `transfer_cvx.tables.prediction.predict_table` takes a raw table.
    See `save_model` for an example.
    """
    from transfer_cvx.estimators.regressor import TransferRegressor

    model = Model.load(path)
    try:
        parameters = {name: _restored(name, value) for name, value in model.parameters.items()}
        return TransferRegressor.from_result(model.result, **parameters)
    except TypeError as error:
        raise ValueError(f"{path} has damaged parameters: {error}") from None


def save_moments(moments: Moments, path: FilePath) -> None:
    """Write moments as JSON, atomically.

    Parameters
    ----------
    moments : Moments
        If they have `feature_names`, `transfer-cvx fit --source` can use the file too.
    path : str or path

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_moments(Moments.from_arrays([[0], [2]], [1, 5]), f"{folder}/site.json")
    ...     load_moments(f"{folder}/site.json").mean.tolist()
    [1.0, 3.0]
    """
    if not isinstance(moments, Moments):
        raise ValueError(f"save_moments takes Moments, then a path; got {type(moments).__name__}.")
    Summary(moments).save(path)


def load_moments(path: FilePath) -> Moments:
    """Read a file written by `save_moments` (see its example) or `transfer-cvx summarize`."""
    return Summary.load(path).moments


def _plain(name: str, value: Any, width: int) -> Any:
    """An estimator's argument as JSON data."""
    if isinstance(value, PaperConstants):
        return asdict(value)
    if name == "bounds" and value is not None:
        return [list(map(number, side)) for side in check_bounds(value, width)]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else NOT_SAVED


def _restored(name: str, value: Any) -> Any:
    if name == "calibration" and isinstance(value, dict):
        return PaperConstants(**value)
    if name == "bounds" and value is not None:
        return tuple(list(map(float, side)) for side in value)
    return value
