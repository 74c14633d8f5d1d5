"""A finite class as one domain's rows see it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._typing import Array
from transfer_cvx.data.containers import BLOCK_CELLS


class Scores(Protocol):
    """All that confidence sets need of the losses, so that these need never be stored."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """The number of hypotheses that a union bound must pay for."""

    @property
    def risks(self) -> Array:
        """Each candidate's mean loss, in units of the range of the losses."""

    def distances(self, index: int) -> Array:
        """Each candidate's mean squared difference in loss from candidate `index`."""


@dataclass(frozen=True)
class LossTable:
    """Losses of shape (rows, candidates), with their column `means`, in units of `scale`."""

    losses: NDArray[Any]
    means: Array
    scale: float

    @property
    def rows(self) -> int:
        return len(self.losses)

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def risks(self) -> Array:
        return self.means / self.scale

    def distances(self, index: int) -> Array:
        total = np.zeros(self.size)
        reference = self.losses[:, index, None].astype(np.float64)
        for rows, columns in tiles(self.losses):
            gap = self.losses[rows, columns] - reference[rows]
            # This binds on unbounded losses only, where one huge loss would otherwise add so
            # much variance that the candidate who made it could never be ruled out.
            np.minimum(gap, self.scale, out=gap)
            gap /= self.scale
            total[columns] += np.einsum("ij,ij->j", gap, gap)
        return total / max(self.rows, 1)


def tiles(table: NDArray[Any]) -> list[tuple[slice, slice]]:
    """Pieces of a table that fit in cache and follow its layout in memory."""
    if table.flags.f_contiguous and not table.flags.c_contiguous:
        return [(rows, columns) for columns, rows in tiles(table.T)]
    step = max(BLOCK_CELLS // table.shape[1], 1)
    return [(slice(start, start + step), slice(None)) for start in range(0, len(table), step)]
