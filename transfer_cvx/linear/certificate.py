"""What a fit did and what it guarantees, as data and in plain words."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from transfer_cvx.geometry.algorithms import Overlap
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.transfer import Outcome

# A source counts as used when the answer leans on it at least this much.
USED = 0.02
RULES = {
    "weak": "Algorithm 1 of Hanneke and Kpotufe",
    "strong": "Algorithm 2 of Hanneke and Kpotufe",
    "auto": "auto (this library's rule, on Hanneke and Kpotufe's confidence sets)",
}
ASSUMPTIONS = {
    "auto": "independent rows; the level is approximate",
    "gaussian": "independent rows, a linear model and Gaussian noise of constant variance",
    "paper": "Proposition 8's assumptions and large enough constants, which are not checked",
}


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


@dataclass(frozen=True)
class Certificate:
    """Why a model is what it is. `str()` says it in words and `to_dict()` gives plain data.

    Attributes
    ----------
    method, calibration : str
    tau : float
    target_rows : int
    sources : tuple of SourceReport
    lean : float
        How far the answer leans on the sources together: 0 is not at all, 1 is wholly.
    scope : {"population", "design", "none"}
        Where `risk_bound` holds: on new target rows, on the observed ones only, or nowhere.
    risk_bound : float or None
        A bound, with confidence `1 - tau`, on the mean squared distance between the model's
        predictions and those of the target's best linear fit, in y's units squared.
    guarantee : str
        All that is guaranteed, with its assumptions.
    """

    method: str
    calibration: str
    tau: float
    target_rows: int
    sources: tuple[SourceReport, ...]
    lean: float
    scope: str
    risk_bound: float | None
    guarantee: str

    @classmethod
    def of(
        cls,
        settings: Settings,
        rows: int,
        sources: tuple[SourceReport, ...],
        scope: str,
        bound: float | None,
        words: str,
    ) -> "Certificate":
        lean = min(sum((source.share for source in sources), 0.0), 1.0)
        rule = settings.method, settings.calibration_name, float(settings.tau)
        return cls(*rule, rows, sources, lean, scope, bound, words)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        if not self.sources:
            verdict = f"There is no source: the fit uses its {self.target_rows:,} rows alone."
        elif not self.target_rows:
            verdict = "There are no target rows: the answer is the source's fit."
        else:
            verdict = (
                f"The answer leans {self.lean:.0%} on the source{'s' * (len(self.sources) > 1)} "
                f"and {1 - self.lean:.0%} on the {self.target_rows:,} target rows."
            )
        lines = [verdict, *map(str, self.sources), f"Rule: {RULES[self.method]}.", self.guarantee]
        return paragraphs(lines)


def paragraphs(lines: Sequence[str]) -> str:
    """A certificate's sentences, each wrapped with a hanging indent."""
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


def certify(
    outcome: Outcome, sources: Sequence[tuple[str, int]], settings: Settings
) -> Certificate:
    """The certificate of an outcome whose sources have these names and numbers of rows."""
    if len(sources) > len(outcome.sources):  # the paper's algorithms take one source
        sources = [(" + ".join(name for name, _ in sources), sum(rows for _, rows in sources))]
    parts = zip(sources, outcome.shares, outcome.overlaps, strict=True)
    reports = tuple(SourceReport.of(*source, share, overlap) for source, share, overlap in parts)
    scope, bound = _risk_bound(outcome, settings.tau)
    words = _in_words(scope, bound, outcome, settings)
    if scope != "none" or not outcome.target.fit.count:
        words += f" This assumes {ASSUMPTIONS[settings.calibration_name]}."
    return Certificate.of(settings, outcome.target.fit.count, reports, scope, bound, words)


def _risk_bound(outcome: Outcome, tau: float) -> tuple[str, float | None]:
    target = outcome.target
    if target.size.bound == math.inf:
        return "none", None
    step = target.fit.root.dot(outcome.point - target.best)
    radius = math.sqrt(target.size.bound) + math.sqrt(step.dot(step))
    bound = float(radius / outcome.frame.shrink[-1]) ** 2
    # Lemma 3 needs the sample covariance to be at least half the population's. For Gaussian
    # features, Davidson and Szarek's bound on the least singular value says when it is.
    size = outcome.frame.rank
    reach = math.sqrt(size) + math.sqrt(-2 * math.log(tau))
    if target.fit.rank == size and reach <= (1 - 0.5**0.5) * target.fit.effective_count**0.5:
        return "population", 2 * bound
    return "design", bound


def _in_words(scope: str, bound: float | None, outcome: Outcome, settings: Settings) -> str:
    if not outcome.target.fit.count:
        return (
            "Guarantee: only that the answer is good for the source. It is good for the target "
            "as far as good source fits are (Remark 8), which no data here can check."
        )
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
    if len(outcome.sources) == 1 and outcome.overlaps[0].common is not None:
        words += " If the source is right, the error is also of the order of the source's own"
        words += ", plus noise variance over target rows." if settings.method == "auto" else "."
    return words
