import numpy as np
import pytest

from transfer_cvx.finite.stumps import Stump, Stumps


def problem(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 40))
    X = np.c_[rng.normal(size=n), rng.integers(0, 4, n), np.ones(n)][:, rng.permutation(3)]
    return X, rng.random(n) < 0.5, rng.random(n) < rng.choice([0, 0.3, 1], p=[0.1, 0.8, 0.1])


@pytest.mark.parametrize("seed", range(30))
def test_running_sums_match_enumeration_and_no_useful_stump_is_left_out(seed):
    X, y, is_target = problem(seed)
    stumps = Stumps.of(X, y, is_target)
    kept = np.array([stumps[at](X) != y for at in range(len(stumps.narrowness))])
    every = np.array(
        [
            Stump(feature, threshold, above)(X) != y
            for feature in range(3)
            for threshold in [-np.inf, *X[:, feature]]
            for above in (True, False)
        ]
    )
    assert (kept[None] <= every[:, None]).all(axis=2).any(axis=1).all()
    for scores, mask in ((stumps.source, ~is_target), (stumps.target, is_target)):
        losses, rows = kept[:, mask], max(mask.sum(), 1)
        assert len(np.unique(every[:, mask], axis=0)) <= scores.size
        assert scores.risks == pytest.approx(losses.sum(axis=1) / rows)
        for at in (0, len(kept) // 2, len(kept) - 1):
            assert scores.distances(at) == pytest.approx((losses != losses[at]).sum(axis=1) / rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_separates_neighbouring_floats(dtype):
    low = np.nextafter(dtype(1), dtype(2))
    X, y = np.array([[low], [np.nextafter(low, dtype(2))]]), np.array([False, True])
    stumps = Stumps.of(X, y, np.ones(2, bool))
    assert (stumps[int(stumps.target.risks.argmin())](X) == y).all()
