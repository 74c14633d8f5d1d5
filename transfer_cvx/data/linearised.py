"""Sources in memory, under a likelihood, as their working rows or the moments of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.moments import Moments, summarise, working_moments
from transfer_cvx.data.outcome import Likelihood
from transfer_cvx.data.passes import Pass, settled
from transfer_cvx.data.probe import Thinning
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.sites import FEW_ROWS
from transfer_cvx.data.working import Expansion, fitted

# A domain of less information than this is expanded about the fit to all. About its own, its
# weights would follow its few outcomes, and so inflate the slopes.
LEAST_INFORMATION = 4.0


def linearised(
    samples: Sequence[Sample], family: Likelihood, intercept: bool
) -> list[Sample | Moments]:
    """Each domain expanded about its own fit. Several are drawn towards a fit to them all.

    A long domain is fitted on its probe, and then by as few passes over all its rows as will do.
    """
    total = sum(sample.count for sample in samples)
    parts = [_thinned(sample, total) for sample in samples]
    rate = np.concatenate([part.y for part in parts]).mean(keepdims=True)
    variance = family.variance(rate)[0]
    own_fit = [
        len(samples) > 1 and sample.count * part.loss_weight.mean() * variance >= LEAST_INFORMATION
        for sample, part in zip(samples, parts, strict=True)
    ]
    small = [part for part, alone in zip(parts, own_fit, strict=True) if not alone]
    large = [part for part, alone in zip(parts, own_fit, strict=True) if alone]
    common = fitted([*large, *([_stacked(small)] if small else [])], family, intercept)
    domains: list[Sample | Moments] = []
    for sample, part, alone in zip(samples, parts, own_fit, strict=True):
        own, probe = common, part if part.count == sample.count else _thinned(sample, sample.count)
        if alone:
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


def _stacked(parts: Sequence[Sample]) -> Sample:
    """Dense rows as one domain, in which each row's loss counts as it did in its part."""
    if len(parts) == 1:
        return parts[0]
    X, y = np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts])
    trials = np.concatenate([part.loss_weight for part in parts])
    offset = np.concatenate([part.offsets for part in parts])
    return Sample(X, y, None, parts[0].feature_names, range(len(y)), offset=offset, trials=trials)
