"""What a choice among candidates did and what it guarantees, as data and in plain words."""

from dataclasses import dataclass
from typing import Any

from transfer_cvx.certificate import NO_TARGET_ROWS, BaseCertificate
from transfer_cvx.finite.sets import FiniteOutcome, FiniteSet


@dataclass(frozen=True, kw_only=True)
class SelectionCertificate(BaseCertificate):
    """Why a candidate was chosen. `str()` says it in words and `to_dict()` gives plain data.

    Attributes
    ----------
    chosen : str
        The candidate, in words.
    candidates : int
    source_rows : int
    source_kept, target_kept : int
        How many candidates each domain's rows could not rule out.
    meets : bool
        Whether the two confidence sets have a member in common.
    margin : float
        The factor on both sets' sizes at which they would just meet: at most 1 if they do.
    trust : float or None
        The weight that "auto" gave the source's evidence among the candidates, from 0 to 1. None
        for the other methods.
    risk_bound : float or None
        A bound, with confidence `1 - tau`, on how far the choice's risk on new target rows
        exceeds the best candidate's, in the units of the loss. None if there is no such bound.
    """

    chosen: str
    candidates: int
    source_rows: int
    source_kept: int
    target_kept: int
    meets: bool
    margin: float
    trust: float | None

    def findings(self) -> list[str]:
        return [
            f"Chosen, of {self.candidates:,}: {self.chosen}.",
            f"The {self.source_rows:,} source rows leave {self.source_kept:,} in the running, and "
            f"the {self.target_rows:,} target rows {self.target_kept:,}.",
            self._reason(),
        ]

    def _reason(self) -> str:
        if not (self.source_rows and self.target_rows):
            return f"The choice is the best on the {'source' if self.source_rows else 'target'}."
        if self.trust is not None:
            return (
                f"The two sets {'meet' if self.meets else 'are apart'}, and the choice is in the "
                f"target's. Its rows give the source's ranking a trust of {self.trust:g}, from 0 "
                "(none) to 1 (full)."
            )
        if self.meets:
            return "The two sets meet, and the choice is in both."
        taken = "own best" if self.method == "weak" else "near-best that the source likes most"
        return (
            f"The two sets are apart (both must grow {self.margin:.3g}-fold to meet), so the "
            f"choice is the target's {taken}."
        )


def certify_choice(source: FiniteSet, target: FiniteSet, **findings: Any) -> SelectionCertificate:
    """A certificate with these `findings`, and the counts of two sets of candidates."""
    return SelectionCertificate(
        candidates=len(target.members),
        source_rows=source.standings.rows,
        target_rows=target.standings.rows,
        source_kept=int(source.members.sum()),
        target_kept=int(target.members.sum()),
        **findings,
    )


def certify_finite(
    outcome: FiniteOutcome,
    chosen: str,
    method: str,
    calibration: str,
    tau: float,
    risk_bound: float | None,
    assumption: str,
) -> SelectionCertificate:
    """The certificate of a choice from a finite class, whose guarantee rests on `assumption`."""
    if not outcome.target.standings.rows:
        guarantee = NO_TARGET_ROWS
    elif risk_bound is None:
        guarantee = (
            "Guarantee: none at a finite sample size, as the losses have no known bound. The sets "
            f"reach their {1 - tau:.4g} level as rows grow, if losses have a finite variance, "
            f"{assumption}."
        )
    else:
        guarantee = (
            f"Guarantee: with {1 - tau:.4g} confidence, its mean loss on new target rows is at "
            f"most {risk_bound:.3g} above the best candidate's, if {assumption}."
        )
    return certify_choice(
        outcome.source,
        outcome.target,
        chosen=chosen,
        method=method,
        trust=outcome.trust,
        calibration=calibration,
        tau=tau,
        meets=outcome.choice.overlap.common is not None,
        margin=outcome.choice.overlap.scale,
        risk_bound=risk_bound,
        guarantee=guarantee,
    )
