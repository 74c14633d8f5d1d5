"""Simulated pairs of domains, in which every linear predictor's excess risk is known exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag, toeplitz

from transfer_cvx._typing import Array
from transfer_cvx.bench.draw import Draw
from transfer_cvx.bench.scores import LOSS_NAMES, loss, predicted_mean
from transfer_cvx.data.outcome import Likelihood, outcome_named
from transfer_cvx.data.sample import Rows
from transfer_cvx.theory import LinearPair

CORRELATION = 0.5  # between neighbouring features in the target
# The mean and variance of the target's best linear predictor. Gaussian noise has variance 1.
SIGNALS = {"gaussian": (0.0, 4.0), "binomial": (-1.0, 2.0), "poisson": (0.0, 0.5)}
NODES = 48  # of Gauss-Hermite quadrature, in each of two dimensions
ShiftKind = Literal["dense", "sparse", "intercept"]
Noise = Literal["gaussian", "heavy", "heteroscedastic", "misspecified"]
SHIFT_KINDS = get_args(ShiftKind)

# Each has variance 1 and is uncorrelated with the features, given one standard normal factor z of
# those features, so the best linear predictor is the same under all.
NOISES: dict[Noise, Callable[[Generator, Array], Array]] = {
    "gaussian": lambda rng, z: rng.standard_normal(len(z)),
    "heavy": lambda rng, z: rng.standard_t(3, len(z)) / math.sqrt(3),
    "heteroscedastic": lambda rng, z: rng.standard_normal(len(z)) * np.exp(0.75 * z - 0.75**2),
    "misspecified": lambda rng, z: (z**2 - 1) / 2 + rng.standard_normal(len(z)) / math.sqrt(2),
}


@dataclass(frozen=True)
class Simulation:
    """Gaussian features and a linear predictor. Each draw has new coefficients and new rows.

    Parameters
    ----------
    name : str
    n_source, n_target, n_features : int
        `n_source` is the number of rows in each source.
    shift : float
        Excess target risk of the source's best predictor, in units of the noise variance.
        In any family it is the mean squared difference of the two linear predictors.
    shift_kind : {"dense", "sparse", "intercept"}
        Whether all slopes, two slopes or the intercept differ.
    covariance_ratio : float
        Target variance over source variance, in half of the directions.
    blind : int
        Directions in which the source does not vary at all.
    noise : {"gaussian", "heavy", "heteroscedastic", "misspecified"}
        Heavy is Student's t with 3 degrees of freedom; misspecified has a quadratic term.
    other_shifts : tuple of float
        One more source for each.
    family : {"gaussian", "binomial", "poisson"}
        The last two have no other noise than their own.

    Examples
    --------
    >>> draw = Simulation("drift", shift=0.1, n_features=3).draw(np.random.default_rng(0))
    >>> draw.target.X.shape, list(draw.sources)
    ((60, 3), ['source 1'])
    """

    name: str
    n_source: int = 2000
    n_target: int = 60
    n_features: int = 20
    shift: float = 0.0
    shift_kind: ShiftKind = "dense"
    covariance_ratio: float = 1.0
    blind: int = 0
    noise: Noise = "gaussian"
    other_shifts: tuple[float, ...] = ()
    family: str = "gaussian"

    @property
    def measure(self) -> str:
        return f"exact excess {'risk' if self.family == 'gaussian' else LOSS_NAMES[self.family]}"

    def __post_init__(self) -> None:
        rules = {
            f"shift_kind among {SHIFT_KINDS}": self.shift_kind in SHIFT_KINDS,
            f"noise among {tuple(NOISES)}": self.noise in NOISES,
            f"family among {tuple(SIGNALS)}": self.family in SIGNALS,
            "noise only to the gaussian family": "gaussian" in (self.family, self.noise),
            "sizes of at least 1": min(self.n_source, self.n_target, self.n_features) >= 1,
            "shifts of at least 0": all(s >= 0 for s in (self.shift, *self.other_shifts)),
            "a covariance_ratio of at least 1": self.covariance_ratio >= 1,
            "blind from 0 to n_features - 1": 0 <= self.blind < self.n_features,
        }
        for rule, kept in rules.items():
            if not kept:
                raise ValueError(f"Give {rule}; got {self}.")

    def draw(self, rng: Generator) -> Draw:
        d = self.n_features
        # Rows are standard normal factors times a root of the covariance.
        rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
        target_root = rotation @ np.linalg.cholesky(toeplitz(CORRELATION ** np.arange(d))).T
        shrinkage = np.where(np.arange(d) < d // 2, 1, self.covariance_ratio**-0.5)
        source_root = (shrinkage[:, None] * target_root)[: d - self.blind]
        target_cov, source_cov = (block_diag(1, r.T @ r) for r in (target_root, source_root))

        level, signal = SIGNALS[self.family]
        w = _scaled(np.append(0, rng.standard_normal(d)), target_cov, signal)
        w[0] = level
        source_ws = [
            w + _scaled(self._direction(rng), target_cov, shift)
            for shift in (self.shift, *self.other_shifts)
        ]
        # Separate streams keep one domain's rows the same while a sweep resizes another.
        target_rng, *source_rngs = rng.spawn(1 + len(source_ws))
        target = self._rows(target_rng, self.n_target, target_root, w)
        sources = {
            f"source {k + 1}": self._rows(source_rngs[k], self.n_source, source_root, source_w)
            for k, source_w in enumerate(source_ws)
        }
        if isinstance(family := outcome_named(self.family), Likelihood):
            risk = partial(exact_divergence, family, target_root, w)
            return Draw(sources, target, risk, family=self.family)
        pair = LinearPair(source_cov, source_ws[0], target_cov, w)
        risk = partial(exact_risk, pair)
        if self.other_shifts:  # the paper has one source
            return Draw(sources, target, risk)
        return Draw(sources, target, risk, bound=partial(theorem_bound, pair), pair=pair)

    def _direction(self, rng: Generator) -> Array:
        direction = rng.standard_normal(self.n_features + 1)
        slopes = 1 + rng.permutation(self.n_features)
        moved = {"dense": slopes, "sparse": slopes[:2], "intercept": np.array([0])}[self.shift_kind]
        return direction * np.isin(np.arange(len(direction)), moved)

    def _rows(self, rng: Generator, n: int, root: Array, w: Array) -> Rows:
        factors = rng.standard_normal((n, len(root)))
        X = factors @ root
        eta = w[0] + X @ w[1:]
        if isinstance(family := outcome_named(self.family), Likelihood):
            mean = family.mean(eta)
            y = rng.poisson(mean) if self.family == "poisson" else rng.binomial(1, mean)
            return Rows(X, y.astype(float))
        return Rows(X, eta + NOISES[self.noise](rng, factors[:, 0]))


def exact_risk(pair: LinearPair, model: Any) -> float:
    """The excess target risk of any linear model."""
    d = len(pair.target.center) - 1
    return pair.target_excess_risk(_coefficients(lambda X: np.ravel(model.predict(X)), d))


def exact_divergence(family: Likelihood, root: Array, w: Array, model: Any) -> float:
    """A model's excess loss, which is its loss with the true mean in the place of y.

    The true linear predictor and the model's are jointly Gaussian, so this is a double integral.
    """
    step = 0.1  # so short that probabilities do not round to 0 or 1
    fitted = _coefficients(lambda X: family.link(predicted_mean(model, step * X)), len(w) - 1)
    loadings = np.linalg.qr(root @ np.column_stack([w[1:], fitted[1:] / step]), mode="r")
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
    grid = np.dstack(np.meshgrid(nodes, nodes))[..., : len(loadings)]
    true, ours = family.mean(grid @ loadings + [w[0], fitted[0]]).T
    return float(weights @ loss(family.name, true, ours) @ weights) / (2 * math.pi)


def _coefficients(linear: Callable[[Array], Array], d: int) -> Array:
    """The intercept and slopes of a function of d features."""
    probe = np.cos(np.arange(1.0, d + 1))
    at = linear(np.vstack([np.zeros(d), np.eye(d), probe]))
    intercept, slopes = at[0], at[1:-1] - at[0]
    if abs(intercept + probe @ slopes - at[-1]) > 1e-6 * abs(at).sum():
        raise ValueError("Exact risk needs a linear model; use Holdout to judge any other.")
    return np.append(intercept, slopes)


def theorem_bound(pair: LinearPair, model: Any) -> float | None:
    """Theorem 1's bound at the true sizes of the sets that Algorithm 1 or 2 was given."""
    if getattr(model, "method", None) not in ("weak", "strong"):
        return None
    return pair.theorem1_bound(*pair.set_sizes(model.target_set_, model.source_set_))


def _scaled(direction: Array, cov: Array, excess: float) -> Array:
    return direction * math.sqrt(excess / (direction @ cov @ direction))
