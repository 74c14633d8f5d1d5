"""Sources too small for an intercept each, which would use up their rows."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse

from transfer_cvx._typing import Matrix
from transfer_cvx.data.evidence import Evidence

FEWEST_APART = 4


def merge_tiny(sources: Sequence[Evidence]) -> tuple[list[Evidence], Matrix]:
    """The sources, with the tiny ones as a last one; and each given source's part of each."""
    sizes = np.array([max(len(source.y), source.count) for source in sources])
    apart = sizes >= FEWEST_APART
    merged = list(compress(sources, apart))
    place = np.where(apart, np.cumsum(apart) - 1, len(merged))
    if not apart.all():
        merged.append(Evidence.joined(list(compress(sources, ~apart))))
    parts = sizes / np.bincount(place, sizes)[place], (np.arange(len(sources)), place)
    return merged, sparse.csr_array(parts, shape=(len(sources), len(merged)))
