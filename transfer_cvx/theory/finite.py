"""The paper's population quantities, exactly, for a finite class on a finite support."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transfer_cvx._typing import Array
from transfer_cvx.theory.bounds import TheoremBounds, elementwise, non_negative
from transfer_cvx.theory.linear import TransferExponent

# Risks that differ by less than this share of the largest loss are equal.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class FiniteDomain:
    """One distribution, as a finite class sees it. `FinitePair` makes two of these.

    Attributes
    ----------
    predictions : ndarray of shape (candidates, points)
    probabilities : ndarray of shape (points, labels)
    loss : ndarray of shape (labels, labels)
    """

    predictions: NDArray[np.intp]
    probabilities: Array
    loss: Array

    @cached_property
    def risks(self) -> Array:
        """Each candidate's risk."""
        return self._risk(self.predictions)

    @cached_property
    def excess_risks(self) -> Array:
        """Definition 1, for each candidate."""
        return np.where(self.near_best(0.0), 0.0, self.risks - self.risks.min())

    def excess_risk(self, predictions: NDArray[np.intp]) -> float:
        """Definition 1, for any rule given by its label for each point."""
        excess = float(self._risk(predictions) - self.risks.min())
        return excess if abs(excess) > ROUNDING * self.loss.max() else 0.0

    @cached_property
    def disagreements(self) -> Array:
        """For each two candidates, the chance that they predict differently."""
        mass = self.probabilities.sum(axis=1)
        return np.array([(self.predictions != row) @ mass for row in self.predictions])

    def near_best(self, eps: float, among: NDArray[np.bool_] | bool = True) -> NDArray[np.bool_]:
        """Definition 2: a mask of those in `among` whose risk is within `eps` of its least."""
        least = self.risks.min(where=among, initial=math.inf)
        slack = non_negative("eps", eps) + ROUNDING * self.loss.max()
        return among & (self.risks <= least + slack)

    def diameter(self, eps: float) -> float:
        """Equation (16), for the candidates of excess risk at most `eps`."""
        good = self.near_best(eps)
        return float(self.disagreements[np.ix_(good, good)].max())

    def bernstein_constant(self, beta: float) -> float:
        """Definition 8: the least `C` with `diameter(eps) <= C * eps ** beta` for `eps` below 1/2.

        It is infinite for `beta` above 0 if two best candidates disagree.
        """
        if not 0 <= beta <= 1:
            raise ValueError(f"beta is {beta}; give a number from 0 to 1.")
        if beta and self.diameter(0.0):
            return math.inf
        # The diameter is a step function, so the ratio peaks where a candidate joins.
        joins = np.maximum.outer(self.excess_risks, self.excess_risks)
        pairs = (joins < 0.5 - ROUNDING) & (self.disagreements > 0)
        return float((self.disagreements[pairs] / joins[pairs] ** beta).max(initial=0.0))

    def sample(self, rows: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], ...]:
        """The points and the labels of independent rows."""
        cells = rng.choice(self.probabilities.size, rows, p=self.probabilities.ravel())
        return np.unravel_index(cells, self.probabilities.shape)

    def sample_losses(self, rows: int, rng: np.random.Generator) -> Array:
        """Each candidate's loss on independent rows, of shape (rows, candidates)."""
        points, labels = self.sample(rows, rng)
        return self.loss[self.predictions.T[points], labels[:, None]]

    def _risk(self, predictions: NDArray[np.intp]) -> Array:
        cost = self.probabilities @ self.loss.T
        return cost[np.arange(len(cost)), predictions].sum(axis=-1)


class FinitePair(TheoremBounds):
    """A source and a target distribution on finitely many points, and finitely many candidates.

    Parameters
    ----------
    predictions : array of shape (candidates, points)
        The label, from 0, that each candidate gives each point.
    source, target : array of shape (points, labels)
        The probability of each point with each label.
    loss : array of shape (labels, labels), optional
        `loss[predicted, true]`, at least 0. The default is 0-1 loss.

    Attributes
    ----------
    source, target : FiniteDomain
        Risks, excess risks, the Bernstein class condition and samples, for each domain.

    Examples
    --------
    Both candidates are perfect on the source, which never sees the point where they differ. The
    source alone cannot help, but it can once the target has ruled one of them out.

    >>> pair = FinitePair([[0, 0], [0, 1]], source=[[1, 0], [0, 0]], target=[[0.5, 0], [0, 0.5]])
    >>> pair.weak_modulus(0.01), pair.strong_modulus(0.25, 0.01)
    (0.5, 0.0)
    """

    def __init__(
        self,
        predictions: ArrayLike,
        source: ArrayLike,
        target: ArrayLike,
        loss: ArrayLike | None = None,
    ) -> None:
        tables = _probabilities("source", source), _probabilities("target", target)
        points, labels = tables[0].shape
        given = np.asarray(predictions)
        if tables[1].shape != (points, labels) or given.shape[1:] != (points,) or not len(given):
            raise ValueError(
                f"predictions, source and target have shapes {given.shape}, {tables[0].shape} and "
                f"{tables[1].shape}; give (candidates, points) and twice (points, labels)."
            )
        if not np.isin(given, np.arange(labels)).all():
            raise ValueError(f"predictions must be labels from 0 to {labels - 1}.")
        cost = 1 - np.eye(labels) if loss is None else np.array(loss, float)
        if cost.shape != (labels, labels) or not (np.isfinite(cost) & (cost >= 0)).all():
            raise ValueError(f"loss must be {labels} by {labels}, finite and at least 0.")
        self.source, self.target = (FiniteDomain(given.astype(np.intp), p, cost) for p in tables)

    @elementwise
    def weak_modulus(self, eps: float) -> float:
        """Definition 3: the worst excess target risk among those of excess source risk `eps`."""
        return float(self.target.excess_risks[self.source.near_best(eps)].max())

    @elementwise
    def strong_modulus(self, eps_target: float, eps_source: float) -> float:
        """Definition 4: the same, within the candidates of excess target risk `eps_target`."""
        kept = self.source.near_best(eps_source, among=self.target.near_best(eps_target))
        return float(self.target.excess_risks[kept].max())

    def pivotal_value(self) -> float:
        """Definition 5: the least excess target risk among the source's best candidates."""
        return float(self.target.excess_risks[self.source.near_best(0.0)].min())

    def sharp_pivotal_value(self) -> float:
        """Remark 2: the greatest excess target risk among the source's best candidates."""
        return self.weak_modulus(0.0)

    def y_discrepancy(self) -> float:
        """Example 1: the most that a candidate's risk differs between the domains."""
        return float(abs(self.source.risks - self.target.risks).max())

    def excess_discrepancy(self) -> float:
        """Remark 4's variant: the most that a candidate's excess risk differs between them."""
        return float(abs(self.source.excess_risks - self.target.excess_risks).max())

    def a_discrepancy(self) -> float:
        """Example 2: the most that the chance of two candidates disagreeing differs."""
        return float(abs(self.source.disagreements - self.target.disagreements).max())

    def transfer_exponent(self, rho: float = 1.0) -> TransferExponent:
        """Example 3: the least constant for `rho`. In a finite class every `rho` has one."""
        if not rho > 0:
            raise ValueError(f"rho is {rho}; give a number above 0.")
        worse = self.source.excess_risks > 0
        rise = self.target.excess_risks[worse] - self.sharp_pivotal_value()
        ratios = rise / self.source.excess_risks[worse] ** (1 / rho)
        return TransferExponent(float(ratios.max(initial=0.0)), rho)

    def y_discrepancy_bound(self, eps: float) -> float:
        """Bound (6) on the weak modulus."""
        return non_negative("eps", eps) + self.y_discrepancy() + self._least_risk_gap

    def excess_discrepancy_bound(self, eps: float) -> float:
        """Remark 4's bound on the weak modulus."""
        return non_negative("eps", eps) + self.excess_discrepancy()

    def a_discrepancy_bound(self, eps: float) -> float:
        """Bound (10) on the weak modulus, which is for 0-1 loss."""
        if not np.array_equal(self.source.loss, 1 - np.eye(len(self.source.loss))):
            raise ValueError("Bound (10) is for 0-1 loss; use y_discrepancy_bound for this one.")
        joint = float((self.source.risks + self.target.risks).min())
        return non_negative("eps", eps) + self.a_discrepancy() + self._least_risk_gap + joint

    def transfer_exponent_bound(self, eps: float, rho: float = 1.0) -> float:
        """Bound (11) on the weak modulus."""
        constant = self.transfer_exponent(rho).constant
        return constant * math.pow(non_negative("eps", eps), 1 / rho) + self.sharp_pivotal_value()

    @property
    def _least_risk_gap(self) -> float:
        return float(self.source.risks.min() - self.target.risks.min())


def _probabilities(name: str, table: ArrayLike) -> Array:
    table = np.array(table, float)
    if table.ndim != 2 or not ((table >= 0).all() and abs(table.sum() - 1) < 1e-6):
        raise ValueError(
            f"{name} has shape {table.shape} and sums to {table.sum():g}; give probabilities of "
            "shape (points, labels) that are at least 0 and sum to 1."
        )
    return table / table.sum()
