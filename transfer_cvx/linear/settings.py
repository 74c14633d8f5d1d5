"""The choices that a user can make about a fit."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from transfer_cvx.geometry.solvers import SOLVERS
from transfer_cvx.linear.calibration import CALIBRATIONS, PaperConstants

METHODS = ("auto", "weak", "strong")


@dataclass(frozen=True)
class Settings:
    """`TransferRegressor`'s arguments, checked."""

    method: str = "auto"
    tau: float = 0.05
    calibration: str | PaperConstants = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    bounds: Any = None
    constraints: Any = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_tau(self.tau)
        if not isinstance(self.calibration, PaperConstants):
            check_choice("calibration", self.calibration, CALIBRATIONS)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("fit_intercept", self.fit_intercept, (True, False))

    @property
    def calibration_name(self) -> str:
        return self.calibration if isinstance(self.calibration, str) else "paper"

    @property
    def constrained(self) -> bool:
        return self.bounds is not None or self.constraints is not None


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not an option; choose one of {choices}.")


def check_tau(tau: Any) -> None:
    if not (isinstance(tau, Real) and 0 < float(tau) < 1):
        raise ValueError(f"tau={tau!r} must be a probability between 0 and 1, such as 0.05.")
