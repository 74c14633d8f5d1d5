"""Confidence sets over a finite class: how much empirical excess risk each candidate may have.

Losses are in units of their range, so a difference of two lies in [-1, 1]. Every constant here
is derived in docs/finite-derivations.md.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtrc, ndtri

from transfer_cvx._typing import Array
from transfer_cvx.geometry.algorithms import WIDENING

# The inner localized set holds every candidate within 1/8 of its own worst excess risk.
LOCALIZED_RATIO = 8.0
EXACT_TOSSES = 1000

LossKind = Literal["zero-one", "bounded", "unbounded"]
Tolerance = Array | float


@dataclass(frozen=True)
class Standings:
    """Every candidate against the empirical risk minimiser `best`, on one domain's `rows`.

    `excess` is the mean difference in loss from `best` and `distance` its mean square, which
    for 0-1 loss is the share of rows where just one of the two errs. `size` is the number of
    hypotheses that a union bound must pay for.
    """

    best: int
    excess: Array
    distance: Array
    rows: int
    size: int
    kind: LossKind


def weak_tolerance(standings: Standings, calibration: str, tau: float) -> Tolerance:
    """A weak confidence set (Definition 7): the candidates whose excess is at most this."""
    if not standings.rows:
        return math.inf
    if calibration == "root-n":
        return uniform_deviation(standings.rows, standings.size, tau)
    if calibration == "localized":
        lower, _ = _intervals(standings, tau)
        return _reach(standings, lower, 0.0)
    # Theorem 1 needs each fixed candidate to be judged fairly; Definition 7 asks it of all at once.
    tests = standings.size - 1 if calibration == "auto" else all_pairs(standings.size)
    return paired_tolerance(standings.distance, standings.rows, standings.kind, tests, tau)


def strong_tolerances(
    standings: Standings, calibration: str, tau: float
) -> tuple[Tolerance, Tolerance]:
    """The outer and the inner set of Algorithm 2."""
    if calibration == "localized" and standings.rows:
        return _localized(standings, tau)
    tolerance = weak_tolerance(standings, calibration, tau)
    if calibration == "root-n":
        return 2.25 * tolerance, 1.25 * tolerance
    return tolerance, tolerance / math.sqrt(WIDENING)  # as for ellipsoids, whose bound is a square


def all_pairs(size: int) -> int:
    """Events enough for the mean and the mean square of every ordered pair's difference."""
    return 2 * size**2


def uniform_deviation(rows: int, size: int, tau: float) -> float:
    """Hoeffding: no difference of two risks is misjudged by more, but for a chance `tau`."""
    return math.sqrt(2 * math.log(2 * size / tau) / rows)


def complexity(rows: int, tests: int, tau: float) -> float:
    """The paper's `alpha`, for `tests` uses of `deviation` that share the chance `tau`."""
    return math.log(len(_bets(rows)) * max(tests, 2) / tau) / rows


def deviation(distance: Array, rows: int, tests: int, tau: float) -> Array:
    """Lemma 1: how far a mean difference of bounded losses can stray, given its mean square.

    It is at most `1.5 sqrt(distance alpha) + 4 alpha / 3`.
    """
    alpha = complexity(rows, tests, tau)
    width = np.full_like(distance, np.inf)
    for bet in _bets(rows):
        np.minimum(width, alpha / bet + (-math.log1p(-bet) / bet - 1) * distance, out=width)
    return width


def paired_tolerance(distance: Array, rows: int, kind: LossKind, tests: int, tau: float) -> Array:
    """Proposition 3: the most by which a candidate can trail a rival that is truly no better."""
    if kind == "bounded":
        return deviation(distance, rows, tests, tau)
    level = tau / max(tests, 2)
    if kind == "zero-one":
        return (sign_test_limits(rows, level) / rows)[(distance * rows + 0.5).astype(np.intp)]
    return -float(ndtri(level)) * np.sqrt(distance / rows)


def sign_test_limits(rows: int, level: float) -> Array:
    """For 0 to `rows` tosses of a fair coin, a lead exceeded with chance `level` at most."""
    tosses = np.arange(rows + 1)
    limits = 2 - ndtri(level) * np.sqrt(tosses)  # Tusnady's bound
    few = tosses[:EXACT_TOSSES]
    heads = np.ceil((few + limits[:EXACT_TOSSES]) / 2).clip(max=few)
    while (spare := bdtrc(heads - 1, few, 0.5) <= level).any():
        heads -= spare
    limits[:EXACT_TOSSES] = 2 * heads - few
    return limits


def _bets(rows: int) -> Array:
    """Stakes whose odds halve from 3 until they suit a difference of the greatest variance."""
    odds = 3 * 0.5 ** np.arange(1 + math.ceil(math.log2(1.5 * math.sqrt(rows))))
    return odds / (1 + odds)


def _intervals(standings: Standings, tau: float) -> tuple[Array, Array]:
    """Simultaneous bounds on each candidate's true risk less that of `best`."""
    width = deviation(standings.distance, standings.rows, all_pairs(standings.size), tau)
    return standings.excess - width, standings.excess + width


def _reach(standings: Standings, lower: Array, level: float) -> float:
    """The least tolerance that keeps all who may be within `level` of `best`'s true risk."""
    return float(standings.excess.max(where=lower <= level, initial=0.0))


def _localized(standings: Standings, tau: float) -> tuple[float, float]:
    """Proposition 7: level sets, sized by the deviations of the good candidates alone."""
    lower, upper = _intervals(standings, tau)
    regret, level = -float(lower.min()), 0.0
    while True:  # `level` rises through finitely many values
        inner = _reach(standings, lower, level)
        worst = float(upper.max(where=at_most(standings.excess, inner), initial=0.0))
        if worst + regret <= LOCALIZED_RATIO * level:
            return max(inner, _reach(standings, lower, worst)), inner
        level = (worst + regret) / LOCALIZED_RATIO


def at_most(values: Array, limit: Tolerance) -> np.ndarray:
    """`values <= limit`, allowing for the rounding that units and the order of rows cause."""
    return values <= limit * (1 + 1e-10)
