"""Cross-validation that scores on the domain one cares about."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, KFold
from sklearn.utils.metadata_routing import MetadataRequest

from transfer_cvx.data.labels import target_mask


class TargetKFold(BaseCrossValidator):
    """K-fold over the target rows; every source row is in every training set.

    Parameters
    ----------
    n_splits : int
    target : label or None
        As in `TransferRegressor`.
    shuffle, random_state
        As in scikit-learn's `KFold`.

    Notes
    -----
    With metadata routing on, the splitter receives `sample_domain` by itself. With it off, pass
    the labels as `groups`, or give `cv=list(splitter.split(X, sample_domain=labels))`.

    Examples
    --------
    >>> splits = TargetKFold(2).split([[0], [1], [2], [3]], sample_domain=[1, 1, -1, -1])
    >>> [(train.tolist(), test.tolist()) for train, test in splits]
    [([0, 1, 3], [2]), ([0, 1, 2], [3])]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        target: Hashable | None = None,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_splits = n_splits
        self.target = target
        self.shuffle = shuffle
        self.random_state = random_state

    def split(
        self, X: Any, y: Any = None, groups: Any = None, sample_domain: Any = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield (train, test) row numbers, with only target rows in test."""
        labels = groups if sample_domain is None else sample_domain
        if labels is None:
            raise ValueError(
                "TargetKFold got no domain labels. Pass them as groups=, turn on metadata "
                "routing, or use cv=list(TargetKFold().split(X, sample_domain=labels))."
            )
        n = np.shape(X)[0]
        rows = np.flatnonzero(target_mask(labels, n, self.target))
        if len(rows) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the {len(rows)} target rows; lower it."
            )
        folds = KFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, held_out in folds.split(rows):
            yield np.delete(np.arange(n), rows[held_out]), rows[held_out]

    def get_n_splits(
        self, X: Any = None, y: Any = None, groups: Any = None, sample_domain: Any = None
    ) -> int:
        return self.n_splits

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="sample_domain", alias=True)
        return request
