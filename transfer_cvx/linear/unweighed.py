"""The posterior behind the intervals of a fit by the paper's algorithms."""

from dataclasses import dataclass

import numpy as np

from transfer_cvx.linear import narrow
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.quadratic import Quadratic


@dataclass(frozen=True)
class Unweighed:
    """The domains of a fit whose rule made no posterior, kept until intervals ask for one."""

    target: Quadratic
    source: Quadratic | None

    def posterior(self, frame: Frame) -> Posterior:
        """The classical one for a well-determined lone domain, and else the default rule's."""
        target = self.target
        if self.source is None and target.dof and target.rank == frame.rank:
            return Posterior(
                target.center,
                target.covariance,
                target.noise.variance * target.row_noise,
                target.dof,
                np.zeros(0),
            )
        return narrow.estimate(target, narrow.Weigher.of(frame, self.source))
