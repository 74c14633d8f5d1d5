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
    target, outcome = study.target.data, outside.family
    if predictors:
        outcome = outcome.seeing(Domains.given(None, target).target)
    sources = {n: outside.beside(one.data, False, outcome) for n, one in study.sources.items()}
    domains = Domains.given(sources, outside.beside(target, True, outcome))
    settings = Settings(**parameters, family=study.family, predictors=len(predictors))
    result = pipeline.fit(replace(domains, models=models), replace(settings, log_y=study.log_y))
    return _named(replace(result, predictors=predictors), study)


def fit_every_domain(study: Study, tau: float) -> Fit:
    """The fit of the family's estimator for every group."""
    groups = named_sources({name: domain.data for name, domain in study.domains.items()})
    result = fit_groups(groups, Settings(tau=tau, family=study.family, log_y=study.log_y))
    assert result.groups is not None
    return _named(replace(result, groups=replace(result.groups, domain_column=study.domain)), study)


def _named(fit: Fit, study: Study) -> Fit:
    """With what `predict` must know of the study's columns."""
    return replace(
        fit,
        feature_names=study.encoding.names,
        encoding=study.encoding,
        classes=study.classes,
        exposure=study.exposure,
        ranges=np.hstack([study.ranges, np.full((2, len(fit.predictors)), np.nan)]),
    )
