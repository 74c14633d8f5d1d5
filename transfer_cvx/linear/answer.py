"""What a rule hands back, in its frame."""

from collections.abc import Sequence
from typing import NamedTuple

from transfer_cvx._later import Later
from transfer_cvx._typing import Array
from transfer_cvx.geometry.algorithms import Overlap
from transfer_cvx.geometry.ellipsoid import Ellipsoid
from transfer_cvx.linear.account import Background
from transfer_cvx.linear.certificate import SourceReport, TargetReport
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow.background import Compared
from transfer_cvx.linear.posterior import Posterior
from transfer_cvx.linear.unweighed import Unweighed

Belief = Posterior | Unweighed | None


class Answer(NamedTuple):
    """A `point`, and each domain's report. The rest is as in `Fit`."""

    point: Array
    frame: Frame
    belief: Belief
    target: TargetReport
    sources: Sequence[SourceReport]
    basis: Compared | Background
    free_slopes: Array | None = None
    target_set: Ellipsoid | None = None
    source_set: Ellipsoid | None = None
    overlaps: Later[dict[int, Overlap[Array]]] | None = None
