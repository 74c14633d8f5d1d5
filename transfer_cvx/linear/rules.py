"""The three ways from reduced domains to a certified least-squares fit."""

import math
from dataclasses import replace

import numpy as np

from transfer_cvx._threads import borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.sample import Sample
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import WIDENING
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.programs import LinearSet
from transfer_cvx.linear import narrow, wide
from transfer_cvx.linear.assembly import assemble, compare_sources, compared, pooled_report
from transfer_cvx.linear.certificate import Evidence, SourceReport
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow.background import Compared
from transfer_cvx.linear.posterior import mix
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.region import into_region
from transfer_cvx.linear.route import Route
from transfer_cvx.linear.sets import LinearClass
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources
from transfer_cvx.linear.unweighed import Unweighed


def default_rule(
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


def paper_rule(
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


def without_sets(domains: Domains, settings: Settings, route: Route) -> Fit:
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
    radius = math.sqrt(members.bound) + math.sqrt(Ellipsoid.around(members).squared_distance(point))
    return Evidence.of(target, int(target.count), (radius * allowed.frame.y_unit) ** 2, allowed)
