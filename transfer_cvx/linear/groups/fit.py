"""The fits of many groups as arrays, and the predictions and intervals they give."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import as_dense, read_block, refuse_non_finite, spans
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.data.sites import Places
from transfer_cvx.linear.certificate import Certificate, SourceReport, guarantee
from transfer_cvx.linear.display import Shown, TextTable, figure
from transfer_cvx.linear.posterior import either_side, t_quantile
from transfer_cvx.linear.settings import Settings


@dataclass(frozen=True)
class Beliefs:
    """For each of several groups, a Student t law in the user's units, of k by d + 1 numbers.

    `points` holds the prediction at the group's `origins`, then its slopes. Their covariance is
    factors[k] @ factors[k].T + diag(diagonals[k]).
    """

    origins: Array
    points: Array
    factors: Array
    diagonals: Array
    noise: Array
    dof: Array

    @classmethod
    def stacked(cls, parts: "list[Beliefs]") -> "Beliefs":
        """One after another. Factors are padded with columns of zeros."""
        width = max(part.factors.shape[2] for part in parts)
        fields = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        fields["factors"] = [
            np.pad(f, ((0, 0), (0, 0), (0, width - f.shape[2]))) for f in fields["factors"]
        ]
        return cls(**{name: np.concatenate(arrays) for name, arrays in fields.items()})

    @property
    def coef(self) -> Array:
        return self.points[:, 1:]

    @property
    def intercept(self) -> Array:
        return self.points[:, 0] - np.einsum("kj,kj->k", self.origins, self.coef)

    def coef_interval(self, level: float) -> Array:
        """Of shape (k, d, 2)."""
        variances = np.square(self.factors[:, 1:]).sum(axis=2) + self.diagonals[:, 1:]
        return either_side(self.coef, t_quantile(self.dof, level)[:, None] * np.sqrt(variances))

    def lines(self, level: float) -> list[tuple[float, Array, Array]]:
        """Each group's intercept, slopes and their intervals."""
        return list(zip(self.intercept, self.coef, self.coef_interval(level), strict=True))


@dataclass(frozen=True)
class GroupFit:
    """A belief for each of K `labels`, and a last one for a group that was never seen.

    `common` is one belief: the line within a typical group, with the spread of a new group's own.
    `rows`, `effective_rows`, `leans` and `risk_bounds` are of shape (K,), as in a `Certificate`,
    with an infinite bound for none. So are `errors`, the root mean square errors to expect on each
    group's new rows. `X`, below, has passed `check_features`.
    """

    labels: tuple[Hashable, ...]
    beliefs: Beliefs
    common: Beliefs
    rows: Array
    effective_rows: Array
    leans: Array
    risk_bounds: Array
    errors: Array
    tau: float
    feature_names: tuple[str, ...] | None = None
    encoding: Encoding | None = None
    domain_column: str | None = None
    ranges: Array | None = None

    @property
    def coef(self) -> Array:
        return self.beliefs.coef

    @property
    def intercept(self) -> Array:
        return self.beliefs.intercept

    @property
    def expected_error(self) -> float:
        """On new rows that fall among the groups as the fitted ones did."""
        return math.sqrt(np.average(self.errors**2, weights=self.rows))

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {label: at for at, label in enumerate(self.labels)}

    def place(self, label: Hashable) -> int:
        """Where a group's belief is; K for one that was never seen."""
        return self._places.get(label, len(self.labels))

    def predict(self, X: Any, places: Places) -> Array:
        prediction = np.zeros(X.shape[0])
        with np.errstate(invalid="ignore"):
            for span in spans(*X.shape):
                at = places[span]
                prediction[span] = np.einsum(
                    "ij,ij->i", self._design(X, span, at), self.beliefs.points[at]
                )
        if not np.isfinite(prediction).all():
            refuse_non_finite(X, self.feature_names)
        return prediction

    def predict_interval(self, X: Any, places: Places, level: float) -> Array:
        """prediction -+ t sqrt(z' C z + noise),  with each row's own group's C."""
        beliefs, prediction = self.beliefs, self.predict(X, places)
        variance = beliefs.noise[places]
        for span in spans(X.shape[0], X.shape[1] * max(beliefs.factors.shape[2], 1)):
            at = places[span]
            design = self._design(X, span, at)
            variance[span] += np.square(design[:, None] @ beliefs.factors[at]).sum(axis=(1, 2))
            variance[span] += np.einsum("ij,ij->i", design**2, beliefs.diagonals[at])
        return either_side(prediction, t_quantile(beliefs.dof, level)[places] * np.sqrt(variance))

    def coef_interval(self, level: float) -> Array:
        """Of shape (K + 1, d, 2)."""
        return self.beliefs.coef_interval(level)

    def certificate(self, place: int) -> Certificate:
        rows, worth = int(self.rows[place]), float(self.effective_rows[place])
        lean = float(self.leans[place])
        bound = float(self.risk_bounds[place]) if self.risk_bounds[place] < math.inf else None
        others = int(self.rows.sum()) - rows, self.effective_rows.sum() - worth
        return Certificate(
            method="auto",
            calibration="auto",
            tau=self.tau,
            target_rows=rows,
            risk_bound=bound,
            guarantee=guarantee(bound, Settings(tau=self.tau)),
            route="narrow",
            effective_rows=worth,
            discounted_for="summary" if worth < rows else None,
            sources=(SourceReport.of("the other groups", *others, lean),) if others[0] else (),
            lean=lean,
            scope="none" if bound is None else "design",
        )

    def opening(self) -> list[str]:
        """The error to expect, and how far the groups lean on each other."""
        y = self.encoding.y if self.encoding and self.encoding.y else "y"
        error = (
            f"Expected error of {y} on new rows: {figure(self.expected_error)} (root mean square)"
        )
        if len(self.labels) == 1:
            return [
                f"{error}.",
                f"There is one group: the fit uses its {self.rows[0]:,.0f} rows alone.",
            ]
        low, usual, high = np.quantile(self.leans, [0, 0.5, 1])
        best, worst = self.errors.argmin(), self.errors.argmax()
        return [
            f"{error}, in groups that were fitted.",
            f"By group it runs from {figure(self.errors[best])} ({self.labels[best]}) "
            f"to {figure(self.errors[worst])} ({self.labels[worst]}).",
            f"{len(self.labels):,} groups of {self.rows.min():,.0f} to {self.rows.max():,.0f} "
            f"rows. The median group leans {usual:.0%} on the others, and all from {low:.0%} to "
            f"{high:.0%}.",
        ]

    def guarantees(self) -> str:
        certified = np.sqrt(self.risk_bounds[np.isfinite(self.risk_bounds)])
        words = f"Groups with rows enough for a guarantee: {len(certified):,}."
        if len(certified):
            words += (
                f" For the median one, with {1 - self.tau:.4g} confidence, predictions on its own "
                f"rows are within {np.median(certified):.3g} (root mean square) of its best fit's."
            )
        return words

    def shown(self, detail: bool = False, notes: Sequence[str] = ()) -> Shown:
        """The opening and `notes`; in `detail`, a row for each group and the guarantees too."""
        if not detail:
            return Shown.of(self.opening(), notes)
        each = zip(self.labels, self.rows, self.errors, self.leans, strict=True)
        rows = [(str(name), f"{n:,.0f}", figure(e), f"{lean:.0%}") for name, n, e, lean in each]
        table = TextTable([("group", "rows", "expected error", "lean"), *rows])
        return Shown.of(self.opening(), table, [*notes, self.guarantees()])

    def __str__(self) -> str:
        return str(Shown.of(self.opening(), [self.guarantees()]))

    def _design(self, X: Any, span: slice, places: Places) -> Array:
        offsets = as_dense(read_block(X, span)) - self.beliefs.origins[places]
        return np.column_stack([np.ones(len(offsets)), offsets])
