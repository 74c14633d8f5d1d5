"""One hierarchy for all the groups, and each group's posterior and certificate from it.

With many groups the hierarchy's own prior carries nearly all the weight in the default rule, so it
alone is used, for all groups at once. With few, each group goes through the whole rule.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import COLLINEAR
from transfer_cvx._threads import borrow_blas_threads
from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.moments import Moments
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.sites import Places, Sites
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.account import narrowing
from transfer_cvx.linear.calibration import ALLOWANCE, f_bound
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.groups.fit import Beliefs, GroupFit
from transfer_cvx.linear.hierarchy import Hierarchy
from transfer_cvx.linear.noise import NOISE_ROWS
from transfer_cvx.linear.posterior import LowRank
from transfer_cvx.linear.settings import Settings

FEW_GROUPS = 8
# With more features than this, a group keeps its coefficients' variances but not their covariances.
FULL_COVARIANCE = 40


def fit_groups(groups: Mapping[Hashable, Sample | Moments], settings: Settings) -> GroupFit:
    """Fit every group. All have the same columns in one order."""
    domains, intercept = list(groups.values()), bool(settings.fit_intercept)
    if len(groups) <= FEW_GROUPS:
        fits = [
            pipeline.fit(Domains({k: v for k, v in groups.items() if k != label}, own), settings)
            for label, own in groups.items()
        ]
        beliefs = Beliefs.stacked([_of_fit(fit) for fit in fits])
        figures = np.array([_figures(fit) for fit in fits]).T
    if len(groups) == 1:  # nothing shows how far another group may lie
        common = unseen = replace(beliefs, noise=np.array([np.inf]))
    else:
        sites = Sites.of(domains, intercept)
        with borrow_blas_threads(2 if domains[0].n_features < 200 else 1):
            within = sites.within(sites.everyone)
            total = sites.total(within)
            frame = Frame.around(total, None, intercept)
            standard = sites.standardised(frame.origin, frame.shrink, np.arange(len(frame.shrink)))
            hierarchy = Hierarchy.of(standard, sites.everyone)
            variances = standard.within(sites.everyone).variance[:-1]
            rho = _share_between(standard, variances)
            unseen = _in_user_units(_new_group(hierarchy, rho, variances), frame)
            common = _in_user_units(_new_group(hierarchy, np.zeros_like(rho), variances), frame)
            if len(groups) > FEW_GROUPS:
                beliefs, figures = _every_group(hierarchy, frame, settings.tau)
                errors = _errors(beliefs, hierarchy, frame, within.covariance[:-1, :-1])
                figures = np.vstack([figures, errors])
    rows = np.array([domain.count for domain in domains], float)
    every = Beliefs.stacked([beliefs, unseen])
    worth, leans, bounds, errors = figures
    tau, names = float(settings.tau), domains[0].feature_names
    return GroupFit(tuple(groups), every, common, rows, worth, leans, bounds, errors, tau, names)


def _every_group(hierarchy: Hierarchy, frame: Frame, tau: float) -> tuple[Beliefs, Array]:
    """The beliefs, and each group's effective rows, lean and risk bound."""
    sites, v, found = hierarchy.solved.sites, hierarchy.variances, hierarchy.departures
    count, d = found.slopes.shape
    design = hierarchy.level_design(sites.means[:, :-1])
    points = np.column_stack(
        [design @ hierarchy.mean + found.level, hierarchy.slopes + found.slopes]
    )
    diagonals = np.zeros((count, d + 1))
    factors = np.zeros((count, d + 1, d if d <= FULL_COVARIANCE else 0))
    if sites.centred:
        sampling, prior = v.site_noise / sites.counts, v.site_level * v.level
        lent = sampling / (sampling + prior)
        shared = np.einsum("ki,ki->k", design @ hierarchy.covariance, design)
        diagonals[:, 0] = lent * prior + lent**2 * shared
    else:
        points[:, 0] = 0
    bounds, ranks = np.zeros((2, count))
    for at, R, G in hierarchy.solved:
        factors[at, 1:], diagonals[at, 1:] = _slope_covariance(hierarchy, at, R, G)
        points[at], bounds[at], ranks[at] = _into_own_sets(points[at], sites, at, R, v.noise, tau)
    freedom = found.slope_freedom.sum(axis=1) + (found.level_freedom if sites.centred else 0)
    leans = np.clip(1 - freedom / np.maximum(ranks, 1), 0, 1)
    dof = min(v.noise_dof, count) + np.maximum(sites.counts - freedom, 0)
    beliefs = Beliefs(sites.means[:, :-1], points, factors, diagonals, v.site_noise, dof)
    return _in_user_units(beliefs, frame), np.array([sites.counts, leans, bounds * frame.y_unit**2])


def _errors(beliefs: Beliefs, hierarchy: Hierarchy, frame: Frame, usual: Array) -> Array:
    """error^2 = noise + var(level) + tr(S C),  with S the covariance of a group's new rows.

    That is its own n rows', and the `usual` one within a group for p rows more.
    """
    squares = beliefs.noise + beliefs.diagonals[:, 0]
    deviation = np.divide(1, frame.shrink, out=0 * frame.shrink, where=frame.shrink > 0)[:-1]
    for at, R, _ in hierarchy.solved:
        F, D = beliefs.factors[at, 1:], beliefs.diagonals[at, 1:]
        n = hierarchy.solved.sites.counts[at]
        X = R[:, :, :-1] * deviation / np.sqrt(n)[:, None, None]
        shown = np.square(X).sum(axis=1)
        own = np.square(X @ F).sum(axis=(1, 2)) + (shown * D).sum(axis=1)
        kept = narrowing(shown, usual.diagonal())
        F = kept[:, :, None] * F
        lent = (usual @ F * F).sum(axis=(1, 2)) + (kept**2 * D) @ usual.diagonal()
        squares[at] += (n * own + frame.rank * lent) / (n + frame.rank)
    return np.sqrt(squares)


def _slope_covariance(hierarchy: Hierarchy, at: Places, R: Array, G: Array) -> tuple[Array, Array]:
    """A factor and a diagonal of  L V + L C L',  with  L = I - V R'G.

    V is the group's prior covariance, and C that of the common slopes.
    """
    v, d = hierarchy.variances, R.shape[2] - 1
    V = v.site_slopes[at, None] * v.slopes
    C = hierarchy.covariance[hierarchy.of_slopes, hierarchy.of_slopes]
    if d > FULL_COVARIANCE:
        L = np.maximum(1 - V * hierarchy.departures.information[at], 0)
        return np.zeros((len(at), d, 0)), L * V + L**2 * C.diagonal()
    L = np.eye(d) - V[:, :, None] * (R[:, :, :-1].transpose(0, 2, 1) @ G[:, :, :-1])
    covariance = L * V[:, None] + L @ C @ L.transpose(0, 2, 1)
    try:
        return np.asarray(np.linalg.cholesky(covariance), float), np.zeros_like(V)
    except np.linalg.LinAlgError:  # rows without noise leave it singular, to rounding
        values, vectors = np.linalg.eigh(covariance)
        return vectors * np.sqrt(np.maximum(values, 0))[:, None], np.zeros_like(V)


def _into_own_sets(
    points: Array, sites: Sites, at: Places, R: Array, usual_noise: float, tau: float
) -> tuple[Array, Array, Array]:
    """Each point moved, if need be, straight towards its group's least squares until in its set.

    Also each group's risk bound, and its rank. The sets are those of a target given as `Moments`.
    """
    X, y, n = R[:, :, :-1], R[:, :, -1], sites.counts[at]
    lengths = np.sqrt(np.einsum("kij,kij->kj", X, X))[:, None]
    unit = np.divide(X, lengths, out=np.zeros_like(X), where=lengths > 0)
    values, vectors = np.linalg.eigh(unit @ unit.transpose(0, 2, 1))
    seen = values > COLLINEAR * np.maximum(values[:, -1:], 1)
    rank = seen.sum(axis=1) + (1 if sites.centred else 0)
    residual = ((y - (X @ points[:, 1:, None])[:, :, 0])[:, None] @ vectors)[:, 0]
    explained, level_gap = np.where(seen, residual, 0), sites.means[at, -1] - points[:, 0]
    excess = np.square(explained).sum(axis=1) / n + level_gap**2
    squares = np.square(residual - explained).sum(axis=1)

    dof = (sites.rows[at] - rank) * n / sites.rows[at]
    spare = np.where(dof > 0, dof, np.nan)
    moderated = (squares + NOISE_ROWS * usual_noise) / (spare + NOISE_ROWS)
    own = ALLOWANCE * f_bound(rank, spare, tau) * squares / spare
    bound = np.maximum(own, f_bound(rank, spare + NOISE_ROWS, tau) * moderated) / n
    bound[np.isnan(bound)] = np.inf

    kept = np.sqrt(np.minimum(bound, excess) / np.maximum(excess, 1e-300))
    way = np.where(excess > bound, 1 - kept, 0)
    dual = vectors @ (explained / np.where(seen, values, 1))[:, :, None]
    step = (dual.transpose(0, 2, 1) @ unit / np.where(lengths > 0, lengths, 1))[:, 0]
    moved = points + way[:, None] * np.column_stack([level_gap, step])
    return moved, (np.sqrt(bound) + (1 - way) * np.sqrt(excess)) ** 2, rank


def _share_between(sites: Sites, within: Array) -> Array:
    """The share of each feature's variance that lies between groups, given that `within`."""
    between = np.maximum(sites.means[:, :-1].var(axis=0) - within * np.mean(1 / sites.counts), 0)
    return between / np.maximum(between + within, 1e-300)


def _new_group(hierarchy: Hierarchy, rho: Array, within: Array) -> Beliefs:
    """A new group's prior predictive law, with the slopes  mu + rho gamma.

    rho is how far one row shows its group's mean of each feature, and so hints at its level.
    With rho = 0 the slopes are those within the group.
    """
    sites, v, d = hierarchy.solved.sites, hierarchy.variances, len(hierarchy.origin)
    count = len(sites.domains)
    to_point = np.eye(d + 1, 2 * d + 1)
    to_point[1:, d + 1 :] = np.diag(rho)
    diagonal = np.append(v.level * v.site_level.mean(), v.slopes * v.site_slopes.mean())
    if not sites.centred:
        to_point[0], diagonal[0] = 0, 0
    covariance = to_point @ hierarchy.covariance @ to_point.T
    noise = np.mean(v.site_noise) + np.square(hierarchy.mean[d + 1 :]) @ (rho * within)
    if d > FULL_COVARIANCE:
        root, diagonal = np.zeros((d + 1, 0)), diagonal + covariance.diagonal()
    else:
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(np.maximum(values, 0))
    parts = hierarchy.origin, to_point @ hierarchy.mean, root, diagonal, noise, count - 1.0
    return Beliefs(*(np.asarray(part)[None] for part in parts))


def _in_user_units(beliefs: Beliefs, frame: Frame) -> Beliefs:
    """A column that varies nowhere gets the slope 0, with no variance."""
    unit = np.append(1, frame.shrink[:-1]) * frame.y_unit
    offsets = np.divide(
        beliefs.origins, frame.shrink[:-1], out=np.zeros_like(beliefs.origins), where=unit[1:] > 0
    )
    points = beliefs.points * unit
    points[:, 0] += frame.origin[-1]
    factors, diagonals = beliefs.factors * unit[:, None], beliefs.diagonals * unit**2
    noise = beliefs.noise * frame.y_unit**2
    return Beliefs(frame.origin[:-1] + offsets, points, factors, diagonals, noise, beliefs.dof)


def _of_fit(fit: Fit) -> Beliefs:
    frame, posterior = fit.frame, fit.posterior
    C, origin = posterior.low_rank, frame.origin[:-1]
    if C.settled is not None:  # a belief's diagonal applies in every direction
        C = LowRank(C.root(), np.zeros(len(C.diagonal)))
    absent = ((1 - frame.first_slope, 0),)
    unit = np.append(frame.y_unit, frame.slope_unit)
    factor = np.pad(C.factor, (*absent, (0, 0))) * unit[:, None]
    diagonal = np.pad(C.diagonal, absent) * unit**2
    point = np.append(fit.intercept + origin.dot(fit.coef), fit.coef)
    parts = origin, point, factor, diagonal, posterior.noise * frame.y_unit**2, posterior.dof
    return Beliefs(*(np.asarray(part)[None] for part in parts))


def _figures(fit: Fit) -> tuple[float, float, float, float]:
    certificate = fit.certified
    bound = np.inf if certificate.risk_bound is None else certificate.risk_bound
    return certificate.effective_rows, certificate.lean, bound, fit.account.expected_error
