"""From moments to an answer: fit each domain, size its set, and apply a rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.methods.algorithms import Overlap, strong, weak
from transfer_cvx.methods.linear import LinearSet
from transfer_cvx.moments import Moments
from transfer_cvx.moments.rows import Table
from transfer_cvx.sets.calibration import WIDENING, PaperConstants, Size, calibrate
from transfer_cvx.sets.ellipsoid import Ellipsoid
from transfer_cvx.sets.frame import Frame, LeastSquares
from transfer_cvx.solvers import HypothesisClass, get_solver

METHODS = ("auto", "weak", "strong")


@dataclass(frozen=True)
class Settings:
    """The estimator's arguments. `constraints` takes the slopes, in the user's units."""

    method: str = "auto"
    tau: float = 0.05
    calibration: str | PaperConstants = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    constraints: Callable[[Any], list[Any]] | None = None


@dataclass(frozen=True)
class Domain:
    """A domain's least-squares fit, its `best` fit within the class, and the size of its set."""

    fit: LeastSquares
    best: Array
    size: Size

    def ellipsoid(self, frame: Frame, factor: float = 1.0) -> Ellipsoid:
        shape = Ellipsoid.from_root(self.best, self.fit.root, self.size.bound * factor)
        return frame.in_user_units(shape)


@dataclass(frozen=True)
class Outcome:
    """An answer in the frame's coordinates, with the evidence behind it."""

    point: Array
    frame: Frame
    target: Domain
    sources: list[Domain]
    overlaps: list[Overlap[Array]]
    shares: Array


def transfer(
    sources: Sequence[Moments], target: Moments | None, rows: Table | None, settings: Settings
) -> Outcome:
    """Apply the settings' method. `rows` are the target's, if they are at hand."""
    pooled = [_pool(sources)] if sources else []
    frame = Frame.around(target or pooled[0], pooled, settings.fit_intercept)
    solver = get_solver(settings.solver, settings.constraints is not None)
    within = _in_frame(settings.constraints, frame)

    def assess(moments: Moments | None, rows: Table | None = None) -> tuple[Domain, LinearSet]:
        fit = frame.fit(moments)
        size = calibrate(fit, frame, settings.calibration, settings.tau, rows)
        confidence = LinearSet.around(fit, size.bound, solver, within)
        return Domain(fit, confidence.best, size), confidence

    own, target_set = assess(target, rows)
    if not sources:
        return Outcome(own.best, frame, own, [], [], np.zeros(0))
    other, source_set = assess(pooled[0])
    if settings.method == "weak":
        choice = weak(target_set, source_set)
    else:
        if settings.calibration not in ("auto", "gaussian"):  # Proposition 8's set is the inner
            target_set = target_set.resized(WIDENING)
            own = Domain(own.fit, own.best, Size(target_set.bound, own.size.noise, own.size.dof))
        choice = strong(target_set, target_set.resized(1 / WIDENING), source_set)
    shares = np.array([_lean(choice.hypothesis, own, other)])
    return Outcome(choice.hypothesis, frame, own, [other], [choice.overlap], shares)


def _pool(sources: Sequence[Moments]) -> Moments:
    """One source out of several, in which every row counts alike."""
    if len(sources) == 1:
        return sources[0]
    first, *rest = (source.with_weight(source.effective_count) for source in sources)
    return sum(rest, first)


def _in_frame(
    constraints: Callable[[Any], list[Any]] | None, frame: Frame
) -> HypothesisClass | None:
    if constraints is None:
        return None
    return lambda point: constraints(np.diag(frame.slope_unit) @ point[int(frame.intercept) :])


def _lean(point: Array, target: Domain, source: Domain) -> float:
    """How far `point` has gone from the target's fit (0) to the source's (1), on target rows."""
    whole = target.fit.root.dot(source.best - target.best)
    length = float(whole.dot(whole))
    gone = float(whole.dot(target.fit.root.dot(point - target.best)))
    return min(max(gone / length, 0.0), 1.0) if length > 1e-20 else 1.0
