"""From domains to a certified fit, in one direction:

    Domains -> Quadratic of each -> Posterior -> confidence sets -> Fit

The commands call this too, so it does not import scikit-learn.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from transfer_cvx._threads import blas_threads_for, borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains, GivenSources, named_sources
from transfer_cvx.data.moments import Moments, pool, summarise
from transfer_cvx.data.probe import Probe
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
from transfer_cvx.linear.route import Route, choose_route, may_be_wide
from transfer_cvx.linear.sets import LinearClass, LinearSet
from transfer_cvx.linear.settings import Settings


def fit(domains: Domains, settings: Settings) -> Fit:
    """Fit the target, by the route that suits these domains and the method in `settings`."""
    route = choose_route(domains, settings)
    if not route.forms_sets:
        return _without_sets(domains, settings, route)
    moments = summarise(domains.every)
    own = moments.pop(0) if domains.target else None
    with blas_threads_for(domains.n_features):
        moments = list(map(_judged_source, moments, domains.sources.values()))
        frame = Frame.around(own or pool(moments), moments, bool(settings.fit_intercept))
        by_default_rule = settings.method == "auto" and own and (moments or route.wide_share)
        if not by_default_rule and moments:  # the paper's algorithms take one source
            moments = [pool(moments)]
        sources = [judged(Quadratic.of(source, frame), frame) for source in moments]
        pooled = Quadratic.pooled(sources) if sources else None
        lender = pooled if settings.calibration == "auto" else None
        target = judged(Quadratic.of(own, frame), frame, domains.target_rows, lender)
        if by_default_rule:
            return _default_rule(domains, settings, route, frame, target, sources, pooled)
        return _paper_rule(domains, settings, route, frame, target, pooled)


def _judged_source(moments: Moments, source: Sample | Moments) -> Moments:
    return moments.judged_by(Probe.of(source)) if isinstance(source, Sample) else moments


def reduce_sources(source: GivenSources) -> dict[Hashable, Any]:
    """The sources by name, for many fits: as moments, unless the wide rule may need their rows."""
    sources = named_sources(source)
    domains = list(sources.values())
    if domains and may_be_wide(sum(domain.count for domain in domains), domains[0].n_features):
        return sources
    return {
        name: _judged_source(summarise([domain])[0], domain) for name, domain in sources.items()
    }


def _default_rule(
    domains: Domains,
    settings: Settings,
    route: Route,
    frame: Frame,
    target: Quadratic,
    sources: Sequence[Quadratic],
    pooled: Quadratic | None,
) -> Fit:
    """A posterior mean, moved into the region that the confidence sets certify."""
    posterior = narrow.estimate(target, sources, frame, domains.target_rows)
    if route.wide_share:
        wide_frame, wide_posterior = _wide_estimate(domains, settings)
        parts = [posterior, wide_posterior.moved(wide_frame, frame)]
        posterior = mix(parts, np.array([1 - route.wide_share, route.wide_share]))

    hypotheses = LinearClass.of(settings, frame)
    target_set = hypotheses.confidence_set(target, domains.target_rows, pooled)
    source_sets = [hypotheses.confidence_set(source) for source in sources]
    overlaps = [target_set.touch(source_set) for source_set in source_sets]
    lone = (source_sets[0], overlaps[0]) if len(sources) == 1 else None
    point = into_region(posterior, target_set, target, lone, settings.tau)

    names, shares = map(str, domains.sources), posterior.shares.tolist()
    reports = list(map(SourceReport.of, names, sources, shares, overlaps))
    return _certified(
        point,
        domains,
        settings,
        route,
        frame,
        target,
        reports,
        posterior,
        target_set,
        lone[0] if lone else None,
    )


def _paper_rule(
    domains: Domains,
    settings: Settings,
    route: Route,
    frame: Frame,
    target: Quadratic,
    source: Quadratic | None,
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
        lean = _lean(point, target_set, source_set)
        reports = [SourceReport.of(name, source, lean, choice.overlap)]
    belief = Unweighed(target, source) if target.count else None
    return _certified(
        point, domains, settings, route, frame, target, reports, belief, target_set, source_set
    )


def _without_sets(domains: Domains, settings: Settings, route: Route) -> Fit:
    """The wide rule's posterior mean, where an ellipsoid would rule nothing out."""
    frame, posterior = _wide_estimate(domains, settings)
    findings = zip(domains.sources.items(), posterior.shares.tolist(), strict=True)
    reports = [SourceReport.of(str(name), source, share) for (name, source), share in findings]
    return _certified(posterior.mean, domains, settings, route, frame, None, reports, posterior)


def _wide_estimate(domains: Domains, settings: Settings) -> tuple[Frame, Posterior]:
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
