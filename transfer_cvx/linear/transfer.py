"""From moments to an answer: fit each domain, size its set, and apply a rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from transfer_cvx._typing import Array
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Table
from transfer_cvx.geometry.algorithms import Overlap, strong, weak
from transfer_cvx.geometry.constraints import hypothesis_class
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.solvers import get_solver
from transfer_cvx.linear import narrow as auto
from transfer_cvx.linear.calibration import WIDENING, Size, calibrate, f_bound
from transfer_cvx.linear.frame import Frame, LeastSquares
from transfer_cvx.linear.sets import LinearSet
from transfer_cvx.linear.settings import Settings

# Revises the default rule's estimate before it is moved into the certified region.
Revision = Callable[[auto.Estimate, Frame], auto.Estimate]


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
    sources: Sequence[Domain] = ()
    overlaps: Sequence[Overlap[Array]] = ()
    shares: Sequence[float] = ()
    estimate: auto.Estimate | None = None


def transfer(
    sources: Sequence[Moments],
    target: Moments | None,
    rows: Table | None,
    settings: Settings,
    revise: Revision | None = None,
) -> Outcome:
    """Apply the settings' method. `rows` are the target's, if they are at hand."""
    frame = Frame.around(target or pool(sources), sources, bool(settings.fit_intercept))
    within = hypothesis_class(settings.bounds, settings.constraints, frame)
    solver = get_solver(settings.solver, within is not None)

    everyone = tuple(range(len(sources)))

    @cache
    def pooled(members: tuple[int, ...]) -> LeastSquares:
        return frame.fit(pool([sources[k] for k in members]))

    def assess(fit: LeastSquares, *extras: Any) -> tuple[Domain, LinearSet]:
        size = calibrate(fit, frame, settings.calibration, settings.tau, *extras)
        confidence = LinearSet.around(fit, size.bound, solver, within)
        if confidence.bound > size.bound:
            size = replace(size, bound=confidence.bound, core=confidence.bound)
        return Domain(fit, confidence.best, size), confidence

    own, target_set = assess(frame.fit(target), rows, pooled(everyone) if sources else None)
    if not sources and revise is None:
        return Outcome(own.best, frame, own)
    if target is not None and settings.method == "auto":
        assessed = [assess(pooled((k,))) for k in everyone]
        average = partial(auto.estimate, frame, len(sources), pooled)
        estimate = average(own.fit)
        if rows is not None:
            estimate = auto.resist_outliers(estimate, frame, own.fit, rows, average)
        estimate = estimate if revise is None else revise(estimate, frame)
        return _auto(estimate, frame, own, target_set, assessed, settings.tau)
    other, source_set = assess(pooled(everyone))
    if settings.method == "strong":
        if settings.calibration_name == "paper":  # Proposition 8's set is then the inner one
            target_set = target_set.resized(WIDENING)
            own = replace(own, size=replace(own.size, bound=target_set.bound))
        choice = strong(target_set, target_set.resized(1 / WIDENING), source_set)
    else:
        choice = weak(target_set, source_set)
    lean = _lean(choice.hypothesis, own, other)
    return Outcome(choice.hypothesis, frame, own, [other], [choice.overlap], [lean])


def pool(sources: Sequence[Moments]) -> Moments:
    """One source out of several, in which every row counts alike."""
    if len(sources) == 1:
        return sources[0]
    first, *rest = (source.with_weight(source.effective_count) for source in sources)
    return sum(rest, first)


def _auto(
    estimate: auto.Estimate,
    frame: Frame,
    own: Domain,
    target_set: LinearSet,
    sources: Sequence[tuple[Domain, LinearSet]],
    tau: float,
) -> Outcome:
    overlaps = [target_set.touch(source_set) for _, source_set in sources]
    core = replace(target_set, bound=own.size.core)
    point = auto.move_into_target(estimate.mean, estimate.covariance, core)
    if len(sources) == 1 and own.size.dof:
        radius = math.sqrt(f_bound(2, own.size.dof, tau) * own.size.noise / own.fit.effective_count)
        point = auto.keep_near_source(
            point, target_set, sources[0][1], overlaps[0], radius, frame.intercept
        )
    domains = [domain for domain, _ in sources]
    return Outcome(point, frame, own, domains, overlaps, estimate.shares.tolist(), estimate)


def _lean(point: Array, target: Domain, source: Domain) -> float:
    """How far `point` has gone from the target's fit (0) to the source's (1), on target rows."""
    whole = target.fit.root.dot(source.best - target.best)
    length = float(whole.dot(whole))
    gone = float(whole.dot(target.fit.root.dot(point - target.best)))
    return min(max(gone / length, 0.0), 1.0) if length > 1e-20 else 1.0
