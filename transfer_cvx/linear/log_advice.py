"""Whether a model of log y is plainly likely to predict y better. This is ours."""

import math

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Sample

FEWEST_ROWS, JUDGED_ROWS = 10, 1000
# The error in y's units must fall to this share. A smaller gain seldom lasts on new rows.
MOST_ERROR = 0.9
# The likelihood must gain this many nats in all, and on each row.
GAIN, GAIN_A_ROW = 5.0, 0.05
# Errors must grow with the prediction by this many standard errors.
GROWTH = 2.5
SUGGESTION = (
    "y is positive and its errors grow with its size, so a model of its logarithm is likely to do "
    "better: try log_y=True, or --log-y, and compare the errors on held-out rows."
)


def calls_for_log(coef: Array, target: Sample) -> bool:
    """Judged on curves in z, the prediction by the slopes `coef`, so that nothing is refitted."""
    if target.count < FEWEST_ROWS or not target.y[target.places(slice(None))].min() > 0:
        return False
    rows = target.read(slice(None, None, -(-target.count // JUDGED_ROWS)))
    eta, logs = rows.X @ coef, np.log(rows.y)
    if not (eta.std() > 0 and logs.std() > 0.1):  # over a narrow range, log y is linear in y
        return False
    z, y = (eta - eta.mean()) / eta.std(), np.exp(logs - logs.mean())
    return _nearer(z, y) and _likelier(z, y) and _errors_grow(z, y)


def _nearer(z: Array, y: Array) -> bool:
    """Whether  c exp(b z)  is expected to err clearly less than a line does, in y's units.

    A few large y would decide the errors seen. So y is taken to be  m(z) e,  with log m quadratic:

        E (y - f)^2 = E m^2 var(e) + E (m - f)^2
    """
    curve, mean = (np.exp(_fitted(z, np.log(y), degree)) for degree in (1, 2))
    noise = np.mean(mean**2) * np.var(y / mean) / np.mean(y / mean) ** 2
    fits = curve * (mean.mean() / curve.mean()), _fitted(z, mean, 1)
    of_curve, of_line = (math.sqrt(noise + np.var(mean - fit)) for fit in fits)
    return of_curve < MOST_ERROR * of_line


def _likelier(z: Array, y: Array) -> bool:
    """By Box and Cox's likelihood, with log y of mean 0, each row gains  log(s_y / s_log)."""
    plain, log = np.maximum([np.std(v - _fitted(z, v, 2)) for v in (y, np.log(y))], 1e-9)
    return math.log(plain / log) >= max(GAIN / len(y), GAIN_A_ROW)


def _errors_grow(z: Array, y: Array) -> bool:
    """About the median, which large errors do not pull. Rank correlation has variance 1 / n."""
    curve = _fitted(z, np.log(y), 2)
    median = np.exp(curve + np.median(np.log(y) - curve))
    ranks = np.array([np.abs(y - median), median]).argsort().argsort()
    return bool(np.asarray(np.corrcoef(ranks))[0, 1] * math.sqrt(len(y)) > GROWTH)


def _fitted(z: Array, values: Array, degree: int) -> Array:
    """By least squares on a polynomial in z."""
    design = np.vander(z, degree + 1)
    return design @ np.linalg.lstsq(design, values)[0]
