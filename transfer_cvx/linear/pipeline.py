"""From rows or moments to a `Result`. The commands call this too, so it avoids scikit-learn."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from transfer_cvx._threads import blas_threads_for
from transfer_cvx.data.domains import split_domains, split_rows
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Rows, Table
from transfer_cvx.data.scan import scan
from transfer_cvx.geometry.constraints import check_bounds
from transfer_cvx.linear.certificate import certify
from transfer_cvx.linear.fit import Result, Sets
from transfer_cvx.linear.posterior import Spread
from transfer_cvx.linear.route import Wide, share_of
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.transfer import Revision, transfer

Sample = Moments | Rows
Sources = Sample | Sequence[Sample] | Mapping[Any, Sample] | None


def fit_rows(
    table: Table, sample_domain: Any, target: Hashable | None, settings: Settings
) -> Result:
    """Fit the rows of every domain together."""
    # Rows of zero weight aside, the whole table is as far from wide as its domains are.
    rows = len(table) if table.weights is None else int(np.count_nonzero(table.weights))
    if share_of([rows - 1], 1, table.width, settings):
        return _fit_tables(*split_rows(table, sample_domain, target), settings)
    return _fit(*split_domains(table, sample_domain, target), settings)


def fit_moments(source: Sources, target: Sample | None, settings: Settings) -> Result:
    """Fit each domain's moments, or rows, given apart."""
    sources = {name: _check(sample, f"source {name}") for name, sample in _named(source).items()}
    own = None if target is None else _check(target, "target")
    if own is None and not sources:
        raise ValueError("Both source and target are empty; give the Moments of at least one.")
    tables = {name: sample for name, sample in sources.items() if isinstance(sample, Table)}
    if isinstance(own, Table) and len(tables) == len(sources):
        return _fit_tables(
            {k: table.aligned_with(own) for k, table in tables.items()}, own, settings
        )
    moments = {name: _summarise(sample) for name, sample in sources.items()}
    rows = own if isinstance(own, Table) else None
    return _fit(moments, None if own is None else _summarise(own), rows, settings)


def summarise_sources(source: Sources, settings: Settings) -> dict[Hashable, Sample]:
    """The sources by name, as moments unless the wide estimator may need their rows."""
    named = _named(source)
    samples = {name: _check(sample, f"source {name}") for name, sample in named.items()}
    tables = [sample for sample in samples.values() if isinstance(sample, Table)]
    if tables and share_of([len(table) for table in tables], 1, tables[0].width, settings):
        return named
    return {name: _summarise(sample) for name, sample in samples.items()}


def _named(source: Any) -> dict[Hashable, Sample]:
    """A list's sources are numbered from 1."""
    if isinstance(source, Mapping):
        return dict(source)
    several = isinstance(source, list | tuple) and not isinstance(source, Rows)
    return dict(enumerate(source if several else [] if source is None else [source], 1))


def _check(sample: Sample, name: str) -> Moments | Table:
    if isinstance(sample, Moments):
        return sample
    if isinstance(sample, Rows):
        return split_rows(Table.of(*sample), None, None)[1]
    raise ValueError(
        f"The {name} is a {type(sample).__name__}; give Moments.from_arrays(X, y) or Rows(X, y)."
    )


def _summarise(sample: Moments | Table) -> Moments:
    return sample if isinstance(sample, Moments) else scan(sample)[None]


def _fit_tables(sources: Mapping[Hashable, Table], target: Table, settings: Settings) -> Result:
    wide = Wide.of(list(sources.values()), target, settings)
    if wide and wide.alone:
        return wide.result(sources, target, settings)
    moments = {name: _summarise(rows) for name, rows in sources.items()}
    return _fit(moments, _summarise(target), target, settings, wide.blend if wide else None)


def _fit(
    sources: Mapping[Hashable, Moments],
    target: Moments | None,
    rows: Table | None,
    settings: Settings,
    revise: Revision | None = None,
) -> Result:
    domains = [*([target] if target else []), *sources.values()]
    model = next((moments for moments in domains if moments.feature_names), domains[0])
    aligned = [moments.aligned_with(model) for moments in sources.values()]
    # The target is never reordered, as its rows are not: it is the model, or it has no names.
    with blas_threads_for(model.n_features):
        outcome = transfer(aligned, target and target.aligned_with(model), rows, settings, revise)
        estimate = outcome.estimate
        spread = Spread.around(outcome.point, estimate, outcome.frame) if estimate else None
    counts = [(str(name), moments.count) for name, moments in sources.items()]
    source = outcome.sources[0] if len(outcome.sources) == 1 else None
    intercept, coef = outcome.frame.coefficients(outcome.point)
    if settings.bounds is not None:  # solvers stop within rounding of a bound, on either side
        inside = np.clip(coef, *check_bounds(settings.bounds, len(coef)))
        intercept, coef = intercept - outcome.frame.origin[:-1].dot(inside - coef), inside
    return Result(
        float(intercept),
        coef,
        model.feature_names,
        certify(outcome, counts, settings),
        Sets(outcome.frame, outcome.target, source),
        spread,
    )
