"""Sources in memory, under a likelihood, as their working rows or the moments of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.family import Family
from transfer_cvx.data.moments import Moments, working_moments
from transfer_cvx.data.passes import Pass, deviance, settled
from transfer_cvx.data.probe import Probe, Thinning
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.sites import FEW_ROWS
from transfer_cvx.data.working import DEPARTURE, Expansion, fitted


def linearised(
    samples: Sequence[Sample], family: Family, intercept: bool
) -> list[Sample | Moments]:
    """Each domain expanded about its own fit. Several are drawn towards a fit to them all.

    A long domain is fitted on its probe, and then by as few passes over all its rows as will do.
    """
    common = fitted([_thinned(sample, len(samples)) for sample in samples], family, intercept)
    domains: list[Sample | Moments] = []
    for sample in samples:
        own = common
        if len(samples) > 1:
            own = fitted([Probe.of(sample).rows], family, intercept, common, DEPARTURE)
        if len(samples) > 1 and sample.count <= FEW_ROWS:
            domains.append(own.working(sample.read()))
        elif Thinning.of(sample.count, sample.n_features, False).stride == 1:
            domains.append(working_moments(own, sample))
        else:
            found = settled({0: own}, partial(_one_pass, sample), intercept)
            domains.append(found[0][1])
    return domains


def _one_pass(sample: Sample, pending: Mapping[int, Expansion]) -> dict[int, Pass]:
    return {
        key: Pass(working_moments(own, sample), cache(partial(deviance, own, sample)))
        for key, own in pending.items()
    }


def _thinned(sample: Sample, domains: int) -> Sample:
    """Evenly spaced dense rows: as many, over all the domains, as a probe holds."""
    stride = Thinning.of(sample.count * domains, sample.n_features, False).stride
    rows = sample.read(slice(None, None, min(stride, max(sample.count // 16, 1))))
    return replace(rows, X=as_dense(rows.X))
