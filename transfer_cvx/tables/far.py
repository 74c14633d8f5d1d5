"""Rows that lie far outside the data that a model saw."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.data.ranges import likely_range, union
from transfer_cvx.linear.fit import Fit

# A number is far if it passes the range that was seen by MARGIN + SLACK_ROWS / rows of its width.
MARGIN, SLACK_ROWS = 0.5, 20.0


@dataclass(frozen=True)
class Limits:
    """For each of a model's numeric columns, the values beyond which a row is far."""

    low: Array
    high: Array

    @classmethod
    def of(cls, fit: Fit, encoding: Encoding) -> "Limits":
        rows = fit.certified.target_rows + sum(s.rows for s in fit.certified.sources)
        ranges = _from_sets(fit, rows) if fit.ranges is None else fit.ranges
        at = {term.column: k for k, term in enumerate(encoding.terms) if term.level is None}
        ends = np.full((2, len(encoding.columns.numbers)), np.nan)
        for k, name in enumerate(encoding.columns.numbers):
            if ranges is not None and name in at:
                ends[:, k] = ranges[:, at[name]]
        low, high = ends
        margin = (high - low) * (MARGIN + SLACK_ROWS / max(rows, 1)) + 1e-6 * np.abs(high)
        return cls(low - margin, high + margin)

    def passed(self, numbers: Array) -> NDArray[np.bool_]:
        """For each cell, whether it is far. A gap is not."""
        return (numbers < self.low) | (numbers > self.high)


def _from_sets(fit: Fit, rows: float) -> Array | None:
    """A file of format version 1 has no ranges, but its sets show each domain's moments."""
    frame = fit.frame
    if not (frame.intercept and fit.target_set) or (fit.certified.sources and not fit.source_set):
        return None
    unit, found = frame.y_unit / frame.slope_unit, []
    for region in filter(None, (fit.target_set, fit.source_set)):
        ones, features = region.root[:, 0], region.root[:, 1:]
        mean = ones @ features
        variance = np.maximum(np.square(features).sum(axis=0) - mean**2, 0)
        found.append(likely_range(frame.origin[:-1] + mean * unit, np.sqrt(variance) * unit, rows))
    return union(found)
