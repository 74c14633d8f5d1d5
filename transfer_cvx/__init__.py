"""Linear regression that gains from a related source when it helps, and says why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transfer_cvx.estimators.regressor import TransferRegressor as TransferRegressor

# Names load on first use, so that `transfer-cvx --help` does not wait for scikit-learn.
_HOMES = {
    "Ellipsoid": "geometry.ellipsoid",
    "Moments": "data.moments",
    "Monotone": "geometry.constraints",
    "NormBall": "geometry.constraints",
    "PaperConstants": "linear.calibration",
    "Rows": "data.sample",
    "SubsetTransferRegressor": "estimators.subsets",
    "SumTo": "geometry.constraints",
    "TargetKFold": "estimators.splitter",
    "TransferClassifier": "estimators.classifier",
    "TransferRegressor": "estimators.regressor",
    "load_flights": "datasets",
    "load_model": "tables.saving",
    "load_moments": "tables.saving",
    "save_model": "tables.saving",
    "save_moments": "tables.saving",
    "select_from_losses": "estimators.selection",
    "select_from_models": "estimators.selection",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
