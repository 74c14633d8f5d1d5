"""How good a fit is, whether the source helped and what drives it, as data, text and HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.account import Account
from transfer_cvx.linear.certificate import Certificate
from transfer_cvx.linear.fit import Fit

DRIVERS = 8


@dataclass(frozen=True)
class FitSummary:
    """What is shown of a `fit` whose features have these `names`, with intervals at `level`."""

    fit: Fit
    names: tuple[str, ...]
    y: str = "y"
    level: float = 0.95

    @classmethod
    def of(cls, fit: Fit, level: float = 0.95, names: Sequence[str] | None = None) -> "FitSummary":
        """`names`, if given, covers the fit's `predictors` too."""
        own = len(fit.coef) - len(fit.predictors)
        known = fit.encoding.names if fit.encoding else fit.feature_names
        names = names or [*(known or [f"x{j}" for j in range(own)])[:own], *fit.predictors]
        return cls(fit, tuple(names), (fit.encoding and fit.encoding.y) or "y", level)

    @property
    def certificate(self) -> Certificate:
        return self.fit.certificate

    @property
    def account(self) -> Account | None:
        """None with no target rows."""
        return self.fit.account if self.fit.belief else None

    @cached_property
    def intervals(self) -> Array | None:
        """Of shape (d, 2); None with no target rows."""
        return self.fit.coef_interval(self.level) if self.fit.belief else None

    @cached_property
    def drivers(self) -> list[int]:
        """The places of the strongest features, strongest first."""
        strength = abs(self.fit.coef / self.fit.frame.slope_unit)
        return np.argsort(-strength, kind="stable")[:DRIVERS].tolist()

    def opening(self) -> list[str]:
        """The plain sentences that come first."""
        error = [f"Expected error: {self.account.expected_error:.3g}."] if self.account else []
        return [*error, self.certificate.findings()[0]]

    def table(self, detail: bool = False) -> list[tuple[str, ...]]:
        """A row of headings, then the drivers or, in `detail`, every coefficient."""
        places = range(len(self.names)) if detail else self.drivers
        return [
            (self.y, "coefficient"),
            *((self.names[j], f"{self.fit.coef[j]:.4g}") for j in places),
        ]
