"""Everything a fitted regressor holds, and the predictions and intervals it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from transfer_cvx._threads import blas_threads_for
from transfer_cvx._typing import Array
from transfer_cvx.data.sample import as_dense, read_block, refuse_non_finite, spans, stored_width
from transfer_cvx.linear import narrow as auto
from transfer_cvx.linear.certificate import Certificate
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import Spread
from transfer_cvx.linear.transfer import Domain


@dataclass(frozen=True)
class Sets:
    """What the confidence sets are made from. `source` is None unless there is exactly one."""

    frame: Frame
    target: Domain
    source: Domain | None

    def estimate(self) -> auto.Estimate:
        """The uncertainty of a fit that did not work out its own."""
        target, size = self.target.fit, self.target.size
        if not target.count:
            raise ValueError(
                "With no target rows nothing shows how wrong the source may be, so there are no "
                "intervals. For the source's own, fit it as the target: fit_moments(None, source)."
            )
        if self.source is None and size.dof and target.rank == self.frame.rank:
            covariance = target.inverse @ target.inverse.T * size.noise / (size.dof + target.rank)
            return auto.Estimate(target.center, covariance, size.noise, size.dof, np.zeros(0))
        fits = [] if self.source is None else [self.source.fit]
        return auto.estimate(self.frame, len(fits), lambda _: fits[0], target)


@dataclass(frozen=True)
class Result:
    """A fit in the user's units. `spread` is None where it is worked out from `sets` on demand.

    `X`, below, has passed `check_features` and has the fitted columns in order.
    """

    intercept: float
    coef: Array
    feature_names: tuple[str, ...] | None
    certificate: Certificate
    sets: Sets | None
    spread: Spread | None

    def predict(self, X: Any) -> Array:
        with np.errstate(invalid="ignore"):
            parts = [read_block(X, span) @ self.coef for span in spans(X.shape[0], stored_width(X))]
        prediction = np.concatenate([np.zeros(0), *parts])
        if not np.isfinite(prediction).all():
            refuse_non_finite(X, self.feature_names)
        return prediction + self.intercept

    def predict_interval(self, X: Any, level: float) -> Array:
        prediction, quantile = self.predict(X), self._spread.quantile(level)
        blocks = (as_dense(read_block(X, span)) for span in spans(*X.shape))
        scale = np.concatenate([np.zeros(0), *map(self._spread.prediction_scale, blocks)])
        return prediction[:, None] + np.multiply.outer(scale, [-quantile, quantile])

    def coef_interval(self, level: float) -> Array:
        quantile = self._spread.quantile(level)
        return self.coef[:, None] + np.multiply.outer(
            self._spread.slope_scale(), [-quantile, quantile]
        )

    @cached_property
    def _spread(self) -> Spread:
        if self.spread is not None:
            return self.spread
        assert self.sets is not None
        frame = self.sets.frame
        with blas_threads_for(len(self.coef)):
            return Spread.around(
                frame.point(self.intercept, self.coef), self.sets.estimate(), frame
            )
