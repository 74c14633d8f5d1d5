"""One set of features for every domain."""

from collections.abc import Mapping, Sequence

import numpy as np

from transfer_cvx.data.cells import GAP
from transfer_cvx.data.encoding import Encoding, places_by_column
from transfer_cvx.tables.domain import EncodedDomain, check_categories


def align(
    y: str, columns: Sequence[str], domains: Mapping[str, EncodedDomain], target: str | None
) -> tuple[Encoding, dict[str, str]]:
    """The encoding of `columns` for these domains, and why any of them had to be left out.

    Its means are the target's or, with no target, the average of the domains'.
    """
    found = dict.fromkeys(term for domain in domains.values() for term in domain.terms)
    terms = sorted(found, key=lambda term: (term.level is not None, term.level == GAP, term.level))
    check_categories(terms)
    position = {term: at for at, term in enumerate(terms)}
    varies, share = np.zeros(len(terms), bool), np.zeros(len(terms))
    empty: dict[str, str] = {}
    for name, domain in domains.items():
        places = [position[term] for term in domain.terms]
        varies[places] |= domain.varies()
        share[places] += domain.mean
        empty |= dict.fromkeys(domain.empty_columns(), f"no values in {name}")
    kept, baselines, left_out, own = [], [], {}, places_by_column(terms)
    for column in columns:
        live = [at for at in own[column] if varies[at]]
        numeric = terms[own[column][0]].level is None
        if column in empty or not (varies[own[column][0]] if numeric else live):
            left_out[column] = empty.get(column, "constant within each domain")
            continue
        if not numeric:
            # Against the commonest category, the other coefficients are best determined.
            live.pop(share[live].round(9).argmax())
            baselines += [terms[at] for at in sorted({*own[column]} - {*live})]
        kept += [terms[at] for at in live]
    if not kept:
        raise ValueError(f"no feature varies within a domain; left out: {left_out}")
    if len({term.name for term in kept}) < len(kept):
        raise ValueError("a column is named like another's category (column=value); rename it")
    if target is None:
        mean = dict(zip(terms, share / len(domains), strict=True))
    else:
        mean = dict(zip(domains[target].terms, domains[target].mean, strict=True))
    means = np.array([mean.get(term, 0.0) for term in kept])
    return Encoding(y, tuple(kept), means, tuple(baselines)), left_out
