"""Which rule makes the estimate: the narrow one, the wide one, or a blend of the two."""

from dataclasses import dataclass

import numpy as np

from transfer_cvx.data.domains import Domains
from transfer_cvx.linear.settings import Settings

FEATURES = (30, 60)
ROWS_PER_FEATURE = (4, 10)
# Up to this many features the confidence sets cost little, so they are formed even if vacuous.
CHEAP_FEATURES = 200


@dataclass(frozen=True)
class Route:
    """The wide rule's `wide_share` of the estimate, and whether confidence sets are formed.

    Unless it `weighs` the sources by the default rule, the answer is the paper's.
    """

    wide_share: float = 0.0
    forms_sets: bool = True
    weighs: bool = True

    @property
    def name(self) -> str:
        if self.wide_share == 0:
            return "narrow"
        return "wide" if self.wide_share == 1 else "blend"


def choose_route(domains: Domains, settings: Settings) -> Route:
    if settings.method != "auto" or domains.target is None:
        return Route(weighs=False)
    d, rows = domains.n_features, sum(domain.count for domain in domains.every)
    share = wide_share(rows, d)
    vacuous = d >= max(domains.target.count, CHEAP_FEATURES)
    return Route(share, not (share == 1 and vacuous))


def wide_share(rows: int, n_features: int) -> float:
    """The wide rule's weight: the product of a ramp up in features and one down in rows to each.

    Examples
    --------
    >>> wide_share(1100, 500), wide_share(2060, 20)
    (1.0, 0.0)
    """
    if n_features <= FEATURES[0]:
        return 0.0
    many_features = np.interp(n_features, FEATURES, (0, 1))
    few_rows = np.interp(rows / n_features, ROWS_PER_FEATURE, (1, 0))
    return float(many_features * few_rows)


def may_be_wide(rows: int, n_features: int) -> bool:
    """Whether a fit of at least this many rows may need them, and not only their moments."""
    return wide_share(rows, n_features) > 0
