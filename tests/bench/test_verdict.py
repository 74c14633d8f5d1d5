from dataclasses import dataclass

import numpy as np
import pytest

from transfer_cvx import Rows
from transfer_cvx.bench import Holdout, Sweep, run
from transfer_cvx.bench.baselines import Linear
from transfer_cvx.bench.verdict import footnotes, recommendation, score_tables, verdict


@dataclass
class Off:
    """Predicts `usual`, and 1,000 on every `wild`-th draw. The truth is 0, with noise 1."""

    usual: float
    wild: int = 10**9
    calls: int = 0

    def __call__(self, draw):
        self.calls += 1
        return Linear(self.usual if self.calls % self.wild else 1e3, np.zeros(1))


def curve(ours, own, seed=0, n=2000, repeats=20, **rivals):
    X, y = np.random.default_rng(seed).standard_normal((2, n))
    sweep = Sweep(Holdout("h", {}, Rows(X[:, None], y), 10), "n_target", [10])
    return run([sweep], {"auto": ours, "target-only": own, **rivals}, repeats=repeats).cells


def test_a_wild_fit_swamps_the_mean_difference_but_not_the_verdict():
    cells = curve(Off(0), Off(0.5, wild=20))
    assert abs(cells[0].difference) < 2 * cells[0].difference_error
    assert cells[0].ratio.value == pytest.approx(1 / 1.25, rel=0.03)
    assert "auto beats target-only: RMSE -1" in verdict(cells)[0]
    assert ["!" in row[1] for row in score_tables(cells)[0].rows] == [False, True]
    assert "far worse" in footnotes(cells)[0]


def test_intervals_cover_equal_risks():
    ratios = [curve(Off(0.5), Off(-0.5), seed, 100, 4)[0].ratio for seed in range(100)]
    assert 0.88 <= np.mean([ratio.low < 1 < ratio.high for ratio in ratios]) < 1


@pytest.mark.parametrize(
    ("ours", "own", "pooled", "choice", "words"),
    [
        (Off(0), Off(1), Off(0), "auto", "the source helps"),
        (Off(0), Off(0), Off(1), "auto", "no clear gain"),
        (Off(0.5), Off(1), Off(0), "pooled", "% lower than that of auto"),
        (Off(0.5), Off(0), Off(0.3), "target-only", "rows alone"),
        (Off(0.5), Off(1), Off(0, wild=20), "auto", "No rival"),
        (Off(0.5), Off(1), Off(0.495), "auto", "No rival"),
        (Off(0, wild=20), Off(1), Off(1), "auto", "look for outliers"),
    ],
)
def test_recommendation(ours, own, pooled, choice, words):
    name, reason = recommendation(curve(ours, own, pooled=pooled))
    assert name == choice
    assert words in reason


def test_a_method_of_ones_own_can_be_recommended():
    name, why = recommendation(curve(Off(1), Off(1), mine=Off(0)))
    assert (name, why[:10]) == ("mine", "Use mine. ")
