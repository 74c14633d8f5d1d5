"""What a fit did and what it guarantees, as data and in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transfer_cvx._typing import Array
from transfer_cvx.certificate import NO_TARGET_ROWS, BaseCertificate
from transfer_cvx.geometry.algorithms import Overlap
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.route import Route
from transfer_cvx.linear.sets import LinearSet
from transfer_cvx.linear.settings import Settings

# A source counts as used when the answer leans on it at least this much.
USED = 0.02
ASSUMPTIONS = {
    "auto": "independent rows; the level is approximate",
    "gaussian": "independent rows, a linear model and Gaussian noise of constant variance",
    "paper": "Proposition 8's assumptions and large enough constants, which are not checked",
}
ROUTES = {
    "blend": "Route: a blend of the narrow and the wide rule, as rows are few for the features.",
    "wide": "Route: the wide rule, as rows are few for the features.",
}
NO_SETS = (
    "Guarantee: none. With no more target rows than features, a confidence ellipsoid rules nothing "
    "out, so none is formed and the paper's theorems give no bound. The sources were weighed by "
    "how well they predict the target rows, under a prior that allows sparse or dense "
    "coefficients. Intervals rest on that prior. Judge the model on held-out target rows."
)
LACKS_ROWS = (
    " Rows are few for the features, but a domain came as moments, so the narrow rule was used. "
    "The wide rule, which needs every domain's rows, can be many times more accurate here."
)


@dataclass(frozen=True)
class SourceReport:
    """One source's part in the fit.

    Attributes
    ----------
    name : str
    rows : int
    share : float
        How far the answer leans on this source, from 0 to 1.
    used : bool
        Whether `share` is at least 2%.
    meets : bool or None
        Whether its confidence set meets the target's; None if no sets were formed.
    margin : float or None
        The factor on both sets' radii at which they would just touch: below 1 if they meet.
    certain : bool
        False if they are closer to touching than the solver can tell; they then count as apart.
    """

    name: str
    rows: int
    share: float
    used: bool
    meets: bool | None = None
    margin: float | None = None
    certain: bool = True

    @classmethod
    def of(
        cls, name: str, rows: int, share: float, overlap: Overlap[Any] | None = None
    ) -> "SourceReport":
        if overlap is None:
            return cls(name, rows, share, share >= USED)
        meets, margin = overlap.common is not None, math.sqrt(max(overlap.scale, 0.0))
        return cls(name, rows, share, share >= USED, meets, margin, overlap.certain)

    def __str__(self) -> str:
        use = f"used, share {self.share:.0%}" if self.used else "not used"
        head = f"Source {self.name} ({self.rows:,} rows): {use}."
        if self.margin is None:
            return head
        if not self.certain:
            return f"{head} Its set is too near touching the target's to call; taken as apart."
        if not self.meets:
            return f"{head} Its set misses the target's: both must grow {self.margin:.3g}-fold."
        if self.margin == 0:
            return f"{head} Its set meets the target's, at any size."
        return f"{head} Its set meets the target's, and would at {self.margin:.0%} of their radii."


@dataclass(frozen=True, kw_only=True)
class Certificate(BaseCertificate):
    """Why a model is what it is. `str()` says it in words and `to_dict()` gives plain data.

    Attributes
    ----------
    route : {"narrow", "blend", "wide"}
        Which rule made the estimate: the one that works from moments, the one for more features
        than the rows can settle, or both. A file of format version 1 may give "not recorded".
    sources : tuple of SourceReport
    lean : float
        How far the answer leans on the sources together: 0 is not at all, 1 is wholly.
    scope : {"population", "design", "none"}
        Where `risk_bound` holds: on new target rows, on the observed ones only, or nowhere.
    risk_bound : float or None
        A bound, with confidence `1 - tau`, on the mean squared distance between the model's
        predictions and those of the target's best linear fit, in y's units squared.
    """

    route: str
    sources: tuple[SourceReport, ...]
    lean: float
    scope: str

    def findings(self) -> list[str]:
        if not self.sources:
            verdict = f"There is no source: the fit uses its {self.target_rows:,} rows alone."
        elif not self.target_rows:
            verdict = "There are no target rows: the answer is the source's fit."
        else:
            verdict = (
                f"The answer leans {self.lean:.0%} on the source{'s' * (len(self.sources) > 1)} "
                f"and {1 - self.lean:.0%} on the {self.target_rows:,} target rows."
            )
        route = [ROUTES[self.route]] if self.route in ROUTES else []
        return [verdict, *map(str, self.sources), *route]


def certify(
    point: Array,
    frame: Frame,
    target: Quadratic | None,
    target_set: LinearSet | None,
    target_rows: int,
    sources: Sequence[SourceReport],
    route: Route,
    settings: Settings,
) -> Certificate:
    """The certificate of the answer `point`."""
    scope, bound, words = "none", None, NO_SETS
    if target is not None and target_set is not None:
        scope, bound = _risk_bound(point, frame, target, target_set, settings.tau)
        words = _in_words(scope, bound, sources, settings) if target_rows else NO_TARGET_ROWS
        if scope != "none" or not target_rows:
            words += f" This assumes {ASSUMPTIONS[settings.calibration_name]}."
    return Certificate(
        method=settings.method,
        calibration=settings.calibration_name,
        tau=float(settings.tau),
        target_rows=target_rows,
        risk_bound=bound,
        guarantee=words + LACKS_ROWS if route.lacks_rows else words,
        route=route.name,
        sources=tuple(sources),
        lean=min(sum((source.share for source in sources), 0.0), 1.0),
        scope=scope,
    )


def _risk_bound(
    point: Array, frame: Frame, target: Quadratic, target_set: LinearSet, tau: float
) -> tuple[str, float | None]:
    if target_set.bound == math.inf:
        return "none", None
    step = target.root.dot(point - target_set.best)
    radius = math.sqrt(target_set.bound) + math.sqrt(step.dot(step))
    bound = (radius * frame.y_unit) ** 2
    # Lemma 3 needs the sample covariance to be at least half the population's. For Gaussian
    # features, Davidson and Szarek's bound on the least singular value says when it is.
    reach = math.sqrt(frame.rank) + math.sqrt(-2 * math.log(tau))
    if target.rank == frame.rank and reach <= (1 - 0.5**0.5) * target.effective_count**0.5:
        return "population", 2 * bound
    return "design", bound


def _in_words(
    scope: str, bound: float | None, sources: Sequence[SourceReport], settings: Settings
) -> str:
    if bound is None:
        return (
            "Guarantee: none from the target, whose rows are too few to estimate the noise, so "
            "its confidence set rules nothing out. More target rows than features would give one."
        )
    words = (
        f"predictions are within {math.sqrt(bound):.3g} (root mean square) of those of the "
        "target's best linear fit"
    )
    if scope == "population":
        words = (
            f"Guarantee: with {max(1 - 2 * settings.tau, 0):.4g} confidence, {words} on new target "
            "rows, if the features have tails no heavier than Gaussian (Lemma 3)."
        )
    else:
        words = (
            f"Guarantee: with {1 - settings.tau:.4g} confidence, {words} on the observed target "
            "rows. They are too few or too alike to promise that for new rows (Lemma 3)."
        )
    if len(sources) == 1 and sources[0].meets:
        words += " If the source is right, the error is also of the order of the source's own"
        words += ", plus noise variance over target rows." if settings.method == "auto" else "."
    return words
