import datetime as dt
import json
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from tests.tables.saved_files import FIXTURES, fit_groups, observe_groups
from transfer_cvx import load_model, save_model
from transfer_cvx.tables.saved.documents import VERSION

every_version = pytest.mark.parametrize(
    "saved",
    [FIXTURES / f"v{v}/groups.json" for v in range(2, VERSION + 1)],
    ids=lambda path: path.parent.name,
)
LABELS = [True, 2, 2**70, 2.5, "2", b"2", Decimal("3.10"), UUID(int=5), ("a", 1, (None,))]
LABELS += [dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 3), dt.time(3), dt.timedelta(1, 2, 3)]


@pytest.mark.parametrize("labels", [["alone"], [1, "1"], LABELS], ids=len)
def test_a_reloaded_model_is_the_same_model(tmp_path, labels):
    model = fit_groups(labels, tau=0.1, fit_intercept=len(labels) != 2)
    save_model(model, tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    again = load_model(tmp_path / "model.json")
    assert observe_groups(again) == observe_groups(model)
    assert again.get_params() == model.get_params()


def test_labels_come_back_equal_or_are_refused(tmp_path):
    labels = [pd.Timestamp("2024-01-02", tz="UTC"), np.int64(3)]
    save_model(fit_groups(labels), tmp_path / "model.json")
    assert set(load_model(tmp_path / "model.json").groups_) == set(labels)
    with pytest.raises(ValueError, match=r"Period.* cannot be saved"):
        save_model(fit_groups([pd.Period("2024-01")]), tmp_path / "model.json")


@every_version
@pytest.mark.parametrize("saved_again", [False, True])
def test_the_fixture_gives_what_its_writer_computed(tmp_path, saved, saved_again):
    model = load_model(saved)
    if saved_again:
        save_model(model, tmp_path / "again.json")
        model = load_model(tmp_path / "again.json")
    found, record = (
        observe_groups(model),
        json.loads(saved.with_name("groups-record.json").read_text()),
    )
    assert (found["labels"], found["certificates"]) == (record["labels"], record["certificates"])
    assert "common coefficient" in model.summary()
    for key in ("predictions", "intervals", "coef_intervals"):
        np.testing.assert_allclose(found[key], record[key], rtol=1e-9)


@every_version
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda groups: groups.pop("leans"), "lacks the key '.*leans'"),
        (lambda groups: groups["labels"].pop(), "differ in size"),
        (lambda groups: groups["labels"][0].update(type="set"), "not a type of label"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, saved, damage, message):
    document = json.loads(saved.read_text())
    damage(document.get("result", document)["groups"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path / "model.json")
