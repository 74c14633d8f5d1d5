"""The search for a shift confined to a few coefficients."""

from dataclasses import replace

import numpy as np

from transfer_cvx.geometry.linalg import whitener
from transfer_cvx.linear.narrow.accounts import FACTORS, INTERCEPTS, TYPICAL_SIZE, Slopes
from transfer_cvx.linear.narrow.update import TEMPER, Account, Evidence

# One coefficient's own shift: its variance, the odds that there is any, and the most there are.
SLAB, ODDS, MOST = 0.3, 0.03, 8
# A coefficient is freed when it gains this many times the cost of having searched for it.
MARGIN = 1.5
# A feature that varies this many times less in the target sample than in the source is one whose
# tails the sample missed. Its slope there says little about its slope overall.
UNSEEN = 2.0


def with_sparse_shift(account: Account, source: Slopes, evidence: Evidence) -> Account | None:
    """`account` with a few coefficients set free, if a greedy search finds any that call for it."""
    d, design = len(source.values), evidence.design
    columns = source.lift(np.eye(d))
    usual = account.fixed + TYPICAL_SIZE * account.shape
    usual += account.directions * (INTERCEPTS[2], FACTORS[1]) @ account.directions.T
    white = whitener(design @ usual @ design.T)
    seen = white @ design @ columns
    misfit = white.dot(evidence.response - design.dot(account.mean))
    pull, left, precision = misfit.dot(seen), misfit.dot(misfit), np.square(seen).sum(0) + 1 / SLAB
    spread = np.square(design[source.intercept :, source.intercept :]).sum(0) / evidence.count
    allowed = spread * UNSEEN > source.covariance.diagonal()
    chosen: list[int] = []
    taken, cost = np.zeros((0, d)), -np.log(ODDS)
    while len(chosen) < min(d // 2, MOST):
        gains = evidence.log_likelihood(left - pull**2 / precision, np.log(precision * SLAB))
        best = int(np.where(allowed, gains, -np.inf).argmax())
        search = TEMPER * np.log(d / (len(chosen) + 1))
        if not allowed[best] or gains[best] - evidence.log_likelihood(left, 0.0) < MARGIN * search:
            break
        # One step of a Cholesky factorisation conditions the other columns on this one.
        root = np.sqrt(precision[best])
        row, step = (seen[:, best].dot(seen) - taken[:, best].dot(taken)) / root, pull[best] / root
        left, pull = left - step**2, pull - row * step
        precision, taken = np.maximum(precision - row**2, 1 / SLAB), np.vstack([taken, row])
        allowed[best], cost = False, cost + search
        chosen.append(best)
    if not chosen:
        return None
    fixed = account.fixed + SLAB * columns[:, chosen] @ columns[:, chosen].T
    return replace(account, fixed=fixed, log_weights=account.log_weights - cost)
