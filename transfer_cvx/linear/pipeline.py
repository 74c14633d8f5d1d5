"""From domains to a certified fit, in one direction:

    Domains -> Quadratic of each -> Posterior -> confidence sets -> Fit

The commands call this too, so it does not import scikit-learn.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx._threads import blas_threads_for, borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.moments import require_rows, summarise
from transfer_cvx.data.sample import Sample
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import WIDENING
from transfer_cvx.geometry.constraints import check_bounds
from transfer_cvx.linear import narrow, wide
from transfer_cvx.linear.certificate import SourceReport, certify
from transfer_cvx.linear.fit import Fit, Unweighed
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.noise import judged
from transfer_cvx.linear.posterior import Posterior, mix
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.region import into_region
from transfer_cvx.linear.route import Route, choose_route
from transfer_cvx.linear.sets import LinearClass, LinearSet
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources

# Confidence sets are formed for at most this many sources, and multiplications, by their share.
MOST_SETS, SET_WORK = 64, 2e9


def fit(domains: Domains, settings: Settings, sources: Sources | None = None) -> Fit:
    """Fit the target, by the route that suits these domains and the method in `settings`.

    `sources` are those of `domains`, if they have been reduced already.
    """
    route, intercept = choose_route(domains, settings), bool(settings.fit_intercept)
    if not route.forms_sets:
        return _without_sets(domains, settings, route)
    own = summarise([domains.target])[0] if domains.target else None
    if sources is None and domains.sources:
        sources = Sources.of(domains, settings)
    with blas_threads_for(domains.n_features):
        frame = (
            sources.frame(own, intercept)
            if sources
            else Frame.around(require_rows(own), None, intercept)
        )
        by_default_rule = settings.method == "auto" and own and (sources or route.wide_share)
        source, centred = None, False
        if sources:
            source, centred = (
                (sources.quadratic(frame), False) if by_default_rule else sources.pooled(frame)
            )
            source = judged(source, frame)
        lender = source if settings.calibration == "auto" else None
        target = judged(Quadratic.of(own, frame), frame, domains.target_rows, lender)
        if by_default_rule:
            return _default_rule(domains, settings, route, frame, target, source, sources)
        return _paper_rule(domains, settings, route, frame, target, source, centred)


def _default_rule(
    domains: Domains,
    settings: Settings,
    route: Route,
    frame: Frame,
    target: Quadratic,
    source: Quadratic | None,
    sources: Sources | None,
) -> Fit:
    """A posterior mean, moved into the region that the confidence sets certify."""
    sites = sources.sites if sources else None
    posterior = narrow.estimate(target, source, frame, domains.target_rows, sites)
    found = _wide_estimate(domains, settings) if route.wide_share else None
    if found:
        parts = [posterior, found.posterior.moved(found.frame, frame)]
        posterior = mix(parts, np.array([1 - route.wide_share, route.wide_share]))

    hypotheses = LinearClass.of(settings, frame)
    target_set = hypotheses.confidence_set(target, domains.target_rows, source)
    source_set, overlaps, worth = None, {}, []
    if sources and sites:
        worth = sites.counts.tolist()
        most = min(MOST_SETS, max(int(SET_WORK / domains.n_features**3), 2))
        for k in np.argsort(-posterior.shares, kind="stable")[:most].tolist():
            member = judged(Quadratic.of(sources.moments(k), frame), frame)
            overlaps[k] = target_set.touch(hypotheses.confidence_set(member))
    elif source:
        source_set, worth = hypotheses.confidence_set(source), [source.effective_count]
        overlaps[0] = target_set.touch(source_set)
    lone = (source_set, overlaps[0]) if source_set else None
    point = into_region(posterior, target_set, target, lone, settings.tau)

    reports = [
        SourceReport.of(
            str(name), rows.count, worth[k], float(posterior.shares[k]), overlaps.get(k)
        )
        for k, (name, rows) in enumerate(domains.sources.items())
    ]
    result = _certified(
        point, domains, settings, route, frame, target, reports, posterior, target_set, source_set
    )
    return _with_free_slopes(result, found) if found and route.wide_share >= 0.5 else result


def _paper_rule(
    domains: Domains,
    settings: Settings,
    route: Route,
    frame: Frame,
    target: Quadratic,
    source: Quadratic | None,
    centred: bool,
) -> Fit:
    """Algorithm 1 or 2 on at most one source. With a single domain, that is its own best fit."""
    hypotheses = LinearClass.of(settings, frame)
    target_set = hypotheses.confidence_set(target, domains.target_rows, source)
    point, source_set, reports = target_set.best, None, []
    if source is not None:
        source_set = hypotheses.confidence_set(source)
        if settings.method == "strong" and settings.calibration_name == "paper":
            target_set = target_set.resized(WIDENING)  # Proposition 8's set is the inner one
        inner = target_set.resized(1 / WIDENING)
        choice = algorithms.choose(settings.method, target_set, inner, source_set)
        point, name = choice.hypothesis, " + ".join(map(str, domains.sources))
        if centred:
            name += ", each centred since slopes within and between them disagree"
        lean = _lean(point, target_set, source_set)
        reports = [
            SourceReport.of(name, source.count, source.effective_count, lean, choice.overlap)
        ]
    belief = Unweighed(target, source) if target.count else None
    return _certified(
        point, domains, settings, route, frame, target, reports, belief, target_set, source_set
    )


def _without_sets(domains: Domains, settings: Settings, route: Route) -> Fit:
    """The wide rule's posterior mean, where an ellipsoid would rule nothing out."""
    found = _wide_estimate(domains, settings)
    frame, posterior = found.frame, found.posterior
    findings = zip(domains.sources.items(), posterior.shares.tolist(), strict=True)
    reports = [
        SourceReport.of(str(name), source.count, source.count, share)
        for (name, source), share in findings
    ]
    point = wide.nearest_allowed(found, settings) if settings.constrained else posterior.mean
    result = _certified(point, domains, settings, route, frame, None, reports, posterior)
    return _with_free_slopes(result, found)


def _with_free_slopes(result: Fit, found: wide.Estimate) -> Fit:
    mean, variance = found.free
    return replace(result, free_slopes=np.array([mean, np.sqrt(variance)]) * found.frame.slope_unit)


def _wide_estimate(domains: Domains, settings: Settings) -> wide.Estimate:
    target, *sources = (rows.read_finite() for rows in domains.every if isinstance(rows, Sample))
    with borrow_blas_threads(2):  # its matrices are small: see blas_threads_for
        return wide.estimate(target, sources, bool(settings.fit_intercept))


def _certified(
    point: Array,
    domains: Domains,
    settings: Settings,
    route: Route,
    frame: Frame,
    target: Quadratic | None,
    reports: Sequence[SourceReport],
    belief: Posterior | Unweighed | None,
    target_set: LinearSet | None = None,
    source_set: LinearSet | None = None,
) -> Fit:
    intercept, coef = frame.coefficients(point)
    if settings.bounds is not None:  # solvers stop within rounding of a bound, on either side
        inside = np.clip(coef, *check_bounds(settings.bounds, len(coef)))
        intercept, coef = float(intercept - frame.origin[:-1].dot(inside - coef)), inside
    rows = domains.target.count if domains.target else 0
    certificate = certify(point, frame, target, target_set, rows, reports, route, settings)
    ours, theirs = (members.ellipsoid if members else None for members in (target_set, source_set))
    return Fit(intercept, coef, domains.feature_names, certificate, frame, belief, ours, theirs)


def _lean(point: Array, target: LinearSet, source: LinearSet) -> float:
    """How far `point` has gone from the target's fit (0) to the source's (1), on target rows."""
    whole = target.form.root.dot(source.best - target.best)
    length = float(whole.dot(whole))
    gone = float(whole.dot(target.form.root.dot(point - target.best)))
    return min(max(gone / length, 0.0), 1.0) if length > 1e-20 else 1.0
