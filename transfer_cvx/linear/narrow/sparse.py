"""The search for a shift confined to a few coefficients."""

from dataclasses import replace

import numpy as np

from transfer_cvx._linalg import whitener
from transfer_cvx.linear.narrow.priors import FACTORS, INTERCEPTS, TYPICAL_SIZE
from transfer_cvx.linear.narrow.update import TEMPER, Likelihood, Prior
from transfer_cvx.linear.quadratic import Quadratic

# One coefficient's own shift: its variance, the odds that there is any, and the most there are.
SLAB, ODDS, MOST = 0.3, 0.03, 8
# A coefficient is freed when it gains this many times the cost of having searched for it.
MARGIN = 1.5
# A feature that varies this many times less in the target sample than in the source is one whose
# tails the sample missed. Its slope there says little about its slope overall.
UNSEEN = 2.0


def with_sparse_shift(
    prior: Prior, source: Quadratic, target: Quadratic, likelihood: Likelihood
) -> Prior | None:
    """`prior` with a few coefficients set free, if forward selection finds any that call for it.

    In rows whitened under a typical shift, r is the residual and u_j feature j's column. Giving
    its slope the further variance SLAB takes (u_j'r)^2 / q_j from the misfit r'r and adds
    log(SLAB q_j) to the log determinant, with  q_j = u_j'u_j + 1 / SLAB.
    """
    d, design = len(source.slopes), likelihood.design
    unit_slopes = source.lift(np.eye(d))
    typical = prior.fixed + TYPICAL_SIZE * prior.shape
    typical += prior.directions * (INTERCEPTS[2], FACTORS[1]) @ prior.directions.T
    white = whitener(design @ typical @ design.T)
    U = white @ design @ unit_slopes
    r = white.dot(likelihood.response - design.dot(prior.mean))
    scores, misfit, q = r.dot(U), r.dot(r), np.square(U).sum(axis=0) + 1 / SLAB

    allowed = target.feature_covariance.diagonal() * UNSEEN > source.feature_covariance.diagonal()
    chosen: list[int] = []
    cholesky, cost = np.zeros((0, d)), -np.log(ODDS)
    while len(chosen) < min(d // 2, MOST):
        evidence = likelihood.log_marginal(misfit - scores**2 / q, np.log(q * SLAB))
        best = int(np.where(allowed, evidence, -np.inf).argmax())
        search = TEMPER * np.log(d / (len(chosen) + 1))
        gain = evidence[best] - likelihood.log_marginal(misfit, 0.0)
        if not allowed[best] or gain < MARGIN * search:
            break
        # One step of a Cholesky factorisation conditions the other columns on this one.
        pivot = np.sqrt(q[best])
        row = (U[:, best].dot(U) - cholesky[:, best].dot(cholesky)) / pivot
        step = scores[best] / pivot
        misfit, scores, q = misfit - step**2, scores - row * step, np.maximum(q - row**2, 1 / SLAB)
        cholesky = np.vstack([cholesky, row])
        allowed[best] = False
        cost += search
        chosen.append(best)
    if not chosen:
        return None
    fixed = prior.fixed + SLAB * unit_slopes[:, chosen] @ unit_slopes[:, chosen].T
    return replace(prior, fixed=fixed, log_weights=prior.log_weights - cost)
