"""A model fitted to a study."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from transfer_cvx.data.domains import Domains, named_sources
from transfer_cvx.data.published import Published
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.fit import COLUMN, Fit
from transfer_cvx.linear.groups import fit_groups
from transfer_cvx.linear.settings import Settings
from transfer_cvx.tables.study import Study


def fit_study(study: Study, parameters: dict[str, Any]) -> Fit:
    """The fit of the family's estimator, without the wait to import scikit-learn."""
    outside, own = study.outside, len(study.encoding.terms)
    predictors = tuple(COLUMN + name for name in outside.names)
    width = own + len(predictors)
    models: dict[Hashable, Published] = {n: m.padded(width) for n, m in study.models.items()}
    models |= {name: Published.of_column(at, width) for at, name in enumerate(predictors, own)}
    sources = {name: outside.beside(one.data, False) for name, one in study.sources.items()}
    domains = Domains.given(sources, outside.beside(study.target.data, True))
    settings = Settings(**parameters, family=study.family, predictors=len(predictors))
    result = pipeline.fit(replace(domains, models=models), replace(settings, log_y=study.log_y))
    return replace(
        result,
        feature_names=study.encoding.names,
        encoding=study.encoding,
        classes=study.classes,
        exposure=study.exposure,
        predictors=predictors,
        ranges=np.hstack([study.ranges, np.full((2, len(predictors)), np.nan)]),
    )


def fit_every_domain(study: Study, tau: float) -> Fit:
    """The fit of the family's estimator for every group."""
    groups = named_sources({name: domain.data for name, domain in study.domains.items()})
    result = fit_groups(groups, Settings(tau=tau, family=study.family, log_y=study.log_y))
    assert result.groups is not None
    return replace(
        result,
        feature_names=study.encoding.names,
        encoding=study.encoding,
        classes=study.classes,
        exposure=study.exposure,
        groups=replace(result.groups, domain_column=study.domain),
        ranges=study.ranges,
    )
