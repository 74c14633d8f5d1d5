"""Algorithms 1 and 2 on the likelihood-ratio sets of the target and the pooled sources."""

from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.family import Family
from transfer_cvx.data.loss import Loss, QuadraticLoss, RowLoss
from transfer_cvx.data.sample import Sample
from transfer_cvx.geometry import algorithms
from transfer_cvx.geometry.algorithms import WIDENING
from transfer_cvx.linear.assembly import pooled_report
from transfer_cvx.linear.certificate import SourceReport
from transfer_cvx.linear.glm.rule import Expanded
from transfer_cvx.linear.glm.sets import LikelihoodSet, row_loss, wilks_bound
from transfer_cvx.linear.sources import Sources

# Beyond this many numbers, the paper's algorithms take the sources' loss to second order.
MOST_CELLS = 1 << 24


def paper_rule(
    domains: Domains,
    sources: Sources,
    family: Family,
    target: LikelihoodSet,
    found: Expanded,
    usual: float,
) -> tuple[Array, list[SourceReport]]:
    """Algorithm 1 or 2, with all the sources as one."""
    frame, settings = target.allowed.frame, target.allowed.settings
    pooled, centred = sources.pooled(frame)
    samples = [rows for rows in domains.sources.values() if isinstance(rows, Sample)]
    loss: Loss
    if (
        len(samples) == len(domains.sources)
        and not centred
        and pooled.count * len(pooled.center) <= MOST_CELLS
    ):
        loss = RowLoss.stacked([row_loss(rows, family, frame) for rows in samples])
    else:
        information = pooled.count * usual / pooled.noise
        loss = QuadraticLoss(pooled.center, information * pooled.root.T @ pooled.root)
    inflation = max(usual, 1) * pooled.errors.inflation
    bound = wilks_bound(pooled.rank, pooled.count, inflation, settings.tau)
    source = LikelihoodSet.of(loss, bound, target.allowed, pooled.center)
    choice = algorithms.choose(settings.method, target, target.resized(1 / WIDENING), source)
    ends = target.best, source.best
    return choice.hypothesis, [
        pooled_report(domains, pooled, centred, choice, found.fit.root, *ends)
    ]
