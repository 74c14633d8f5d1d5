"""Cross-validation that scores on the domain one cares about."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, KFold, TimeSeriesSplit
from sklearn.utils.metadata_routing import MetadataRequest

from transfer_cvx.data.arguments import check_rows
from transfer_cvx.data.frames import named_column
from transfer_cvx.data.labels import check_groups, check_times, group_codes, target_mask

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


class TargetKFold(BaseCrossValidator):
    """K-fold over the target rows, with the sources in every training set.

    With `sample_group`, whole groups are held out, and source rows of those groups do not train.
    With `sample_time`, each fold tests a block of times and trains on earlier target rows and
    the whole of the sources, as `TimeSeriesSplit` does. With both, times decide: the folds then
    forecast the groups at hand. A time or group that every target row shares is ignored.

    Parameters
    ----------
    n_splits : int
    target : label or None
        As in `TransferRegressor`.
    shuffle, random_state
        As in scikit-learn's `KFold`. Times are never shuffled.

    Notes
    -----
    With metadata routing on, the splitter receives `sample_domain`, `sample_group` and
    `sample_time` by itself. With it off, pass the domain labels as `groups`, or give
    `cv=list(splitter.split(X, sample_domain=labels, sample_group=patients))`.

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
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
        sample_group: Any = None,
        sample_time: Any = None,
    ) -> Iterator[Fold]:
        """Yield (train, test) row numbers, with only target rows in test."""
        labels = groups if sample_domain is None else sample_domain
        if labels is None:
            raise ValueError(
                "TargetKFold got no domain labels. Pass them as groups=, turn on metadata "
                "routing, or use cv=list(TargetKFold().split(X, sample_domain=labels))."
            )
        labels = named_column(X, "sample_domain", labels)
        sample_group = named_column(X, "sample_group", sample_group)
        sample_time = named_column(X, "sample_time", sample_time)
        check_rows(X, sample_domain=labels, sample_group=sample_group, sample_time=sample_time)
        n = np.shape(X)[0]
        in_target = target_mask(labels, n, self.target)
        if sample_time is not None:
            times = np.unique(check_times(sample_time, n), return_inverse=True)[1]
            if np.ptp(times[in_target]):
                yield from self._later(times, in_target)
                return
        if sample_group is not None:
            codes = group_codes(check_groups(sample_group, n))
            if np.ptp(codes[in_target]):
                yield from self._whole(codes, in_target, "groups")
                return
        yield from self._whole(np.arange(n), in_target, "rows")

    def _whole(
        self, codes: NDArray[np.intp], in_target: NDArray[np.bool_], noun: str
    ) -> Iterator[Fold]:
        """K-fold over the target's distinct codes. No row of a held-out code trains."""
        units = np.unique(codes[in_target])
        if len(units) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the {len(units)} target {noun}; lower it."
            )
        folds = KFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, chosen in folds.split(units):
            held_out = np.isin(codes, units[chosen])
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out & in_target)

    def _later(self, times: NDArray[np.intp], in_target: NDArray[np.bool_]) -> Iterator[Fold]:
        steps = np.unique(times[in_target])
        if len(steps) <= self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} needs {self.n_splits + 1} distinct target times, "
                f"but there are {len(steps)}; lower it."
            )
        for earlier, later in TimeSeriesSplit(self.n_splits).split(steps):
            train = ~in_target | np.isin(times, steps[earlier])
            yield np.flatnonzero(train), np.flatnonzero(in_target & np.isin(times, steps[later]))

    def get_n_splits(
        self,
        X: Any = None,
        y: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
        sample_group: Any = None,
        sample_time: Any = None,
    ) -> int:
        return self.n_splits

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_domain", "sample_group", "sample_time"):
            request.split.add_request(param=name, alias=True)
        return request
