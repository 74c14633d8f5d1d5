"""Linear regression that gains from a related source when it helps, and says why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names load on first use, so that `transfer-cvx --help` does not wait for scikit-learn.
_HOMES = {
    "Coefficients": "data.coefficients",
    "Ellipsoid": "geometry.ellipsoid",
    "GroupTransferLogisticRegression": "estimators.group_likelihood",
    "GroupTransferPoissonRegressor": "estimators.group_likelihood",
    "GroupTransferRegressor": "estimators.groups",
    "Moments": "data.moments",
    "Monotone": "geometry.constraints",
    "NormBall": "geometry.constraints",
    "PaperConstants": "linear.calibration",
    "Rows": "data.sample",
    "SolverError": "_errors",
    "SubsetTransferRegressor": "estimators.subsets",
    "SumTo": "geometry.constraints",
    "TargetKFold": "estimators.splitter",
    "TransferClassifier": "estimators.classifier",
    "TransferLogisticRegression": "estimators.likelihood",
    "TransferPoissonRegressor": "estimators.likelihood",
    "TransferRegressor": "estimators.regressor",
    "load_flights": "datasets",
    "load_model": "estimators.saving",
    "load_moments": "tables.saved.saving",
    "load_weather": "datasets",
    "save_model": "estimators.saving",
    "save_moments": "tables.saved.saving",
    "select_from_losses": "estimators.selection",
    "select_from_models": "estimators.selection",
}

# Type checkers must not see `__getattr__`, or they would accept any name.
if TYPE_CHECKING:
    from transfer_cvx._errors import SolverError as SolverError
    from transfer_cvx.data.coefficients import Coefficients as Coefficients
    from transfer_cvx.data.moments import Moments as Moments
    from transfer_cvx.data.sample import Rows as Rows
    from transfer_cvx.datasets import load_flights as load_flights
    from transfer_cvx.datasets import load_weather as load_weather
    from transfer_cvx.estimators.classifier import TransferClassifier as TransferClassifier
    from transfer_cvx.estimators.group_likelihood import (
        GroupTransferLogisticRegression as GroupTransferLogisticRegression,
    )
    from transfer_cvx.estimators.group_likelihood import (
        GroupTransferPoissonRegressor as GroupTransferPoissonRegressor,
    )
    from transfer_cvx.estimators.groups import GroupTransferRegressor as GroupTransferRegressor
    from transfer_cvx.estimators.likelihood import (
        TransferLogisticRegression as TransferLogisticRegression,
    )
    from transfer_cvx.estimators.likelihood import (
        TransferPoissonRegressor as TransferPoissonRegressor,
    )
    from transfer_cvx.estimators.regressor import TransferRegressor as TransferRegressor
    from transfer_cvx.estimators.saving import load_model as load_model
    from transfer_cvx.estimators.saving import save_model as save_model
    from transfer_cvx.estimators.selection import select_from_losses as select_from_losses
    from transfer_cvx.estimators.selection import select_from_models as select_from_models
    from transfer_cvx.estimators.splitter import TargetKFold as TargetKFold
    from transfer_cvx.estimators.subsets import SubsetTransferRegressor as SubsetTransferRegressor
    from transfer_cvx.geometry.constraints import Monotone as Monotone
    from transfer_cvx.geometry.constraints import NormBall as NormBall
    from transfer_cvx.geometry.constraints import SumTo as SumTo
    from transfer_cvx.geometry.ellipsoid import Ellipsoid as Ellipsoid
    from transfer_cvx.linear.calibration import PaperConstants as PaperConstants
    from transfer_cvx.tables.saved.saving import load_moments as load_moments
    from transfer_cvx.tables.saved.saving import save_moments as save_moments
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
