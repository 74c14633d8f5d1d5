"""From a fit of log y back to y's units. This is ours."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from transfer_cvx.data.containers import MAX_FEATURES
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.logarithm import SPREADS, mean_shape, shape_of
from transfer_cvx.data.moments import Moments, summarise
from transfer_cvx.data.probe import Probe
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.account import Account
from transfer_cvx.linear.posterior import Posterior

if TYPE_CHECKING:
    from transfer_cvx.linear.fit import Fit

# For the errors' shape, the sources count as at most this many target rows, and a Gaussian as this.
SOURCE_ROWS, GAUSSIAN_ROWS = 100.0, 5.0
# Shapes are read from the largest few sources.
MOST_SOURCES = 8


@dataclass(frozen=True)
class LogScale:
    """The mean of y is  exp(linear predictor + shift).

    Attributes
    ----------
    shift : float
        The logarithm of the smearing factor.
    size : float
        The root mean square of that mean, over the target's rows.
    shape : tuple of float
        Of the errors in log y: see `shape_of`.
    """

    shift: float
    size: float
    shape: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.shape) != len(SPREADS) or not np.isfinite([self.shift, *self.shape]).all():
            raise ValueError("the smearing factor or the errors' shape is not as expected")

    @classmethod
    def of(cls, fit: "Fit", domains: Domains) -> "LogScale":
        """Duan's smearing, with the errors' variance s^2 and their shape estimated apart:

            shift = K(s) + allowance / 2        K(s) = log mean exp(s z)

        s is the posterior's, since a few rows' own residuals are too small. A skewed shape does
        not lift K(s) over the largest of them.
        """
        first, largest = domains.every[0], sorted(domains.sources.values(), key=lambda d: -d.count)
        largest = largest[:MOST_SOURCES]
        counts = [float(source.count) for source in largest]
        theirs = mean_shape([_shape(source) for source in largest], counts)
        if isinstance(first, Sample):
            rows = Probe.of(first).rows
            eta = fit.linear_predictor(rows.X)
            own, squares = shape_of(rows.y - eta), float((rows.y - eta).var())
            largest_error = float((rows.y - eta).max())
            log_size = eta.max() + math.log(np.exp(2 * (eta - eta.max())).mean()) / 2
        else:  # as if the linear predictor were Gaussian
            line, C = np.append(-fit.coef, 1), first.covariance
            own, squares = first.shape, max(float(line @ C @ line), 0.0)
            largest_error = math.inf
            log_size = (
                fit.intercept + first.mean[:-1] @ fit.coef + fit.coef @ C[:-1, :-1] @ fit.coef
            )
        shape = mean_shape(
            [own, theirs, (0.0,) * len(SPREADS)],
            [first.count, min(sum(counts), SOURCE_ROWS), GAUSSIAN_ROWS],
        )
        noise = fit.posterior.noise * fit.frame.y_unit**2 if fit.belief else squares
        smearing = min(_cumulant(shape, math.sqrt(noise)), max(largest_error, noise / 2))
        shift = smearing + _allowance(fit, noise) / 2
        return cls(shift, float(np.exp(log_size + shift)), shape)

    def account(self, logs: Account) -> Account:
        """With errors in y's units. One of s in log y is  size sqrt(exp(K(2 s) - 2 K(s)) - 1)."""

        def error(s: float) -> float:
            known = min(
                s, SPREADS[-1] / 2
            )  # beyond the shape's range, errors are taken as Gaussian
            spread = _cumulant(self.shape, 2 * known) - 2 * _cumulant(self.shape, known)
            spread += s**2 - known**2
            return self.size * math.sqrt(math.expm1(min(max(spread, 0.0), 700.0)))

        alone = logs.error_alone and error(logs.error_alone)
        return replace(logs, expected_error=error(logs.expected_error), error_alone=alone)


def _allowance(fit: "Fit", noise: float) -> float:
    """The variance of the true linear predictor over new rows, less that of the fit's.

    A fit that errs with variance v spreads wider than the truth by v if it is least squares, and
    narrower by v if it is a posterior mean. The level is never shrunk. v is held to the noise in
    the first case, and to the rest of log y's variance in the second, lest a vague fit run wild.
    """
    if fit.belief is None:
        return 0.0
    certificate, frame = fit.certified, fit.frame
    v = max(fit.account.expected_error**2 - noise, 0.0)
    if certificate.lean < 1e-9 and not isinstance(fit.belief, Posterior):
        return -min(v, noise)
    level = min(noise * frame.first_slope / max(certificate.effective_rows, 1), v)
    return min(v - level, max(frame.y_unit**2 - noise, 0.0)) - level


def _cumulant(shape: tuple[float, ...], s: float) -> float:
    """K(s). The shape starts as a multiple of s^3, so it is interpolated as that."""
    within = min(s, SPREADS[-1])
    skew = np.interp(within, SPREADS[1:], shape[1:] / SPREADS[1:] ** 3)
    return float(s**2 / 2 + skew * within**3)


def _shape(source: Sample | Moments) -> tuple[float, ...]:
    """Of a source's residuals about its own fit, if it has rows enough for one."""
    if isinstance(source, Moments):
        return source.shape
    if source.n_features > min(source.count / 2, MAX_FEATURES):
        return ()
    rows = Probe.of(source).rows
    return summarise([rows])[0].shape_on(rows)
