import numpy as np
import pandas as pd

from transfer_cvx.datasets import load_flights


def test_arrays_are_the_bundled_table():
    flights = load_flights()
    table = pd.read_csv(flights.path)
    np.testing.assert_array_equal(flights.X, table[list(flights.feature_names)])
    np.testing.assert_array_equal(flights.y, table.arr_delay)
    assert flights.airport.tolist() == table.origin.tolist()
    assert table.origin.value_counts().to_dict() == {"EWR": 3000, "JFK": 3000, "LGA": 3000}
    assert not table.isna().any(axis=None)
