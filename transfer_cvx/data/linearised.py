"""Sources in memory, under a likelihood, as their working rows or the moments of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.family import Family
from transfer_cvx.data.moments import Moments, summarise, working_moments
from transfer_cvx.data.passes import Pass, settled
from transfer_cvx.data.probe import Thinning
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.sites import FEW_ROWS
from transfer_cvx.data.working import Expansion, fitted


def linearised(
    samples: Sequence[Sample], family: Family, intercept: bool
) -> list[Sample | Moments]:
    """Each domain expanded about its own fit. Several are drawn towards a fit to them all.

    A long domain is fitted on its probe, and then by as few passes over all its rows as will do.
    """
    total = sum(sample.count for sample in samples)
    common = fitted([_thinned(sample, total) for sample in samples], family, intercept)
    domains: list[Sample | Moments] = []
    for sample in samples:
        own, probe = common, _thinned(sample, sample.count)
        if len(samples) > 1:
            own = fitted([probe], family, intercept, common, same_level=True)
        if len(samples) > 1 and sample.count <= FEW_ROWS:
            domains.append(own.working(sample.read()))
        elif probe.count == sample.count:
            domains.append(working_moments(own, sample))
        else:
            own = own.approached(sample, probe, summarise([own.working(probe)])[0], intercept)
            found = settled({0: own}, partial(_one_pass, sample), intercept)
            domains.append(found[0][1])
    return domains


def _one_pass(sample: Sample, pending: Mapping[int, Expansion]) -> dict[int, Pass]:
    return {
        key: Pass(working_moments(own, sample), cache(partial(own.deviance, sample)))
        for key, own in pending.items()
    }


def _thinned(sample: Sample, total: int) -> Sample:
    """Evenly spaced dense rows: all, if a probe holds the `total`, and else half what it does."""
    stride = 2 * Thinning.of(total, sample.n_features, False).stride - 1
    rows = sample.read(slice(None, None, min(stride, max(sample.count // 16, 1))))
    return replace(rows, X=as_dense(rows.X))
