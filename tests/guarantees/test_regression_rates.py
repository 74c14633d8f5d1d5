"""Remark 10's rates, as slopes of Algorithm 1's median risk on logarithmic axes."""

import numpy as np
import pytest

from transfer_cvx.bench import METHODS, Simulation, Sweep, run

USELESS = Simulation("useless source", n_source=300, n_features=5, shift=25)
COVARIATE = Simulation("covariate shift", n_target=30, n_features=5, covariance_ratio=3)


@pytest.mark.parametrize(
    "sweep",
    [
        Sweep(USELESS, "n_target", [50, 400, 3200]),
        Sweep(COVARIATE, "n_source", [300, 2000, 15_000]),
    ],
    ids=lambda sweep: sweep.parameter,
)
def test_remark_10_risk_falls_as_one_over_the_rows(sweep):
    cells = run([sweep], {"weak": METHODS["weak"]}, repeats=60).cells
    slope = np.polyfit(np.log(sweep.values), np.log([cell.median for cell in cells]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.12)
