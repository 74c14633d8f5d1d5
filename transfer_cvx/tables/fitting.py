"""A model fitted to a study."""

from dataclasses import replace
from typing import Any

from transfer_cvx.data.domains import Domains, named_sources
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.groups import GroupFit, fit_groups
from transfer_cvx.linear.settings import Settings
from transfer_cvx.tables.study import Study


def fit_study(study: Study, parameters: dict[str, Any]) -> Fit:
    """The fit of the family's estimator, without the wait to import scikit-learn."""
    sources = {name: source.data for name, source in study.sources.items()}
    settings = Settings(**parameters, family=study.family)
    result = pipeline.fit(Domains.given(sources, study.target.data), settings)
    return replace(
        result,
        feature_names=study.encoding.names,
        encoding=study.encoding,
        classes=study.classes,
        exposure=study.exposure,
    )


def fit_every_domain(study: Study, tau: float) -> GroupFit:
    """The fit of `GroupTransferRegressor(tau=tau)`."""
    groups = named_sources({name: domain.data for name, domain in study.domains.items()})
    result = fit_groups(groups, Settings(tau=tau))
    return replace(
        result,
        feature_names=study.encoding.names,
        encoding=study.encoding,
        domain_column=study.domain,
    )
