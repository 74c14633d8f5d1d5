"""Model and moments files, from Python and from the commands."""

from dataclasses import replace
from typing import Any

from transfer_cvx.data.cells import Term
from transfer_cvx.data.moments import Moments
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.settings import Settings
from transfer_cvx.tables.files.output import FilePath
from transfer_cvx.tables.saved.documents import converter, read_document, write_document
from transfer_cvx.tables.saved.migration import migrate
from transfer_cvx.tables.saved.schema import Summary, model_document, model_from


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
    write_summary(path, Summary(moments))


def load_moments(path: FilePath) -> Moments:
    """Read a file written by `save_moments` (see its example) or `transfer-cvx summarize`."""
    return read_summary(path).moments


def write_model(path: FilePath, fit: Fit, parameters: dict[str, Any]) -> None:
    """Save a fit with its estimator's arguments; those left out take their defaults."""
    parameters = vars(Settings()) | {"target": None, "source_model": None} | parameters
    write_document(path, "model", model_document(fit, parameters))


def read_model(path: FilePath) -> tuple[Fit, dict[str, Any]]:
    """A file's fit and its estimator's arguments, without importing scikit-learn."""
    return read_document(path, "model", lambda found: model_from(migrate(found)))


def write_summary(path: FilePath, summary: Summary) -> None:
    write_document(path, "moments", converter.unstructure(summary))


def read_summary(path: FilePath) -> Summary:
    """A moments file. If it came from Python, each named feature is taken as a numeric column."""
    summary = read_document(
        path, "moments", lambda found: converter.structure(migrate(found), Summary)
    )
    numbers = tuple(map(Term, summary.moments.feature_names or ()))
    return summary if summary.terms else replace(summary, terms=numbers)
