"""Version 1 files with no spread, against what commit 3ea9dca wrote and gave on loading them."""

import json

import numpy as np
import pytest

from tests.tables.saved_files import FIXTURES
from transfer_cvx import load_model


@pytest.mark.parametrize("name", ["sparse-shift", "james-stein-weighted", "narrow-feature"])
def test_a_file_with_no_spread_keeps_its_intervals(name):
    recorded = json.loads((FIXTURES / "v1/posterior-record.json").read_text())[name]
    model = load_model(FIXTURES / f"v1/{name}.json")
    found = {
        "intervals": model.predict_interval(recorded.pop("X"), 0.9),
        "coef_intervals": model.coef_interval(0.9),
        "shares": model.result_.posterior.shares,
    }
    for part, numbers in recorded.items():
        np.testing.assert_allclose(found[part], numbers, 1e-8, err_msg=part)
