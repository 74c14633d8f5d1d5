"""The default rule for a likelihood: expand it about the answer, weigh, and repeat."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.data.errors import ErrorProfile
from transfer_cvx.data.family import Family
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.working import Expansion
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow import Weigher
from transfer_cvx.linear.narrow.anchors import Anchors
from transfer_cvx.linear.noise import discounted
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic

# The narrow rule's priors are in units of the noise. This variance of the linear predictor stands
# in for it. Intervals must also cover shifts too small to detect, so they take a larger one.
UNIT, DOUBTFUL_UNIT = 0.25, 8.0
KNOWN_DOF = 1e6
# The sources' dispersion counts as this many of the target's rows, up to a multiple of its own.
DISPERSION_ROWS, MOST_DISPERSED = 10, 10.0
# Steps are root mean squares of the linear predictor. After a NEAR one, the anchors are kept.
MOST_ROUNDS, SETTLED, ROUGHLY, NEAR, LONGEST = 20, 0.03, 0.2, 0.5, 1.5
# An expansion about shrunk slopes overstates the information. WIDER was set by simulation.
FEWEST_DOF, WIDER = 4, 1.25


@dataclass(frozen=True)
class TargetLikelihood:
    """The target's rows, and what the sources suggest of their errors."""

    rows: Sample
    family: Family
    frame: Frame
    usual_dispersion: float
    usual_errors: ErrorProfile

    def expanded(self, point: Array, unit: float, cautious: bool = True) -> "Expanded":
        """Rows of information  I = sum weight v / phi  are worth I unit rows of noise `unit`."""
        about = Expansion(self.family, *self.frame.coefficients(point), cautious)
        rows = about.working(self.rows)
        moments = summarise([rows])[0]
        fit = discounted(Quadratic.of(moments, self.frame), self.frame, rows, self.usual_errors)
        dispersion = self._dispersion(moments.weight * fit.residual, fit.count - fit.rank)
        worth = unit * moments.weight / (dispersion * rows.weight_effect)
        known = replace(fit, count=worth, dof=KNOWN_DOF, squares=KNOWN_DOF * unit, exact=False)
        known = replace(known, known_noise=True, weight_effect=1.0)
        return Expanded(known, dispersion, rows.weight_effect)

    def _dispersion(self, pearson: float, dof: float) -> float:
        """Pearson's estimate, raised towards the sources' as far as its rows allow, and to 1."""
        if not self.family.dispersed:
            return 1.0
        if dof < 1:
            return max(self.usual_dispersion, 1.0)
        own = pearson / dof
        usual = np.clip(self.usual_dispersion, own, MOST_DISPERSED * max(own, 1.0))
        return max(float(pearson + DISPERSION_ROWS * usual) / (dof + DISPERSION_ROWS), 1.0)


class Expanded(NamedTuple):
    """The target's likelihood to second order, its dispersion and its weights' design effect."""

    fit: Quadratic
    dispersion: float
    weight_effect: float


def estimate(
    target: TargetLikelihood, weigher: Weigher, start: Array
) -> tuple[Posterior, Expanded]:
    """The answer, with the mean square error about it that the doubtful prior expects.

    The law has heavier tails than a Gaussian where the rows hold little information.
    """
    posterior, found, anchors = _settled(target, weigher, start, UNIT, SETTLED)
    # Working rows show too little of how sites vary for intervals to rest on it.
    anchors = [(replace(anchor, variances=None), odds) for anchor, odds in anchors]
    doubtful = _settled(target, weigher, posterior.mean, DOUBTFUL_UNIT, ROUGHLY, anchors)[0]
    gap, dof = doubtful.mean - posterior.mean, FEWEST_DOF + found.fit.effective_count / UNIT
    covariance = WIDER * (doubtful.dense + np.outer(gap, gap))
    return replace(posterior, covariance=covariance, noise=found.dispersion, dof=dof), found


def _settled(
    target: TargetLikelihood,
    weigher: Weigher,
    point: Array,
    unit: float,
    settled: float,
    anchors: Anchors | None = None,
) -> tuple[Posterior, Expanded, Anchors]:
    """The fixed point of  point -> the posterior mean, given the expansion about that point."""
    before, part = 0 * point, 1.0
    for _ in range(MOST_ROUNDS):
        found = target.expanded(point, unit)
        posterior, chosen = weigher.weigh(found.fit, anchors)
        step = posterior.mean - point
        seen = found.fit.root.dot(step)
        if (size := float(np.linalg.norm(seen))) < settled:
            break
        anchors = chosen if size < NEAR else anchors
        # A step that undoes most of the last one is the start of a cycle.
        last = found.fit.root.dot(before)
        part /= 2 if seen.dot(last) < -0.5 * last.dot(last) else 1
        before = step * min(LONGEST / size, part)
        point = point + before
    else:
        posterior = replace(posterior, mean=point)
    return posterior, found, chosen
