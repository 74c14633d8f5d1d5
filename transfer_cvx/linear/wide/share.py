"""How much of the answer comes from the wide estimator."""

from collections.abc import Sequence

import numpy as np

_FEATURES = (30, 60)
_ROWS_PER_FEATURE = (4, 10)


def wide_share(source_counts: Sequence[int], target_count: int, n_features: int) -> float:
    """The weight of the wide estimator against the one that works from moments.

    It is 1 with at least 60 features and at most 4 rows per feature, 0 with at most 30
    features or at least 10 rows per feature, and continuous between.

    Examples
    --------
    >>> wide_share([200] * 5, 100, 500), wide_share([2000], 60, 20)
    (1.0, 0.0)
    """
    rows = sum(source_counts) + target_count
    many = np.interp(n_features, _FEATURES, (0, 1))
    return float(many * np.interp(rows / n_features, _ROWS_PER_FEATURE, (1, 0)))
