"""Everything a fitted regressor holds."""

from collections.abc import Mapping
from dataclasses import dataclass

from transfer_cvx._typing import Array
from transfer_cvx.estimators.certificate import Certificate, certify
from transfer_cvx.methods.spread import Spread
from transfer_cvx.methods.transfer import Domain, Settings, transfer
from transfer_cvx.moments import Moments
from transfer_cvx.moments.rows import Table
from transfer_cvx.sets.frame import Frame


@dataclass(frozen=True)
class Sets:
    """What the confidence sets are made from. `source` is None unless there is exactly one."""

    frame: Frame
    target: Domain
    source: Domain | None


@dataclass(frozen=True)
class Result:
    """A fit in the user's units. `spread` is None where it is worked out from `sets` on demand."""

    intercept: float
    coef: Array
    feature_names: tuple[str, ...] | None
    certificate: Certificate
    sets: Sets | None
    spread: Spread | None


def fit_narrow(
    sources: Mapping[str, Moments], target: Moments | None, rows: Table | None, settings: Settings
) -> Result:
    """Fit from moments whose columns are aligned."""
    outcome = transfer(list(sources.values()), target, rows, settings)
    domains = [*sources.values(), *([target] if target else [])]
    names = next((moments.feature_names for moments in domains if moments.feature_names), None)
    counts = [(name, moments.count) for name, moments in sources.items()]
    source = outcome.sources[0] if len(outcome.sources) == 1 else None
    return Result(
        *outcome.frame.coefficients(outcome.point),
        names,
        certify(outcome, counts, settings),
        Sets(outcome.frame, outcome.target, source),
        None,
    )
