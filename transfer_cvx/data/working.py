"""A likelihood as weighted least squares, by expanding it to second order about a fit.

At the linear predictor eta, with mean m and variance v, a row's working response and weight are

    z = eta + (y - m) / v        weight v

Least squares on those rows is a step of Newton's method. So their moments say what the domain
knows of the coefficients, and all that is built for least squares can take them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from transfer_cvx._linalg import factor
from transfer_cvx._typing import Array
from transfer_cvx.data.containers import spans, stored_width, varies
from transfer_cvx.data.family import Family
from transfer_cvx.data.loss import QuadraticLoss, RowLoss, Sum, minimise
from transfer_cvx.data.sample import Sample

if TYPE_CHECKING:
    from transfer_cvx.data.moments import Moments

# A fit that only says where to expand has a prior, which keeps it finite. These are its variances
# of the linear predictor: about 0, about the other sources' fit, and for the level.
SIGNAL, DEPARTURE, LEVEL = 4.0, 1.0, 25.0
# A row is taken to have at least this variance, lest its working response overflow.
LEAST_VARIANCE = 1e-10
MOST_PASSES = 12


@dataclass(frozen=True)
class Expansion:
    """The linear predictor, in the user's units, about which a likelihood is expanded.

    A row that is badly predicted has a steep, nearly straight loss, whose expansion promises a gain
    of (y - m)^2 / v without limit. A `cautious` one raises v until that is twice its deviance.
    """

    family: Family
    intercept: float
    coef: Array
    cautious: bool = False

    @classmethod
    def of(cls, moments: "Moments", family: Family, intercept: bool) -> "Expansion":
        """The ridge fit to the moments of working rows."""
        covariance, mean, d = _second_moments(moments, intercept), moments.mean, moments.n_features
        ridge = np.diag(covariance.diagonal()[:-1] * d / (SIGNAL * moments.weight))
        inverse = factor(covariance[:-1, :-1] + ridge).inverse
        coef = inverse.dot(covariance[-1, :-1].dot(inverse))
        return cls(family, float(mean[-1] - mean[:-1].dot(coef)) if intercept else 0.0, coef)

    def working(self, sample: Sample, unit: float | None = None) -> Sample:
        """The working rows, which share X. `unit` is the domain's mean weight, if not theirs."""
        z, weight = np.zeros((2, len(sample.y)))
        unit, squares = unit or sample.total_weight() / sample.count, 0.0
        for span in spans(sample.count, stored_width(sample.X)):
            rows, at = sample.read(span), sample.places(span)
            with np.errstate(invalid="ignore"):
                eta = rows.X @ self.coef + self.intercept
                mean = self.family.mean(eta if rows.offset is None else eta + rows.offset)
            if not np.isfinite(eta.sum()):
                sample.refuse_non_finite()
            variance = np.maximum(self.family.variance(mean), LEAST_VARIANCE)
            if self.cautious:
                deviance = np.maximum(self.family.deviance(rows.y, mean), LEAST_VARIANCE)
                variance = np.maximum(variance, (rows.y - mean) ** 2 / (2 * deviance))
            given = 1.0 if rows.weight is None else rows.weight / unit
            z[at], weight[at] = eta + (rows.y - mean) / variance, given * variance
            squares += float(np.sum(given * weight[at]))
        rows = replace(sample, y=z, weight=weight, offset=None, observed=sample.y)
        return replace(rows, weight_effect=max(squares / rows.total_weight(), 1.0))

    def stepped(self, moments: "Moments", intercept: bool) -> "Expansion | None":
        """The next expansion, after a step of Newton's method; None if this one will do.

        A step of mean square s in the linear predictor leaves an error of about s. It will do when
        that is small beside the standard error,  sqrt(features / information).
        """
        ahead = self.of(moments, self.family, intercept)
        shift, step = ahead.intercept - self.intercept, ahead.coef - self.coef
        size = (
            step.dot(moments.covariance[:-1, :-1]).dot(step)
            + (shift + moments.mean[:-1].dot(step)) ** 2
        )
        if size < min(0.3 * np.sqrt(len(step) / moments.weight), 0.1):
            return None
        part = min(size**-0.5, 1.0)
        return replace(self, intercept=self.intercept + part * shift, coef=self.coef + part * step)


def _second_moments(moments: "Moments", centred: bool) -> Array:
    return moments.covariance + (0 if centred else np.outer(moments.mean, moments.mean))


def fitted(
    parts: Sequence[Sample],
    family: Family,
    intercept: bool,
    near: Expansion | None = None,
    spread: float = SIGNAL,
) -> Expansion:
    """A ridge fit to dense rows, within the variance `spread` of 0 or of the slopes of `near`.

    Several parts keep their own levels, and the intercept returned is their average.
    """
    for part in parts:
        if not np.isfinite(part.X.sum() + part.y.sum()):
            part.refuse_non_finite()
    sizes = [part.count for part in parts]
    weights = [np.ones(p.count) if p.weight is None else p.weight / p.weight.mean() for p in parts]
    offsets = [np.zeros(p.count) if p.offset is None else p.offset for p in parts]
    X, y = (
        np.vstack([part.X for part in parts], dtype=float),
        np.concatenate([part.y for part in parts]),
    )
    d, means, levels = X.shape[1], np.zeros((len(parts), X.shape[1])), np.zeros(len(parts))
    if intercept:
        means = np.array([w.dot(p.X) / w.sum() for p, w in zip(parts, weights, strict=True)])
        levels = np.array(
            [family.level(p.y, w, o) for p, w, o in zip(parts, weights, offsets, strict=True)]
        )
        X -= np.repeat(means, sizes, axis=0) if len(parts) > 1 else means
    weight = np.concatenate(weights)
    variance = np.einsum("i,ij,ij->j", weight, X, X) / len(X)
    varying = varies(variance, abs(means).max(axis=0))
    scale = np.where(varying, variance, np.inf) ** -0.5
    design = np.ones((len(X), d + 1)) if intercept else np.zeros((len(X), d + 1))
    np.multiply(X, scale, out=design[:, 1:])

    center = (
        np.zeros(d + 1) if near is None else np.append(0, near.coef * np.sqrt(variance) * varying)
    )
    prior = QuadraticLoss(center, np.diag([1 / LEVEL] + [d / spread] * d))
    rows = RowLoss(family, design, y, weight, np.concatenate(offsets) + np.repeat(levels, sizes))
    start = center if rows.value(center) < rows.value(0 * center) else 0 * center
    point = minimise(Sum([rows, prior]), start, 1e-3)
    coef = np.where(varying, point[1:] * scale, near.coef if near else 0)
    return Expansion(
        family, float(point[0] + np.average(levels - means @ coef, weights=sizes)), coef
    )


def dispersion(moments: "Moments") -> tuple[float, float]:
    """Pearson's statistic of working rows, and its degrees of freedom."""
    gram = factor(moments.covariance[:-1, :-1], moments.count - 1)
    explained = moments.covariance[-1, :-1].dot(gram.inverse)
    squares = moments.weight * (moments.variance[-1] - explained.dot(explained))
    return max(float(squares), 0.0), moments.count - 1.0 - len(gram.root)
