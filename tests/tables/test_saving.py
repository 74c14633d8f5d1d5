import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.files_support import assert_same_moments, encoded, houses, write
from transfer_cvx import (
    Moments,
    Rows,
    TransferRegressor,
    load_model,
    load_moments,
    save_model,
    save_moments,
)
from transfer_cvx.cli.main import main
from transfer_cvx.linear.calibration import PaperConstants
from transfer_cvx.tables.documents import VERSION
from transfer_cvx.tables.prediction import predict_table

FIXTURES = Path(__file__).with_name("fixtures")
SOURCE, TARGET = houses(100, 1), houses(20, 2)
MOMENTS = Moments.from_arrays(encoded(SOURCE), SOURCE.price)


def fitted(rows=20, **parameters):
    target = Rows(encoded(TARGET[:rows]), TARGET.price[:rows]) if rows else None
    return TransferRegressor(**parameters).fit_moments(MOMENTS, target)


@pytest.mark.parametrize(
    ("rows", "parameters"),
    [
        (20, {"target": np.int64(3)}),
        (3, {"method": "weak"}),
        (0, {}),
        (20, {"method": "strong", "calibration": PaperConstants(0.1), "fit_intercept": False}),
        (20, {"bounds": ([0, -np.inf, 0, 0], [np.inf] * 4)}),
    ],
)
def test_a_reloaded_model_is_the_same_model(tmp_path, rows, parameters):
    model, X = fitted(rows, **parameters), encoded(SOURCE)
    save_model(model, tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    again = load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    if rows:
        np.testing.assert_allclose(again.predict_interval(X), model.predict_interval(X), 1e-12)
    assert (again.certificate_, again.get_params()) == (model.certificate_, model.get_params())


def test_a_reloaded_model_does_not_refit_without_its_constraints(tmp_path):
    model = fitted(constraints=lambda coef: [coef[0] == 0])
    save_model(model, tmp_path / "model.json")
    again = load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(again.coef_, model.coef_)
    with pytest.raises(ValueError, match="not saved"):
        again.fit(encoded(TARGET), TARGET.price)


def test_reloaded_moments_keep_every_digit(tmp_path):
    save_moments(MOMENTS, tmp_path / "site.json")
    np.testing.assert_equal(vars(load_moments(tmp_path / "site.json")), vars(MOMENTS))


def test_only_fitted_models_and_moments_are_saved(tmp_path):
    with pytest.raises(ValueError, match="fitted TransferRegressor"):
        save_model(TransferRegressor(), tmp_path / "model.json")
    with pytest.raises(ValueError, match="takes Moments"):
        save_moments(fitted(), tmp_path / "site.json")


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("model", lambda d: d.pop("result")),
        ("model", lambda d: d["result"].update(intercept="nan")),
        ("model", lambda d: d["result"]["coef"]["values"].pop()),
        ("model", lambda d: d["encoding"]["terms"].pop()),
        ("model", lambda d: d["parameters"].update(colour="red")),
        ("moments", lambda d: d["moments"].update(count=0)),
        ("moments", lambda d: d["terms"].pop()),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, kind, damage):
    document = json.loads((FIXTURES / f"{kind}-v{VERSION}.json").read_text())
    damage(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        (load_model if kind == "model" else load_moments)(tmp_path / "bad.json")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_load(version):
    recorded = FIXTURES / f"predictions-v{version}.csv"
    found = predict_table(FIXTURES / f"model-v{version}.json", recorded, level=0.95)
    rows = pd.read_csv(recorded)
    np.testing.assert_allclose(found, rows.iloc[:, -3:], 1e-10)
    X = pd.get_dummies(rows.iloc[:, :3], prefix_sep="=", dtype=float)
    moments = load_moments(FIXTURES / f"moments-v{version}.json")
    assert_same_moments(moments, Moments.from_arrays(X, rows.price))


if __name__ == "__main__":
    # `python -m tests.tables.test_saving` writes the fixtures of a new format version.
    from contextlib import chdir
    from tempfile import TemporaryDirectory

    model, moments, predictions = (
        str(FIXTURES.resolve() / name.format(VERSION))
        for name in ("model-v{}.json", "moments-v{}.json", "predictions-v{}.csv")
    )
    with TemporaryDirectory() as folder, chdir(folder):
        source, target = write(SOURCE, "source.csv"), write(TARGET, "target.csv")
        main(["fit", "--source", source, "--target", target, "--y", "price", "-o", model])
        main(["summarize", target, "--y", "price", "-o", moments])
        main(["predict", model, target, "--interval", "-o", predictions])
