"""Existing models as anchors. With no rows behind them, the target's features stand in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.probe import Probe
from transfer_cvx.data.published import Published
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.sites import Places
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow.anchors import Anchor, Anchors
from transfer_cvx.linear.quadratic import Quadratic

# The features' correlations are drawn towards 0, as by this many rows.
UNCORRELATED_ROWS = 15
# The odds that a model is in other units, and the variance of y that features it lacks may explain.
OTHER_UNITS, LACKED = 0.02, 0.05
# A model that gives no error of its own is taken to have this share of the noise as excess risk.
UNKNOWN_ERROR = 0.08


def with_models(frame: Frame, models: Sequence[Published], rows: Sample | None) -> Frame:
    """`frame` with the features' scales as the models know them, and as tails suggest.

    A few rows understate the spread of a rare or skewed feature, so that is multiplied by
    (kurtosis / 2)^(2/3). One that never varies there gets the scale at which its slope is usual.
    """
    deviation = np.divide(
        1, frame.shrink[:-1], out=np.zeros(len(frame.shrink) - 1), where=frame.shrink[:-1] > 0
    )
    if rows is not None:
        squares = np.square((Probe.of(rows).rows.X - frame.origin[:-1]) * frame.shrink[:-1])
        deviation *= np.maximum(np.mean(squares**2, axis=0) / 2, 1) ** (2 / 3)
    for model in models:
        if model.deviation is not None:
            deviation = np.where(
                model.deviation > 0, np.maximum(model.deviation, deviation / 2), deviation
            )
    slopes = np.max([abs(model.coef) for model in models], axis=0)
    usual = 0.1 * frame.y_unit / np.where(slopes > 0, slopes, np.inf)
    deviation = np.where(deviation > 0, deviation, usual)
    return replace(
        frame, shrink=np.append(1 / np.where(deviation > 0, deviation, np.inf), frame.shrink[-1])
    )


def anchors_of(
    models: Sequence[Published], frame: Frame, kept: Places | slice, target: Quadratic, parts: Array
) -> Anchors:
    """Each model as it is and recalibrated, and of several their mean. `parts` has a row for each."""
    found: Anchors = []
    stand_in = _stand_in(target)
    points = [frame.point(model.intercept, model.coef)[kept] for model in models]
    errors = [_error(model, frame)[kept] for model in models]
    for model, point, error, part in zip(models, points, errors, parts, strict=True):
        noise = None if model.noise is None else model.noise / frame.y_unit**2
        found.append((_anchor(point, error, stand_in, target, part, noise), -np.log(len(models))))
        scale, shown = _recalibration(point, target)
        if not 0.5 < scale < 2 and shown:
            moved = target.with_slopes(scale * point[target.first_slope :])
            odds = np.log(OTHER_UNITS / len(models))
            found.append(
                (
                    _anchor(
                        moved,
                        scale * stand_in.lift(error[target.first_slope :]),
                        stand_in,
                        target,
                        part,
                    ),
                    odds,
                )
            )
    if len(models) > 1:
        error = np.hstack(errors) / len(models)
        mean = _anchor(np.mean(points, axis=0), error, stand_in, target, parts.mean(axis=0))
        found.append((replace(mean, departures=(points - mean.mean)[:, target.first_slope :]), 0.0))
    return found


def _anchor(
    point: Array,
    error: Array,
    stand_in: Quadratic,
    target: Quadratic,
    parts: Array,
    noise: float | None = None,
) -> Anchor:
    """With no `noise` known, the guess is what the model leaves on the target but for its level."""
    if noise is None:
        gap = target.root[target.first_slope :].dot(point - target.center)
        noise = min(target.residual + gap.dot(gap), 1.0)
    if not error.size:
        d = len(stand_in.slopes)
        error = stand_in.lift(np.eye(d) * np.sqrt(UNKNOWN_ERROR * noise / d))
    return Anchor(point, error, replace(stand_in, center=point, residual=max(noise, 1e-12)), parts)


def _stand_in(target: Quadratic) -> Quadratic:
    """A large domain with the target's mean and, shrunk, its correlations."""
    first, covariance = target.first_slope, target.feature_covariance
    kept = target.count / (target.count + UNCORRELATED_ROWS)
    covariance = kept * covariance + (1 - kept) * np.eye(len(covariance))
    root = np.eye(len(target.center))
    root[first:, first:], root[:first] = factor(covariance).root, target.root[:first]
    return Quadratic(target.center, root, np.linalg.inv(root), 1.0, False, 1e9, 1e9, 1e9, first)


def _error(model: Published, frame: Frame) -> Array:
    """A root of the covariance of the model's point."""
    size = frame.first_slope + len(model.coef)
    columns = [np.zeros((size, 0))]
    if model.error is not None:
        plain = Frame(np.zeros(len(frame.origin)), np.ones(len(frame.origin)), frame.intercept)
        columns.append(frame.steps_from(plain, model.error[1 - frame.first_slope :]))
    if model.lacks is not None and model.lacks.any():
        lacked = frame.first_slope + np.flatnonzero(model.lacks)
        columns.append(np.eye(size)[:, lacked] * np.sqrt(LACKED / len(lacked)))
    return np.hstack(columns)


def _recalibration(point: Array, target: Quadratic) -> tuple[float, bool]:
    """The factor on the model's slopes that fits the target best, and whether its rows show any."""
    first = target.first_slope
    predicted, seen = target.root[first:].dot(point), target.root[first:].dot(target.center)
    if not (length := predicted.dot(predicted)) > 0:
        return 1.0, False
    scale = predicted.dot(seen) / length
    return float(scale), target.effective_count > 3 or target.known_noise
