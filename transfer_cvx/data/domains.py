"""The sources and the target of one fit, each as rows or as moments."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from transfer_cvx.data.arguments import check_column_labels
from transfer_cvx.data.family import family_named
from transfer_cvx.data.labels import refuse_unmarked, rows_by_label, target_labels
from transfer_cvx.data.logarithm import logged
from transfer_cvx.data.moments import Moments, require_rows
from transfer_cvx.data.published import Published
from transfer_cvx.data.sample import Rows, Sample

Given = Moments | Rows
GivenSources = Given | Sequence[Given] | Mapping[Any, Given | Sample] | None


@dataclass(frozen=True)
class Domains:
    """At least one domain. All have rows of positive weight, and the same columns in one order."""

    sources: Mapping[Hashable, Sample | Moments]
    target: Sample | Moments | None
    models: Mapping[Hashable, Published] = field(default_factory=dict)

    @classmethod
    def split(cls, sample: Sample, sample_domain: Any, target: Hashable | None) -> "Domains":
        """The rows of one table, by label. With no labels, all are the target's."""
        if sample_domain is None:
            refuse_unmarked(target)
            return cls({}, _weighty(sample))
        every = rows_by_label(sample_domain, sample.count)
        parts = {label: sample.select(rows) for label, rows in every.items()}
        sources = {label: part for label, part in parts.items() if part.count}
        own = [sources.pop(label) for label in target_labels(sources, target)]
        if len(own) == 1:
            return cls(sources, own[0])
        return cls(sources, sample.select(np.sort(np.concatenate([part.index for part in own]))))

    @classmethod
    def given(cls, source: GivenSources, target: Given | Sample | None) -> "Domains":
        """Domains given apart. Their columns are matched by name, in the target's order."""
        sources = named_sources(source)
        own = None if target is None else _checked(target, "target")
        every = [*([own] if own else []), *sources.values()]
        if not every:
            raise ValueError("Both source and target are empty; give the Moments of at least one.")
        model = next((domain for domain in every if domain.feature_names), every[0])
        columns = model.feature_names, model.n_features
        aligned = {name: domain.with_columns(*columns) for name, domain in sources.items()}
        return cls(aligned, own and own.with_columns(*columns))

    def on_scale(self, log_y: bool) -> "Domains":
        """With log y in place of y, if `log_y`. Moments must have been made alike."""
        tables: dict[int, Any] = {}

        def moved(domain: Sample | Moments) -> Sample | Moments:
            if isinstance(domain, Moments):
                if domain.log_y != log_y:
                    raise ValueError(
                        f"A summary was made with log_y={domain.log_y}, but the fit has "
                        f"log_y={log_y}; make it again from y in its own units, with log_y={log_y}."
                    )
            elif log_y:
                if id(domain.y) not in tables:
                    tables[id(domain.y)] = logged(domain).y
                return replace(domain, y=tables[id(domain.y)])
            return domain

        sources = {name: moved(domain) for name, domain in self.sources.items()}
        return Domains(sources, self.target and moved(self.target), self.models)

    def check_family(self, name: str) -> None:
        """Refuse moments that were made for another family, and a y that this one cannot have."""
        family, tables = family_named(name), {}
        for domain in self.every:
            if isinstance(domain, Sample):
                tables[id(domain.y)] = domain.y
                domain.check_exposure(name)
            elif domain.family != name:
                raise ValueError(
                    f"A summary was made for the {domain.family} family, but the fit is {name}; "
                    "make it again for this one."
                )
        if family:
            for y in tables.values():
                family.check(y)

    @property
    def every(self) -> list[Sample | Moments]:
        """The target, if there is one, then the sources."""
        return [*([self.target] if self.target else []), *self.sources.values()]

    @property
    def target_rows(self) -> Sample | None:
        return self.target if isinstance(self.target, Sample) else None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return next((domain.feature_names for domain in self.every if domain.feature_names), None)

    @property
    def n_features(self) -> int:
        return self.every[0].n_features


def every_domain(sample: Sample, sample_domain: Any) -> dict[Hashable, Sample]:
    """The rows of positive weight, by label. With no labels, they are the one domain `None`."""
    rows = (
        {None: sample.index}
        if sample_domain is None
        else rows_by_label(sample_domain, sample.count)
    )
    parts = {label: part for label, index in rows.items() if (part := sample.select(index)).count}
    return require_rows(parts or None)


def named_sources(source: Any) -> dict[Hashable, Sample | Moments]:
    """The sources by name; those of a list are numbered from 1."""
    if isinstance(source, Mapping):
        named = dict(source)
    elif isinstance(source, list | tuple) and not isinstance(source, Rows):
        named = dict(enumerate(source, 1))
    else:
        named = {} if source is None else {1: source}
    return {name: _checked(given, f"source {name}") for name, given in named.items()}


def _checked(given: Any, name: str) -> Sample | Moments:
    if isinstance(given, Moments | Sample):
        return given
    if isinstance(given, Rows):
        check_column_labels(given.X)
        return _weighty(Sample.of(*given))
    raise ValueError(
        f"The {name} is a {type(given).__name__}; give Moments.from_arrays(X, y) or Rows(X, y)."
    )


def _weighty(sample: Sample) -> Sample:
    kept = sample.select()
    return require_rows(kept if kept.count else None)
