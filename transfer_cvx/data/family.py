"""The laws of y beyond the Gaussian. Each has the density  exp(y eta - b(eta)),  up to a factor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, kl_div, logit

from transfer_cvx._typing import Array

# The linear predictor is taken to be at most this where its exponential would overflow.
HUGE = 300.0
# Another model's prediction of 0, or of a probability of 1, is taken to be this far from that.
SURE = 1e-6


@dataclass(frozen=True)
class Family:
    """An exponential family with its canonical link.

    Attributes
    ----------
    cumulant, mean : function of the linear predictor
        b and b'.
    variance, link : function of the mean
        b'', and the inverse of b'.
    dispersed : bool
        Whether the variance may be a multiple of that.
    metric : function of the mean
        A scale g on which  (g(m) - g(m'))^2 <= `metric_factor` KL(m, m').
    measured : str
        What g gives, in words.
    most : float
        The largest y.
    """

    name: str
    cumulant: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]
    link: Callable[[Array], Array]
    dispersed: bool
    metric: Callable[[Array], Array]
    metric_factor: float
    measured: str
    most: float

    def __reduce__(self) -> tuple[Callable[[str], "Family | None"], tuple[str]]:
        return family_named, (self.name,)

    def level(self, y: Array, weight: Array, offset: Array) -> float:
        """The intercept of a model with no features, had the rows half an event more."""
        rows = weight @ np.exp(offset) if self.dispersed else weight.sum() + 1
        return float(self.link((weight @ y + 0.5) / rows))

    def linear_predictor(self, mean: Array) -> Array:
        """Of another model's predictions, which are first kept off the ends of their range."""
        if (wrong := (mean < 0) | (mean > self.most)).any():
            raise ValueError(
                f"The source model predicts {mean[wrong.argmax()]:g}, but "
                "it must give probabilities or expected counts."
            )
        return self.link(np.clip(mean, SURE, self.most - SURE))

    def deviance(self, y: Array, mean: Array) -> Array:
        """2 KL(y, mean), for each row."""
        half = kl_div(y, np.maximum(mean, 1e-300))
        return 2 * (half if self.dispersed else half + kl_div(1 - y, np.maximum(1 - mean, 1e-16)))

    def check(self, y: Array) -> None:
        if (wrong := (y < 0) | (y > self.most)).any():
            allowed = "counts of at least 0" if self.dispersed else "two classes"
            raise ValueError(
                f"y holds {y[wrong.argmax()]:g}; the {self.name} family needs {allowed}."
            )


def _exp(eta: Array) -> Array:
    return np.exp(np.minimum(eta, HUGE))


def _softplus(eta: Array) -> Array:
    return np.maximum(eta, 0) + np.log1p(np.exp(-abs(eta)))


# The metrics' inequalities are Pinsker's, and that between Hellinger's distance and KL.
BINOMIAL = Family(
    "binomial",
    _softplus,
    expit,
    lambda m: m * (1 - m),
    logit,
    False,
    lambda m: m,
    0.5,
    "probabilities",
    1.0,
)
POISSON = Family(
    "poisson",
    _exp,
    _exp,
    lambda m: m,
    np.log,
    True,
    np.sqrt,
    1.0,
    "square roots of the expected counts",
    np.inf,
)


def family_named(name: str) -> Family | None:
    """None stands for "gaussian", which is least squares."""
    families = {"gaussian": None, "binomial": BINOMIAL, "poisson": POISSON}
    if name not in families:
        raise ValueError(f"family={name!r} is unknown; choose among {list(families)}.")
    return families[name]
