"""How well a model predicts held-out rows, in each family's usual measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.outcome import BINOMIAL, POISSON

LOSS_NAMES = {"gaussian": "mean squared error", "binomial": "log loss", "poisson": "deviance"}
# Each family's scores. The first rises with its loss, and is the one that methods are judged by.
SCORES = {"gaussian": ("rmse",), "binomial": ("log_loss", "brier", "auc"), "poisson": ("deviance",)}
BINS = 10
# Probabilities are kept this far from 0 and 1, which rounding could otherwise reach.
EDGE = 1e-15


def predicted_mean(model: Any, X: Any) -> Array:
    """For a classifier, the probability of its second class."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    return np.ravel(model.predict(X))


def loss(family: str, y: Array, mean: Array) -> Array:
    """Each row's loss, as named in `LOSS_NAMES`."""
    if family == "binomial":
        return BINOMIAL.deviance(y, np.clip(mean, EDGE, 1 - EDGE)) / 2
    return POISSON.deviance(y, mean) if family == "poisson" else (y - mean) ** 2


@dataclass(frozen=True)
class Predictions:
    """Held-out y, and a model's `mean` for it. The weights average 1."""

    family: str
    y: Array
    mean: Array
    weight: Array

    def losses(self) -> Array:
        return self.weight * loss(self.family, self.y, self.mean)

    def scores(self) -> dict[str, float]:
        """Those of `SCORES`. Rows of a single class have no AUC."""
        risk = float(self.losses().mean())
        found = {SCORES[self.family][0]: risk**0.5 if self.family == "gaussian" else risk}
        if self.family == "binomial":
            found["brier"] = float(np.mean(self.weight * (self.y - self.mean) ** 2))
            found |= {"auc": self._auc()} if np.ptp(self.y) else {}
        return found

    def calibration(self) -> list[list[float]]:
        """For each tenth of the rows, by prediction: its weight, and its sums of mean and of y."""
        bins = np.searchsorted(np.quantile(self.mean, np.arange(1, BINS) / BINS), self.mean)
        return [np.bincount(bins, self.weight * v, BINS).tolist() for v in (1, self.mean, self.y)]

    def _auc(self) -> float:
        """The chance that an event is ranked above a non-event, with a tie as half."""
        rank = np.unique(self.mean, return_inverse=True)[1]
        events, others = (np.bincount(rank, self.weight * v) for v in (self.y, 1 - self.y))
        return float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum()))
