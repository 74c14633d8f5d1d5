"""From domains to a certified fit, in one direction:

    Domains -> Quadratic of each -> Posterior -> confidence sets -> Fit

A likelihood takes the same steps on its working rows, in `glm`.
The commands call this too, so it does not import scikit-learn.
"""

import math
from dataclasses import replace

import numpy as np

from transfer_cvx._threads import blas_threads_for, borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.family import family_named
from transfer_cvx.data.moments import require_rows, summarise
from transfer_cvx.data.sample import Sample
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import WIDENING
from transfer_cvx.linear import glm, narrow, wide
from transfer_cvx.linear.assembly import assemble, compare_sources, compared, pooled_report
from transfer_cvx.linear.certificate import Evidence, SourceReport
from transfer_cvx.linear.fit import Fit, Unweighed
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.log_scale import LogScale, calls_for_log
from transfer_cvx.linear.narrow.background import Compared
from transfer_cvx.linear.noise import judged
from transfer_cvx.linear.posterior import mix
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.region import into_region
from transfer_cvx.linear.route import Route, choose_route
from transfer_cvx.linear.sets import LinearClass, LinearSet
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources


def fit(domains: Domains, settings: Settings, sources: Sources | None = None) -> Fit:
    """Fit the target, by the route that suits these domains and the method in `settings`.

    `sources` are those of `domains`, if they have been reduced already.
    """
    domains.check_family(settings.family)
    if domains.models and (settings.method != "auto" or domains.target is None):
        raise ValueError(
            'A source model has no confidence set; use method="auto", with target rows.'
        )
    if family := family_named(settings.family):
        return glm.fit(domains, settings, family)
    result = _least_squares(domains, settings, sources)
    if settings.log_y:
        with blas_threads_for(domains.n_features):
            return replace(result, log_scale=LogScale.of(result, domains))
    if domains.target_rows and calls_for_log(result, domains.target_rows):
        return replace(result, suggests_log=True)
    return result


def _least_squares(domains: Domains, settings: Settings, sources: Sources | None) -> Fit:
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
        if domains.models:
            frame = narrow.with_models(frame, list(domains.models.values()), domains.target_rows)
        helped = sources or domains.models or route.wide_share
        by_default_rule = settings.method == "auto" and own and helped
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
    weigher = narrow.Weigher.of(frame, source, sites, list(domains.models.values()))
    posterior = narrow.estimate(target, weigher, domains.target_rows)
    found = _wide_estimate(domains, settings) if route.wide_share else None
    if found:
        parts = [posterior, found.posterior.moved(found.frame, frame)]
        posterior = mix(parts, np.array([1 - route.wide_share, route.wide_share]))

    hypotheses = LinearClass.of(settings, frame)
    target_set = hypotheses.confidence_set(target, domains.target_rows, source)
    reports, overlaps, lone = compare_sources(
        domains, sources, source, hypotheses, target_set, posterior.shares
    )
    point = into_region(posterior, target_set, target, lone, settings.tau)
    evidence, sets = _evidence(point, target, target_set, hypotheses), (target_set, lone)
    result = assemble(point, domains, settings, route, frame, evidence, reports, posterior, *sets)
    basis = compared(domains, target, source, posterior.shares)
    if found and route.wide_share >= 0.5:
        result = _with_free_slopes(result, found)
        if alone := found.background.alone:
            basis = replace(basis, alone=(alone, found.frame))
    return replace(result, basis=basis, overlaps=overlaps)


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
        point, ends = choice.hypothesis, (target_set.best, source_set.best)
        reports = [pooled_report(domains, source, centred, choice, target_set.form.root, *ends)]
    belief = Unweighed(target, source) if target.count else None
    evidence, sets = _evidence(point, target, target_set, hypotheses), (target_set, source_set)
    result = assemble(point, domains, settings, route, frame, evidence, reports, belief, *sets)
    return replace(result, basis=Compared(target, source))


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
    rows = domains.every[0].count
    result = assemble(
        point, domains, settings, route, frame, Evidence(rows, rows), reports, posterior
    )
    return _with_free_slopes(replace(result, basis=found.background), found)


def _with_free_slopes(result: Fit, found: wide.Estimate) -> Fit:
    mean, variance = found.free
    return replace(result, free_slopes=np.array([mean, np.sqrt(variance)]) * found.frame.slope_unit)


def _wide_estimate(domains: Domains, settings: Settings) -> wide.Estimate:
    target, *sources = (rows.read_finite() for rows in domains.every if isinstance(rows, Sample))
    with borrow_blas_threads(2):  # its matrices are small: see blas_threads_for
        return wide.estimate(target, sources, bool(settings.fit_intercept))


def _evidence(
    point: Array, target: Quadratic, members: LinearSet, allowed: LinearClass
) -> Evidence:
    """The bound is  (r + |point - centre|)^2:  the largest squared distance to a member."""
    radius = math.sqrt(members.bound) + math.sqrt(members.ellipsoid.squared_distance(point))
    return Evidence.of(target, int(target.count), (radius * allowed.frame.y_unit) ** 2, allowed)
