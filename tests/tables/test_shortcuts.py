"""The quick ways to profile a column and to outline a domain agree with the full ones."""

import numpy as np
import polars as pl
import pytest

from transfer_cvx.data.cells import GAP, Cells, Columns, Labels
from transfer_cvx.data.sample import Rows
from transfer_cvx.tables.features.outline import Outline
from transfer_cvx.tables.features.tally import Tally
from transfer_cvx.tables.files.profile import decimal_mark, profile_numbers, profile_text
from transfer_cvx.tables.files.text import MISSING


def test_numbers_have_the_profile_of_their_text():
    plain = {
        "fractions": [0.5, 0.5, -2.25, None, 3.0],
        "codes": [10000, 99999, 10000, None, -999],
        "counts": [0, 9, 10, -3, 10],
        "floats": [100.0, 200.0, 300.0, 300.0, None],
        "written": ["1.5", "20", None, "-0.25", "1.5"],
    }
    others = {
        "long": [2**60 + at for at in range(5)],
        "zeros": ["01", "1", "02", "2", "3"],
        "words": ["1.5", "NA", "2", "3", "4"],
    }
    frame = pl.DataFrame(plain | others)
    quick, full = profile_numbers(frame, [-999.0]), profile_text(frame, MISSING | {"-999"})
    assert list(quick) == list(plain)
    for name in plain:
        assert vars(quick[name]) == vars(full[name]) | {"gap": ""}, name


@pytest.mark.parametrize(("later", "mark"), [("2.5", "."), ("2,5", ","), ("1.234.567", ",")])
def test_later_rows_can_outvote_a_point_in_the_first(later, mark):
    assert decimal_mark(pl.DataFrame({"x": ["1.5"] * 150 + [later] * 500}), ",") == mark


def test_an_outline_has_the_means_of_a_tally():
    rng = np.random.default_rng(0)
    numbers, weights = rng.normal(size=(50, 4)), rng.uniform(1, 3, 50)
    numbers[:, 1], numbers[:, 2], numbers[::7, :2] = 5.0, np.nan, np.nan
    labels = [
        Labels([GAP, "a", "b", "c"], rng.integers(3, size=50)),
        Labels(["a"], np.zeros(50, int)),
    ]
    cells = Cells(Columns(tuple("pqrs"), ("t", "u")), numbers, labels)
    tally = Tally(cells.columns, is_target=True, missing=MISSING)
    tally.add(Rows(cells, np.zeros(50), weights), 0)
    full, quick = tally.finish(), Outline.of(cells, weights)
    assert quick.terms == full.terms
    np.testing.assert_allclose(quick.mean, full.mean, atol=1e-12)
    assert quick.varies().tolist() == full.varies().tolist()
