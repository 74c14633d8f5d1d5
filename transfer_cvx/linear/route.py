"""Wide problems: when they take over from the ellipsoids, and how the two are blended."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from transfer_cvx._threads import borrow_blas_threads
from transfer_cvx.data.sample import Table
from transfer_cvx.linear.certificate import Certificate, SourceReport
from transfer_cvx.linear.fit import Result
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow import Estimate
from transfer_cvx.linear.posterior import Spread
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.wide import WideFit, fit_wide, wide_share

# Up to this many features the confidence sets cost little, so they are formed even if vacuous.
CHEAP_FEATURES = 200
GUARANTEE = (
    "Guarantee: none. With no more target rows than features, a confidence ellipsoid rules nothing "
    "out, so none is formed and the paper's theorems give no bound. The sources were weighed by "
    "how well they predict the target rows, under a prior that allows sparse or dense "
    "coefficients. Intervals rest on that prior. Judge the model on held-out target rows."
)


def share_of(sources: Sequence[int], target: int, n_features: int, settings: Settings) -> float:
    """The wide estimator's weight, from 0 to 1, for domains with these numbers of rows."""
    if settings.method != "auto" or settings.constrained:
        return 0.0
    # One domain is plain least squares for as long as that is sound.
    return wide_share(sources, target if sources else 4 * target, n_features)


@dataclass(frozen=True)
class Wide:
    """A wide fit and its weight. It stands `alone` where ellipsoids would add only cost."""

    fit: WideFit
    share: float
    alone: bool

    @classmethod
    def of(cls, sources: Sequence[Table], target: Table, settings: Settings) -> "Wide | None":
        d = target.width
        share = share_of([len(source) for source in sources], len(target), d, settings)
        if not share:
            return None
        own, *others = (table.read_finite() for table in (target, *sources))
        alone = share == 1 and d >= max(len(target), CHEAP_FEATURES)
        with borrow_blas_threads(2):  # its matrices are small: see blas_threads_for
            return cls(fit_wide(others, own, bool(settings.fit_intercept)), share, alone)

    def result(
        self, sources: Mapping[Hashable, Table], target: Table, settings: Settings
    ) -> Result:
        fit = self.fit
        reports = tuple(
            SourceReport.of(str(name), len(rows), float(share))
            for (name, rows), share in zip(sources.items(), fit.source_shares, strict=True)
        )
        certificate = Certificate.of(settings, len(target), reports, "none", None, GUARANTEE)
        spread = Spread(fit.center, fit.factor, fit.variance, float(fit.noise), float(fit.dof))
        return Result(float(fit.intercept), fit.coef, target.names, certificate, None, spread)

    def blend(self, narrow: Estimate, frame: Frame) -> Estimate:
        """The mixture of the two estimates, in the frame's coordinates."""
        fit, unit = self.fit, frame.shrink[-1]
        root = np.hstack([fit.factor, np.diag(np.sqrt(np.append(0, fit.variance)))])
        root[0] = (root[0] + (frame.origin[:-1] - fit.center) @ root[1:]) * unit
        root[1:] /= frame.slope_unit[:, None]
        root = root[1 - frame.intercept :]
        gap, share = frame.point(fit.intercept, fit.coef) - narrow.mean, self.share
        return Estimate(
            narrow.mean + share * gap,
            (1 - share) * (narrow.covariance + share * np.outer(gap, gap)) + share * root @ root.T,
            (1 - share) * narrow.noise + share * float(fit.noise * unit**2),
            (1 - share) * narrow.dof + share * float(fit.dof),
            (1 - share) * narrow.shares + share * np.asarray(fit.source_shares),
        )
