"""From rows or moments to a `Result`. The commands call this too, so it avoids scikit-learn."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from transfer_cvx.estimators.certificate import certify
from transfer_cvx.estimators.inputs import split_domains
from transfer_cvx.estimators.result import Result, Sets
from transfer_cvx.methods.settings import Settings
from transfer_cvx.methods.spread import Spread
from transfer_cvx.methods.transfer import Revision, transfer
from transfer_cvx.moments import Moments, Rows
from transfer_cvx.moments.rows import Table
from transfer_cvx.sets.constraints import check_bounds

Sample = Moments | Rows
Sources = Sample | Sequence[Sample] | Mapping[Any, Sample] | None


def fit_rows(
    table: Table, sample_domain: Any, target: Hashable | None, settings: Settings
) -> Result:
    """Fit the rows of every domain together."""
    return _fit(*split_domains(table, sample_domain, target), settings)


def fit_moments(source: Sources, target: Sample | None, settings: Settings) -> Result:
    """Fit each domain's moments, or rows, given apart."""
    sources = summarise_sources(source)
    own, rows = (None, None) if target is None else _summarise(target, "target")
    domains = [*([own] if own else []), *sources.values()]
    if not domains:
        raise ValueError("Both source and target are empty; give the Moments of at least one.")
    model = next((moments for moments in domains if moments.feature_names), domains[0])
    if own:  # checks its width; only moments with names are ever reordered
        own = own.aligned_with(model)
    return _fit({k: m.aligned_with(model) for k, m in sources.items()}, own, rows, settings)


def summarise_sources(source: Sources) -> dict[Hashable, Moments]:
    """Each source's moments by name; a list's sources are numbered from 1."""
    if not isinstance(source, Mapping):
        several = isinstance(source, list | tuple) and not isinstance(source, Rows)
        source = dict(enumerate(source if several else [] if source is None else [source], 1))  # type: ignore[arg-type, list-item]
    return {name: _summarise(sample, f"source {name}")[0] for name, sample in source.items()}


def _summarise(sample: Sample, name: str) -> tuple[Moments, Table | None]:
    if isinstance(sample, Moments):
        return sample, None
    if not isinstance(sample, Rows):
        raise ValueError(
            f"The {name} is a {type(sample).__name__}; give Moments.from_arrays(X, y) or "
            "Rows(X, y)."
        )
    _, moments, rows = split_domains(Table.of(*sample), None, None)
    return moments, rows


def _fit(
    sources: Mapping[Hashable, Moments],
    target: Moments | None,
    rows: Table | None,
    settings: Settings,
    revise: Revision | None = None,
) -> Result:
    outcome = transfer(list(sources.values()), target, rows, settings, revise)
    domains = [*sources.values(), *([target] if target else [])]
    names = next((moments.feature_names for moments in domains if moments.feature_names), None)
    counts = [(str(name), moments.count) for name, moments in sources.items()]
    source = outcome.sources[0] if len(outcome.sources) == 1 else None
    intercept, coef = outcome.frame.coefficients(outcome.point)
    if settings.bounds is not None:  # solvers stop within rounding of a bound, on either side
        inside = np.clip(coef, *check_bounds(settings.bounds, len(coef)))
        intercept, coef = intercept - outcome.frame.origin[:-1].dot(inside - coef), inside
    return Result(
        float(intercept),
        coef,
        names,
        certify(outcome, counts, settings),
        Sets(outcome.frame, outcome.target, source),
        outcome.estimate and Spread.around(outcome.point, outcome.estimate, outcome.frame),
    )
