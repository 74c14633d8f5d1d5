"""The right-hand sides of Theorems 1 and 3, for any class whose moduli can be computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np


def elementwise(method: Callable[..., float]) -> Callable[..., Any]:
    """Let a method of numbers take arrays too, which broadcast as in NumPy."""

    @wraps(method)
    def broadcast(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(map(np.ndim, (*args, *kwargs.values()))):
            return method(self, *args, **kwargs)
        # NumPy would warn of the infinite moduli, which are answers here.
        with np.errstate(all="ignore"):
            return np.vectorize(partial(method, self), otypes=[float])(*args, **kwargs)

    return broadcast


class TheoremBounds(ABC):
    """What follows from a pair of distributions' moduli, whatever the hypothesis class."""

    @abstractmethod
    def weak_modulus(self, eps: float) -> float:
        """Definition 3."""

    @abstractmethod
    def strong_modulus(self, eps_target: float, eps_source: float) -> float:
        """Definition 4."""

    @abstractmethod
    def pivotal_value(self) -> float:
        """Definition 5."""

    @elementwise
    def theorem1_bound(self, eps_target: float, eps_source: float) -> float:
        """Algorithm 1's excess target risk is at most this, given weak sets of these sizes."""
        return min(eps_target, self.weak_modulus(eps_source))

    def theorem3_bound(
        self,
        eps_target: float,
        eps_source: float,
        *,
        intersects: bool,
        c_outer: float = 26.0,
        c_inner: float = 26.0,
        eps_inner: float = 0.0,
    ) -> float:
        """Algorithm 2's excess target risk is at most this, given Theorem 3's sets.

        Parameters
        ----------
        eps_target, eps_source : float
            Sizes of the outer target set and of the source set.
        intersects : bool
            Whether those two sets met.
        c_outer, c_inner : float
            Definition 10's constant for the outer and inner target sets; Proposition 8's is 26.
        eps_inner : float
            The excess source risk, within the inner set, of the source's choice there
            (Definition 11). It does not affect the bound for a convex class.
        """
        if intersects or eps_target > self.pivotal_value():
            return self.strong_modulus(eps_target, eps_source)
        return c_inner * self.strong_modulus(eps_target / c_outer, eps_inner)


def non_negative(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} is {value}; give a number of at least 0.")
    return float(value)
