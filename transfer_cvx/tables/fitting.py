"""A model fitted to a study, within the bounds that the user put on named coefficients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.cells import Term
from transfer_cvx.data.domains import Domains, named_sources
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.groups import GroupFit, fit_groups
from transfer_cvx.linear.settings import Settings
from transfer_cvx.tables.study import Study
from transfer_cvx.tables.text import fold, suggest


class Bound(NamedTuple):
    """Limits on the coefficient called `name`, or with None on that of every numeric column."""

    name: str | None
    lower: float = -math.inf
    upper: float = math.inf


def resolve_bounds(bounds: Sequence[Bound], study: Study) -> tuple[Array, Array] | None:
    """One lower and one upper limit for each feature. Limits on the same one all hold."""
    if not bounds:
        return None
    terms = study.encoding.terms
    lower, upper = np.full(len(terms), -math.inf), np.full(len(terms), math.inf)
    for name, low, high in bounds:
        at = _places(name, terms, study.left_out)
        lower[at], upper[at] = np.maximum(lower[at], low), np.minimum(upper[at], high)
    if (lower > upper).any():
        at_odds = (lower > upper).argmax()
        raise ValueError(
            f"the limits on {terms[at_odds].name!r} contradict each other: "
            f"at least {lower[at_odds]:g} and at most {upper[at_odds]:g}"
        )
    return lower, upper


def _places(name: str | None, terms: Sequence[Term], left_out: Mapping[str, str]) -> list[int]:
    if name is None:
        return [at for at, term in enumerate(terms) if term.level is None]
    if places := [at for at, term in enumerate(terms) if fold(term.name) == fold(name)]:
        return places
    reasons = {fold(column): f"it was left out ({reason})" for column, reason in left_out.items()}
    advice = reasons.get(fold(name)) or suggest(name, (term.name for term in terms))
    raise ValueError(f"there is no coefficient {name!r} to limit; {advice}")


def fit_study(study: Study, parameters: dict[str, Any]) -> Fit:
    """The fit of `TransferRegressor(**parameters)`, without the wait to import scikit-learn."""
    sources = {name: source.data for name, source in study.sources.items()}
    result = pipeline.fit(Domains.given(sources, study.target.data), Settings(**parameters))
    names = tuple(term.name for term in study.encoding.terms)
    return replace(result, feature_names=names, encoding=study.encoding)


def fit_every_domain(study: Study, tau: float) -> GroupFit:
    """The fit of `GroupTransferRegressor(tau=tau)`."""
    groups = named_sources({name: domain.data for name, domain in study.domains.items()})
    result = fit_groups(groups, Settings(tau=tau))
    names = tuple(term.name for term in study.encoding.terms)
    return replace(result, feature_names=names, encoding=study.encoding, domain_column=study.domain)
