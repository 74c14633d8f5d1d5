"""The values that arguments may take, as types and as checks."""

from numbers import Real
from typing import Any, Literal

Method = Literal["auto", "weak", "strong"]
Calibration = Literal["auto", "gaussian", "paper"]
SolverName = Literal["auto", "exact", "ecos", "scs", "clarabel"]
FiniteCalibration = Literal["auto", "adaptive", "root-n", "localized"]
SubsetCalibration = Literal["auto", "gaussian"]
LossName = Literal["auto", "zero-one", "squared", "absolute"]


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not an option; choose one of {choices}.")


def check_tau(tau: Any) -> None:
    if not (isinstance(tau, Real) and 0 < float(tau) < 1):
        raise ValueError(f"tau={tau!r} must be a probability between 0 and 1, such as 0.05.")
