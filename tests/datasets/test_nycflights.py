import numpy as np
import pandas as pd
import pytest

from transfer_cvx import load_flights, load_weather
from transfer_cvx.bench import BASIC_METHODS, run
from transfer_cvx.bench.suites import weather


@pytest.mark.parametrize(
    ("load", "response", "rows"), [(load_flights, "arr_delay", 3000), (load_weather, "humid", 2000)]
)
def test_arrays_are_the_bundled_table(load, response, rows):
    data = load()
    table = pd.read_csv(data.path)
    np.testing.assert_array_equal(data.X, table[list(data.feature_names)])
    np.testing.assert_array_equal(data.y, table[response])
    assert data.airport.tolist() == table.origin.tolist()
    assert table.origin.value_counts().to_dict() == {"EWR": rows, "JFK": rows, "LGA": rows}
    assert not table.isna().any(axis=None)


def test_transfer_beats_each_domain_and_pooling_on_the_weather():
    scenario = weather()
    assert scenario.split.cause == "rows"
    results = run([scenario], BASIC_METHODS, repeats=15)
    risk = {method: results.cell(scenario.name, method).mean for method in BASIC_METHODS}
    assert risk.pop("auto") < 0.7 * min(risk.values())
