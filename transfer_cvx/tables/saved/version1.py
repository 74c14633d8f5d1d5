"""A document of format version 1 as one of version 2.

Version 1 held each domain's least-squares fit under `sets`, and a posterior in the user's units
under `spread`. The records below spell out those two, whose keys must never change.
"""

from dataclasses import dataclass

import numpy as np

from transfer_cvx._threads import blas_threads_for
from transfer_cvx._typing import Array
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.linear.certificate import Certificate
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import LowRank, Posterior
from transfer_cvx.tables.saved.documents import Document, converter, entry
from transfer_cvx.tables.saved.version1_posterior import LeastSquares, version1_posterior

# The commands saved only the arguments that they have options for, and used these for the rest.
COMMAND_PARAMETERS = {
    "calibration": "auto",
    "solver": "auto",
    "fit_intercept": True,
    "target": None,
    "constraints": None,
}


@dataclass(frozen=True)
class _Size:
    bound: float
    core: float
    noise: float
    dof: float


@dataclass(frozen=True)
class _Domain:
    fit: LeastSquares
    best: Array
    size: _Size

    def ellipsoid(self) -> Ellipsoid:
        return Ellipsoid.from_root(self.best, self.fit.root, self.size.bound)


@dataclass(frozen=True)
class _Sets:
    frame: Frame
    target: _Domain
    source: _Domain | None

    def posterior(self) -> Posterior:
        fit, size, shrink = self.target.fit, self.target.size, self.frame.shrink[:-1]
        source = self.source.fit if self.source else None
        with blas_threads_for(len(self.target.best)):
            return Posterior(*version1_posterior(fit, source, shrink, size.noise, size.dof))


@dataclass(frozen=True)
class _Spread:
    """In the user's units, the errors of (the prediction at `center`, the slopes) have

    covariance = factor @ factor.T + diag(0, variance)
    """

    center: Array
    factor: Array
    variance: Array
    noise: float
    dof: float

    def frame(self) -> Frame:
        """The coordinates that it is given in."""
        return Frame(np.append(self.center, 0.0), np.ones(len(self.center) + 1), True)

    def posterior(self, frame: Frame, point: Array, shares: Array) -> Posterior:
        """The same law in a `frame` whose origin is `center`, so that only the units change."""
        kept = slice(1 - frame.first_slope, None)
        unit = np.append(frame.y_unit, frame.slope_unit)[kept]
        diagonal = np.append(0.0, self.variance)[kept] / unit**2
        covariance = LowRank(self.factor[kept] / unit[:, None], diagonal)
        return Posterior(point, covariance, self.noise / frame.y_unit**2, self.dof, shares)


def from_version1(document: Document) -> Document:
    """A model or moments document."""
    document = document | {"version": 2}
    if document["format"] == "transfer-cvx model":
        if document["encoding"] is not None:
            document["parameters"] = COMMAND_PARAMETERS | document["parameters"]
            document["encoding"] = document["encoding"] | {"by_meaning": False}
        document["parameters"] = document["parameters"] | {"source_model": None, "log_y": False}
        document["result"] = _result(document["result"], document["parameters"])
    else:  # its rows were taken to be independent
        errors = {
            "inflation": 1.0,
            "drift": 0.0,
            "rarity": 1.0,
            "unevenness": 1.0,
            "quiet": [1.0] * 5,
        }
        document["moments"] = document["moments"] | {"errors": errors, "family": "gaussian"}
        document["moments"] |= {"log_y": False, "shape": []}
        document |= {"classes": None, "exposure": None}
    return document


def _result(old: Document, parameters: Document) -> Document:
    sets, spread = entry(old, "sets", _Sets | None), entry(old, "spread", _Spread | None)
    if sets is None and spread is None:
        raise ValueError("it has neither sets nor a spread")
    new = {key: old[key] for key in ("intercept", "coef", "feature_names")}
    new["certificate"] = _certificate(old["certificate"]) | {"route": _route(old, parameters)}

    frame = sets.frame if sets else spread.frame()
    point = frame.point(entry(old, "intercept", float), entry(old, "coef", Array))
    posterior = None
    if spread:
        shares = [source.share for source in entry(new, "certificate", Certificate).sources]
        posterior = spread.posterior(frame, point, np.array(shares))
    elif sets.target.fit.count:
        posterior = sets.posterior().about(point)
    parts = {
        "frame": frame,
        "posterior": posterior,
        "free_slopes": None,
        "classes": None,
        "exposure": None,
        "predictors": (),
        "account": None,
        "log_scale": None,
        "suggests_log": False,
        "ranges": None,
        "target_set": sets.target.ellipsoid() if sets else None,
        "source_set": sets.source.ellipsoid() if sets and sets.source else None,
    }
    return new | {key: converter.unstructure(part) for key, part in parts.items()}


def _certificate(old: Document) -> Document:
    """Version 1 took every row to be independent."""
    sources = [source | {"effective_rows": source["rows"]} for source in old["sources"]]
    return old | {
        "effective_rows": old["target_rows"],
        "discounted_for": None,
        "family": "gaussian",
        "sources": sources,
    }


def _route(old: Document, parameters: Document) -> str:
    """The route, where the file shows it.

    Version 1 gave the wide rule a share of an unconstrained default fit with over 30 features
    and under 10 rows to each, a lone domain's counting fourfold. It did so only if every domain
    came as rows, which the file does not say.
    """
    if old["sets"] is None:
        return "wide"
    constrained = parameters["bounds"] is not None or parameters["constraints"] is not None
    if old["spread"] is None or constrained:
        return "narrow"
    features, own = len(old["coef"]["values"]), old["certificate"]["target_rows"]
    others = [source["rows"] for source in old["certificate"]["sources"]]
    rows = own + sum(others) if others else 4 * own
    return "narrow" if features <= 30 or rows >= 10 * features else "not recorded"
