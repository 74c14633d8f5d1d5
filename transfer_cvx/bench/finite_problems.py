"""Problems over classes that are not convex, in which every excess risk is known exactly."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import Draw
from transfer_cvx.bench.simulation import exact_risk
from transfer_cvx.data.sample import Rows
from transfer_cvx.estimators.classifier import TransferClassifier
from transfer_cvx.estimators.subsets import SubsetTransferRegressor
from transfer_cvx.theory.bounds import TheoremBounds, elementwise
from transfer_cvx.theory.finite import FiniteDomain, FinitePair
from transfer_cvx.theory.linear import LinearPair

MAX_BITS = 14  # supports and classes are enumerated, so they double with each bit


@dataclass(frozen=True)
class SpuriousClassification:
    """Stumps on binary features, each of which equals the label with some probability.

    One feature is right 85% of the time in both domains. The `spurious` ones are as good in the
    source and right only `target_accuracy` of the time in the target, so the source cannot
    choose. The `decoys` are right 79% of the time in both, which few target rows cannot tell.

    Examples
    --------
    >>> pair = SpuriousClassification().pair()
    >>> round(pair.weak_modulus(0.05), 9), pair.strong_modulus(0.6, 0.05)
    (0.65, 0.0)
    """

    name: str = "spurious feature, classification"
    n_source: int = 20_000
    n_target: int = 200
    spurious: int = 3
    decoys: int = 8
    target_accuracy: float = 0.2

    measure = "exact excess error"

    def __post_init__(self) -> None:
        _require(
            self,
            min(self.spurious, self.decoys) >= 0 and self.spurious + self.decoys < MAX_BITS,
            f"from 0 to {MAX_BITS - 1} spurious features and decoys together",
        )
        _require(self, 0 <= self.target_accuracy <= 1, "a target_accuracy from 0 to 1")

    @property
    def methods(self) -> dict[str, Any]:
        return _methods(TransferClassifier())

    @property
    def support(self) -> Array:
        return _bits(1 + self.spurious + self.decoys)

    def pair(self) -> FinitePair:
        """The exact problem. Its class is each feature, each negated, and the two constants."""
        X = self.support

        def joint(spurious_accuracy: float) -> Array:
            right = np.repeat([0.85, spurious_accuracy, 0.79], [1, self.spurious, self.decoys])
            return np.stack([np.where(y == X, right, 1 - right).prod(1) / 2 for y in (0, 1)], 1)

        rules = np.vstack([X.T, np.ones(len(X))])
        return FinitePair(np.vstack([rules, 1 - rules]), joint(0.85), joint(self.target_accuracy))

    def draw(self, rng: Generator) -> Draw:
        return _draw(self.pair(), self.support, self.n_source, self.n_target, rng)


@dataclass(frozen=True)
class LowerBoundFamily:
    """The family in the proof of Theorem 2, for the weak modulus `f(eps) = eps ** (1 / rho)`.

    There is one easy point and `points` hard ones, whose labels lean one way or the other by
    just too little for either sample to see. The class is every labelling of the hard points,
    and each draw picks a new leaning. No learner's mean risk falls faster than `rate`.

    Examples
    --------
    >>> LowerBoundFamily(n_source=800, n_target=200, points=8).rate
    0.05
    """

    name: str = "lower-bound family"
    n_source: int = 2000
    n_target: int = 100
    points: int = 8
    beta_source: float = 0.0
    beta_target: float = 0.0
    rho: float = 1.0
    kappa: float = 1.0

    measure = "exact excess error"
    # The proof's c0 and c1, as large as they can be while both of its epsilons stay below 1/2.
    SHRINK = 0.5

    def __post_init__(self) -> None:
        fits = 1 <= self.points <= min(MAX_BITS, self.n_source, self.n_target)
        _require(
            self, fits, f"from 1 to {MAX_BITS} points, and at least as many rows in each domain"
        )
        betas = 0 <= self.beta_source <= 1 and 0 <= self.beta_target <= 1
        _require(self, betas, "betas from 0 to 1")
        _require(self, min(self.rho, self.kappa) >= 1, "rho and kappa of at least 1")

    @property
    def methods(self) -> dict[str, Any]:
        return _methods(TransferClassifier([partial(_look_up, row) for row in self._labellings]))

    @property
    def rate(self) -> float:
        """The right-hand side of (20), without its unknown constant `c`."""
        eps_target = (self.points / self.n_target) ** (1 / (2 - self.beta_target))
        return min(eps_target, self._eps_source ** (1 / self.rho)) / self.kappa

    def pair(self, signs: Array) -> FinitePair:
        """The exact problem in which hard point `i` leans towards label 1 if `signs[i]` is 1."""

        def joint(eps: float, beta: float, kappa: float) -> Array:
            # The paper leaves the easy point 1 - eps ** beta, which is too little if kappa > 1.
            hard = eps**beta / kappa
            mass = np.append(1 - hard, np.full(self.points, hard / self.points))
            positive = np.append(1, (1 + np.asarray(signs) * eps ** (1 - beta)) / 2)
            return mass[:, None] * np.stack([1 - positive, positive], 1)

        source = joint(self._eps_source, self.beta_source, 1.0)
        target = joint(self.SHRINK * self.rate * self.kappa, self.beta_target, self.kappa)
        return FinitePair(self._labellings, source, target)

    def draw(self, rng: Generator) -> Draw:
        pair = self.pair(rng.choice([-1.0, 1.0], self.points))
        return _draw(pair, np.arange(self.points + 1.0)[:, None], self.n_source, self.n_target, rng)

    @property
    def _eps_source(self) -> float:
        return self.SHRINK * (self.points / self.n_source) ** (1 / (2 - self.beta_source))

    @property
    def _labellings(self) -> Array:
        return np.insert(_bits(self.points), 0, 1, axis=1)


@dataclass(frozen=True)
class SpuriousRegression(TheoremBounds):
    """Regression on one of several blocks of `width` features.

    In the source, every block is a noisy view of the same causes and predicts y equally well. In
    the target the first still does, and the `spurious` others are unrelated to y. The best
    predictor explains a variance of `signal`, and leaves 1.

    Examples
    --------
    >>> problem = SpuriousRegression()
    >>> round(problem.weak_modulus(0.01), 9), problem.strong_modulus(1.0, 0.01)
    (8.41, 0.01)
    """

    name: str = "spurious feature, regression"
    n_source: int = 5000
    n_target: int = 50
    width: int = 5
    spurious: int = 2
    signal: float = 4.0

    measure = "exact excess risk"

    def __post_init__(self) -> None:
        sound = min(self.width, self.spurious) >= 1 and self.signal > 0
        _require(self, sound, "width and spurious of at least 1, and a signal above 0")

    @property
    def methods(self) -> dict[str, Any]:
        blocks = np.arange(self.width * (1 + self.spurious)).reshape(-1, self.width)
        return _methods(SubsetTransferRegressor(blocks.tolist()))

    @elementwise
    def weak_modulus(self, eps: float) -> float:
        """A spurious block forgoes the signal, and adds the variance of its own predictions."""
        return self.signal + (math.sqrt(self.signal) + math.sqrt(eps)) ** 2

    @elementwise
    def strong_modulus(self, eps_target: float, eps_source: float) -> float:
        """Spurious blocks drop out if none of their good source fits is within `eps_target`."""
        least = self.signal + max(math.sqrt(self.signal) - math.sqrt(eps_source), 0.0) ** 2
        return min(eps_target, eps_source if eps_target < least else self.weak_modulus(eps_source))

    def pivotal_value(self) -> float:
        return 0.0

    def draw(self, rng: Generator) -> Draw:
        source_rng, target_rng = rng.spawn(2)
        w = np.zeros(1 + self.width * (1 + self.spurious))
        w[1 : 1 + self.width] = math.sqrt(self.signal / self.width)
        # Only this pair's target side is used: the target's features are independent.
        risk = partial(exact_risk, LinearPair(np.eye(len(w)), w, np.eye(len(w)), w))
        source = self._rows(source_rng, self.n_source, related=1 + self.spurious)
        return Draw({"source": source}, self._rows(target_rng, self.n_target, related=1), risk)

    def _rows(self, rng: Generator, n: int, related: int) -> Rows:
        """Features have variance 1. The causes explain all but 1/2 of y's, and a view all but 1."""
        fidelity = self.signal / (self.signal + 0.5)
        causes = rng.standard_normal((n, 1, self.width))
        X = rng.standard_normal((n, 1 + self.spurious, self.width))
        X[:, :related] = math.sqrt(fidelity) * causes + math.sqrt(1 - fidelity) * X[:, :related]
        y = causes.sum(axis=(1, 2)) * math.sqrt((self.signal + 0.5) / self.width)
        return Rows(X.reshape(n, -1), y + math.sqrt(0.5) * rng.standard_normal(n))


def _methods(estimator: Any) -> dict[str, Any]:
    """Every method, and empirical risk minimisation over the same class on each domain alone."""

    def alone(rows: Callable[[Draw], Any]) -> Callable[[Draw], Any]:
        return lambda draw: clone(estimator).fit(*rows(draw)[:2])

    return {
        "auto": estimator,
        "weak": clone(estimator).set_params(method="weak"),
        "strong": clone(estimator).set_params(method="strong"),
        "source-only": alone(lambda draw: draw.sources["source"]),
        "target-only": alone(lambda draw: draw.target),
    }


def _draw(pair: FinitePair, support: Array, n_source: int, n_target: int, rng: Generator) -> Draw:
    def rows(domain: FiniteDomain, n: int, rng: Generator) -> Rows:
        points, labels = domain.sample(n, rng)
        return Rows(support[points], labels.astype(np.float64))

    def excess_error(model: Any) -> float:
        return pair.target.excess_risk(np.asarray(model.predict(support), dtype=np.intp))

    source_rng, target_rng = rng.spawn(2)
    source = rows(pair.source, n_source, source_rng)
    return Draw({"source": source}, rows(pair.target, n_target, target_rng), excess_error)


def _bits(width: int) -> Array:
    return np.array(list(itertools.product((0.0, 1.0), repeat=width)))


def _look_up(labels: Array, X: Array) -> Array:
    return labels[X[:, 0].astype(np.intp)]


def _require(problem: Any, kept: bool, rule: str) -> None:
    if not kept:
        raise ValueError(f"Give {rule}; got {problem}.")
