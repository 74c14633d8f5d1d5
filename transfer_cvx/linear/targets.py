"""The targets of a fit of every group, and the figures of their certificates."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.linear.certificate import Certificate, SourceReport, guarantee
from transfer_cvx.linear.settings import Settings

# The leading axis holds each group, then one that was never seen, then the line that they share.
FITTED, NEW, COMMON = slice(-2), -2, -1


@dataclass(frozen=True)
class Groups:
    """K `labels`, which a table has in its `domain_column`.

    Attributes
    ----------
    rows, effective_rows, causes, leans, risk_bounds : of shape (K,)
        As in a `Certificate`, with an infinite bound for none.
    errors : ndarray of shape (K,)
        The root mean square error to expect on each group's new rows.
    spread : ndarray of shape (d + 1,) or None
        The standard deviation among groups of the level, then of each slope.
    """

    labels: tuple[Hashable, ...]
    rows: Array
    effective_rows: Array
    causes: tuple[str | None, ...]
    leans: Array
    risk_bounds: Array
    errors: Array
    spread: Array | None = None
    domain_column: str | None = None

    @property
    def expected_error(self) -> float:
        """On new rows that fall among the groups as the fitted ones did."""
        return math.sqrt(np.average(self.errors**2, weights=self.rows))

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {label: at for at, label in enumerate(self.labels)}

    def place(self, label: Hashable) -> int:
        """Where a group is on the leading axis; K for one that was never seen."""
        return self._places.get(label, len(self.labels))

    def certificate(self, whole: Certificate, place: int) -> Certificate:
        """One group's, given that of the `whole` fit."""
        rows, worth = int(self.rows[place]), float(self.effective_rows[place])
        lean = float(self.leans[place])
        bound = float(self.risk_bounds[place]) if self.risk_bounds[place] < math.inf else None
        others = whole.target_rows - rows, whole.effective_rows - worth
        return replace(
            whole,
            target_rows=rows,
            risk_bound=bound,
            guarantee=guarantee(bound, Settings(tau=whole.tau, family=whole.family)),
            effective_rows=worth,
            discounted_for=self.causes[place],
            sources=(SourceReport.of("the other groups", *others, lean),) if others[0] else (),
            lean=lean,
            scope="none" if bound is None else "design",
        )

    def whole(self, tau: float, route: str, family: str) -> Certificate:
        """What the groups' certificates share, with all their rows."""
        return Certificate(
            method="auto",
            calibration="auto",
            tau=float(tau),
            target_rows=int(self.rows.sum()),
            risk_bound=None,
            guarantee="Guarantee: each group has its own.",
            route=route,
            effective_rows=float(self.effective_rows.sum()),
            discounted_for=None,
            sources=(),
            lean=0.0,
            scope="none",
            family=family,
        )
