"""The wide estimator, from rows to an answer in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from transfer_cvx._typing import Array
from transfer_cvx.data.sample import Rows, Sample
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import LowRank, Posterior
from transfer_cvx.linear.wide.candidates import Candidate
from transfer_cvx.linear.wide.design import positive_eigenpairs
from transfer_cvx.linear.wide.domains import arrange
from transfer_cvx.linear.wide.intercept import fit_level
from transfer_cvx.linear.wide.search import search
from transfer_cvx.linear.wide.stack import Stack

MAX_SIDE = 15_000
_DIRECTIONS = 32


@dataclass(frozen=True)
class WideFit:
    """The wide estimator's answer.

    Attributes
    ----------
    intercept : float
    coef : ndarray of shape (d,)
    source_shares : ndarray of shape (sources,)
        How far the answer leans on each source. They sum to at most 1.
    noise, dof : float
        The target's noise variance, and the degrees of freedom behind it.
    center : ndarray of shape (d,)
        The target's feature means; zeros without an intercept.
    factor, variance : ndarray of shape (d + 1, k) and (d,)
        The prediction at `center` and the coefficients have about the covariance
        ``factor @ factor.T``, plus `variance` on the coefficients' diagonal.
    """

    intercept: float
    coef: Array
    source_shares: Array
    noise: float
    dof: float
    center: Array
    factor: Array
    variance: Array


def fit_wide(sources: Sequence[Rows], target: Rows | None, fit_intercept: bool) -> WideFit:
    """Average sparse-plus-dense fits to several pools of sources, by their evidence.

    Parameters
    ----------
    sources : sequence of Rows
        Finite values: `X` an array or a SciPy sparse array, weights None or positive.
    target : Rows or None
    fit_intercept : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(230, 400))
    >>> y = 2 * X[:, 0] + rng.normal(size=230)
    >>> useful, useless = Rows(X[:100], y[:100]), Rows(X[100:200], 2 * X[100:200, 1])
    >>> fit = fit_wide([useful, useless], Rows(X[200:], y[200:]), fit_intercept=True)
    >>> round(fit.coef[0]), (fit.source_shares > 0.5).tolist()
    (2, [True, False])
    """
    domains, assignment = arrange(sources, target)
    _check_size(sum(len(rows.y) for rows in domains), domains[0].X.shape[1])
    stack = Stack.of(domains, fit_intercept)
    varies = np.isfinite(stack.scale)
    if varies[-1] and varies[:-1].any():
        answer = _average(search(stack))
    else:
        zeros = np.zeros(len(stack.spread))
        noise = float(stack.weight @ stack.y**2 / max(stack.counts.sum(), 1))
        answer = Candidate(zeros, 0, zeros[:, None], zeros, noise, 0 * stack.counts)
    y_unit = stack.scale[-1] if varies[-1] else 0.0
    unit = y_unit / stack.scale[:-1]
    coef = answer.coef * unit
    center, level, level_error = fit_level(stack, answer, y_unit)
    slopes = np.pad(answer.factor * unit[:, None], ((0, 0), (1, 0)))
    return WideFit(
        float(level - center @ coef),
        coef,
        assignment @ answer.shares,
        float(answer.noise * y_unit**2),
        float((stack.counts[0] or stack.counts.sum()) + 4),
        center,
        np.vstack([np.eye(1, slopes.shape[1]) * level_error, slopes]),
        answer.variance * unit**2,
    )


def _check_size(n_rows: int, n_features: int) -> None:
    if min(n_rows, n_features) > MAX_SIDE:
        raise ValueError(
            f"{n_rows:,} rows by {n_features:,} features is too large: one of the two must be "
            f"at most {MAX_SIDE:,}. Drop rare features, or sample the sources' rows."
        )


def _average(candidates: Sequence[Candidate]) -> Candidate:
    """The mean and covariance of the candidates' mixture, weighted by evidence."""
    weights = softmax([candidate.score for candidate in candidates])

    def mean(name: str) -> Array:
        return weights @ np.array([getattr(candidate, name) for candidate in candidates])

    coef = mean("coef")
    factor = np.hstack(
        [
            np.sqrt(w) * np.c_[c.coef - coef, c.factor]
            for w, c in zip(weights, candidates, strict=True)
            if w > 1e-6
        ]
    )
    main = factor @ positive_eigenpairs(factor.T @ factor)[1][:, -_DIRECTIONS:]
    rest = np.maximum(np.sum(factor**2, axis=1) - np.sum(main**2, axis=1), 0)
    return Candidate(coef, 0, main, mean("variance") + rest, float(mean("noise")), mean("shares"))


def estimate(target: Sample, sources: Sequence[Sample], intercept: bool) -> tuple[Frame, Posterior]:
    """The posterior of the target's point, and the frame that it is in."""
    own, *others = (Rows(rows.X, rows.y, rows.weight) for rows in (target, *sources))
    fit = fit_wide(others, own, intercept)
    frame = Frame(np.append(fit.center, 0), np.ones(len(fit.coef) + 1), intercept)
    kept = slice(1 - frame.first_slope, None)
    covariance = LowRank(fit.factor[kept], np.append(0, fit.variance)[kept])
    mean = frame.point(fit.intercept, fit.coef)
    return frame, Posterior(mean, covariance, fit.noise, fit.dof, fit.source_shares)
