"""From domains to a certified fit under a likelihood, by way of their working rows."""

import math
from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._threads import blas_threads_for
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.errors import ErrorProfile
from transfer_cvx.data.family import Family
from transfer_cvx.data.linearised import linearised
from transfer_cvx.data.loss import RowLoss
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.probe import Probe
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.working import Expansion, dispersion, fitted
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.geometry.programs import least_member
from transfer_cvx.linear.account import FewEvents
from transfer_cvx.linear.assembly import assemble, compare_sources, compared
from transfer_cvx.linear.certificate import Evidence
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.glm.paper import paper_rule
from transfer_cvx.linear.glm.rule import TargetLikelihood, estimate
from transfer_cvx.linear.glm.sets import LikelihoodSet, row_loss, wilks_bound
from transfer_cvx.linear.narrow import Weigher, with_models
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic
from transfer_cvx.linear.route import Route
from transfer_cvx.linear.sets import LinearClass
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.sources import Sources

# The default rule needs the least loss only to within this many nats.
ROUGHLY = 1e-4
# The first expansion is about slopes within this variance of the linear predictor of the sources'.
NEARLY = 0.02
# It is about no slopes if every model's deviance is larger by this much.
PLAINLY = 20.0
# A source shows its own noise when it has this many rows for each coefficient.
ROWS_PER_SLOPE = 4
# A variance of a standardised coefficient beyond this shows separation.
SEPARATED = 1e6
# With fewer events than this, the curvature of the loss is a poor guide to the level.
FEW_EVENTS = 5
# Student's law with this many degrees of freedom is the normal one.
NORMAL_DOF = 1e12


def fit(domains: Domains, settings: Settings, family: Family) -> Fit:
    """The target must be rows. A source may be the moments of its working rows."""
    rows, intercept = domains.target_rows, bool(settings.fit_intercept)
    if rows is None:
        raise ValueError(f"The {family.name} family needs the target's rows; give them as Rows.")
    with blas_threads_for(domains.n_features, sum(domain.count for domain in domains.every)):
        working, sources, usual = _sources(domains, settings, family)
        seen = (
            rows
            if sources or domains.models or not intercept
            else _with_half_an_event(rows, family)
        )
        start = _start(domains, sources, seen, family, intercept)
        own = summarise([replace(start, cautious=True).working(seen)])[0]
        frame = sources.frame(own, intercept) if sources else Frame.around(own, None, intercept)
        frame = replace(frame, shrink=np.append(frame.shrink[:-1], 1.0))
        if models := list(domains.models.values()):
            frame = with_models(frame, models, rows)
        source = sources.quadratic(frame) if sources else None
        target = TargetLikelihood(
            seen, family, frame, usual, source.errors if source else ErrorProfile()
        )
        weigher = replace(_weigher(sources, frame, usual), models=models)
        posterior, found = estimate(target, weigher, frame.point(start.intercept, start.coef))

        allowed, loss = LinearClass.of(settings, frame), row_loss(rows, family, frame)
        inflation = found.dispersion * found.weight_effect * found.fit.worst_effect
        bound = wilks_bound(found.fit.rank, rows.count, inflation, settings.tau)
        if settings.method == "auto":
            members = LikelihoodSet.of(loss, bound, allowed, posterior.mean, ROUGHLY)
            point = members.towards(_most_probable(posterior, allowed))
            roughly = allowed.confidence_set(found.fit)
            reports, overlaps, _ = compare_sources(
                working, sources, source, allowed, roughly, posterior.shares
            )
        else:
            members = LikelihoodSet.of(loss, bound, allowed, posterior.mean)
            point, reports, overlaps = members.best, [], None
            if sources:
                point, reports = paper_rule(domains, sources, family, members, found, usual)
            else:
                posterior = _classical(target, point, posterior)
    evidence = Evidence.of(found.fit, rows.count, _risk_bound(point, loss, members), allowed)
    if found.weight_effect > 1.001:
        worth, cause = evidence.worth / found.weight_effect, evidence.cause or "weights"
        evidence = replace(evidence, worth=worth, cause=cause)
    result = assemble(point, domains, settings, Route(), frame, evidence, reports, posterior)
    # A row errs by its noise, phi v, and by v times the error of the linear predictor.
    variance = family.variance(family.mean(loss.linear_predictor(point)))
    noise, gain = np.average([found.dispersion * variance, variance**2], 1, loss.weight).tolist()
    basis = compared(domains, found.fit, source, posterior.shares)
    worth = rows.count / inflation / max(usual / found.dispersion, 1.0)
    events = _few_events(loss, posterior.mean, family, worth)
    basis = replace(basis, units=(noise, gain), events=events)
    return replace(result, overlaps=overlaps, basis=basis)


def _few_events(loss: RowLoss, point: Array, family: Family, worth: float) -> FewEvents | None:
    """None if each outcome is common in these rows, which are `worth` so many independent ones."""
    means = [loss.y, family.mean(loss.linear_predictor(point))]
    counts, most, sign = worth * np.average(means, 1, loss.weight), worth * family.most, 1.0
    if counts[0] > most / 2:
        counts, sign = most - counts, -1.0
    observed, expected = counts.tolist()
    few = observed < FEW_EVENTS and 0 < expected < most
    return FewEvents(max(observed, 0.0), expected, most, sign) if few else None


def _sources(
    domains: Domains, settings: Settings, family: Family
) -> tuple[Domains, Sources | None, float]:
    """The sources as working rows or their moments, then reduced, and their dispersion."""
    if not domains.sources:
        return domains, None, 1.0
    samples = {name: rows for name, rows in domains.sources.items() if isinstance(rows, Sample)}
    made = (
        linearised(list(samples.values()), family, bool(settings.fit_intercept)) if samples else []
    )
    working = replace(domains, sources={**domains.sources, **dict(zip(samples, made, strict=True))})
    usual = 1.0
    if family.dispersed:
        each = [dispersion(*summarise([part])) for part in working.sources.values()]
        squares, dof = np.sum(each, axis=0)
        usual = (squares + 1) / (dof + 1)
    return working, Sources.of(working, settings), usual


def _weigher(sources: Sources | None, frame: Frame, dispersion: float) -> Weigher:
    """A lone source with too few rows to show its noise gets blank rows that have it.

    Its ridge fit would otherwise take the noise for signal. A working row's is the dispersion.
    """
    if sources is None:
        return Weigher.of(frame, None)
    own = sources.within
    if sources.sites or (blank := ROWS_PER_SLOPE * frame.rank - own.count) <= 0:
        return Weigher.of(frame, sources.quadratic(frame), sources.sites)
    scatter, count = own.scatter.copy(), own.count + blank
    scatter[-1, -1] += blank * max(dispersion, 1.0)
    weight = own.weight * count / own.count
    own = replace(
        own, count=count, weight=weight, weight_squared=weight**2 / count, scatter=scatter
    )
    return Weigher.of(frame, Quadratic.of(own, frame))


def _with_half_an_event(sample: Sample, family: Family) -> Sample:
    """Rows with no events, or nothing else, have no finite level. They share half of the other."""
    rows = sample.read_finite()
    if rows.y.any() and (rows.y < family.most).any():
        return sample
    weight, offset = rows.relative_weight, rows.offsets
    return replace(rows, y=family.mean(family.level(rows.y, weight, offset) + offset))


def _start(
    domains: Domains, sources: Sources | None, rows: Sample, family: Family, intercept: bool
) -> Expansion:
    """The sources' slopes at the target's level; or the best model's; or else its ridge fit."""
    probe = Probe.of(rows).rows
    if sources is None and domains.models:  # one in other units would start where nothing varies
        slopes = [np.zeros(domains.n_features), *(model.coef for model in domains.models.values())]
        near = (Expansion(family, 0.0, coef) for coef in slopes)
        starts = [fitted([probe], family, intercept, each, NEARLY) for each in near]
        deviances = np.array([_deviance(start, probe, family) for start in starts])
        deviances[0] += PLAINLY
        return starts[deviances.argmin()]
    if sources is None:
        return fitted([probe], family, intercept)
    return fitted(
        [probe], family, intercept, Expansion.of(sources.within, family, intercept), NEARLY
    )


def _deviance(start: Expansion, rows: Sample, family: Family) -> float:
    eta = rows.X @ start.coef + start.intercept + rows.offsets
    return rows.count * float(
        np.average(family.deviance(rows.y, family.mean(eta)), weights=rows.weight)
    )


def _most_probable(posterior: Posterior, allowed: LinearClass) -> Array:
    if allowed.hypotheses is None:
        return posterior.mean
    form = Ellipsoid.from_root(posterior.mean, factor(posterior.dense).inverse.T, math.inf)
    return least_member(form, allowed.solver, allowed.hypotheses)


def _classical(target: TargetLikelihood, point: Array, posterior: Posterior) -> Posterior:
    """Wald's law for a lone domain, unless its rows are separated or too few to fix every slope."""
    found = target.expanded(point, 1.0, cautious=False)
    variances = found.fit.covariance.diagonal()
    if found.fit.rank < target.frame.rank or variances.max() > SEPARATED:
        return posterior
    return replace(
        posterior,
        mean=point,
        covariance=found.fit.covariance,
        noise=found.dispersion,
        dof=NORMAL_DOF,
    )


def _risk_bound(point: Array, loss: RowLoss, members: LikelihoodSet) -> float:
    """The largest mean squared distance, in the family's metric g, to a member of the set.

    A member's excess loss is at least its means' KL divergence from those of the best, so

        distance <= |g(answer) - g(best)| + sqrt(metric factor * bound / n)
    """
    family = loss.family
    ours, best = (
        family.metric(family.mean(loss.linear_predictor(w))) for w in (point, members.best)
    )
    distance = math.sqrt(np.average((ours - best) ** 2, weights=loss.weight))
    return (distance + math.sqrt(family.metric_factor * members.bound / len(ours))) ** 2
