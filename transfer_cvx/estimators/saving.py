"""Estimators as model files."""

from typing import Any

from transfer_cvx.data.arguments import check_label_order
from transfer_cvx.estimators.base import LinearEstimator
from transfer_cvx.estimators.existing.models import is_unfitted, named_models
from transfer_cvx.estimators.existing.predictor import Predictor
from transfer_cvx.estimators.group_likelihood import (
    GroupTransferLogisticRegression,
    GroupTransferPoissonRegressor,
)
from transfer_cvx.estimators.groups import GroupTransferRegressor
from transfer_cvx.estimators.likelihood import TransferLogisticRegression, TransferPoissonRegressor
from transfer_cvx.estimators.regressor import TransferRegressor
from transfer_cvx.linear.fit import Fit
from transfer_cvx.tables.files.output import FilePath
from transfer_cvx.tables.saved.saving import read_model, write_model

# For each family, the estimators of one target and of every group.
KINDS: dict[str, tuple[Any, Any]] = {
    "gaussian": (TransferRegressor, GroupTransferRegressor),
    "binomial": (TransferLogisticRegression, GroupTransferLogisticRegression),
    "poisson": (TransferPoissonRegressor, GroupTransferPoissonRegressor),
}


def save_model(model: LinearEstimator, path: FilePath) -> None:
    """Write a fitted regressor as JSON, atomically.

    Parameters
    ----------
    model : a least-squares, logistic, Poisson or group estimator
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
        raise ValueError(
            f"save_model takes a fitted TransferRegressor or other linear model; got {model!r}."
        )
    check_label_order(model._column_labels)  # the file does not keep them
    write_model(path, model.result_, model.get_params(deep=False))


def load_model(path: FilePath, source_model: Any = None) -> Any:
    """Read a file written by `save_model` or `transfer-cvx fit`. No code in it is run.

    The regressor takes a data frame of raw columns, or the features in its `feature_names_in_`.
    A model that adjusts an outside predictor needs that again as `source_model`; if it was
    cross-fitted, give the fit's `predictors_`. See `save_model` for an example.
    """
    fit, parameters = read_model(path)
    kind = KINDS[fit.certified.family][fit.groups is not None]
    model = kind.from_result(fit, **{name: parameters[name] for name in kind().get_params()})
    if source_model is not None and not fit.groups:
        model.source_model, event = source_model, (fit.classes or (0, 1))[1]
        named = named_models(source_model)
        for name in fit.predictors:
            if name not in named or is_unfitted(named[name]):
                raise ValueError(
                    f"source_model has no fitted {name!r}; give it as it was given to the fit, "
                    "or the fit's predictors_."
                )
            model.predictors_[name] = Predictor.of(named[name], fit.outcome, event)
    return model
