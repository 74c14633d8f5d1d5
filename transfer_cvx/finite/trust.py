"""The default rule for a finite class: weigh the source by how well it explains the target.

With z(h) the z-score by which candidate h trails a domain's leader, and t the trust in the source:

    prior       pi_t(h) = exp(-t z_P(h)^2 / 2) / sum_g exp(-t z_P(g)^2 / 2)
    likelihood  L(h)    = exp(-2 z_Q(h)^2)
    trust       t*      = the median of  p(t) ~ sum_h pi_t(h) L(h),  over TRUSTS
    choice              = the member of the target's set with the greatest  pi_t*(h) L(h)

The rule is ours, and docs/finite-derivations.md gives its reasons.
"""

import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.finite.calibration import Standings

# Equally likely beforehand. Each step doubles the source's standard errors.
TRUSTS = (0.0, 1 / 16, 1 / 4, 1.0)
MOST_Z = 1e100  # its square must stay finite


def weigh(source: Standings, target: Standings) -> tuple[float, Array]:
    """The trust t*, and the evidence against each candidate:  -log(pi_t* L)  less a constant."""
    theirs, ours = squared_z(source) / 2, 2 * squared_z(target)
    trust = float(source.rows > 0)
    if source.rows and target.rows:
        # Each domain's leader has z = 0, so no sum underflows at t = 0.
        likelihood, priors = np.exp(-ours), (np.exp(-t * theirs) for t in TRUSTS)
        evidence = np.cumsum([prior.dot(likelihood) / prior.sum() for prior in priors])
        # Rows that favour no trust over another leave exactly 1/2 here, but for rounding.
        trust = TRUSTS[int(np.searchsorted(evidence / evidence[-1], 0.5 + 1e-9))]
    return trust, ours + trust * theirs


def squared_z(standings: Standings) -> Array:
    """z^2 = n excess^2 / distance,  for each candidate against the sample's best."""
    spread = np.sqrt(np.where(standings.distance > 0, standings.distance, 1.0))
    return standings.rows * (np.minimum(standings.excess, MOST_Z * spread) / spread) ** 2
