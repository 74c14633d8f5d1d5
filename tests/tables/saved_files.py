"""The fixtures: a small file for every route, beside a record of what its writer computed.

`python -m tests.tables.saved_files` rewrites those of the format version that the package writes.
Those of a released version are never rewritten. Only the public API is used, so that they
show what a user of that release had.
"""

import json
from contextlib import chdir
from datetime import date
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory

import numpy as np

from tests.files_support import encoded, houses, outcomes, sites, write
from transfer_cvx import (
    GroupTransferRegressor,
    Moments,
    Rows,
    TransferRegressor,
    load_model,
    save_model,
    save_moments,
)
from transfer_cvx.cli.main import main
from transfer_cvx.tables.saved.documents import VERSION

FIXTURES = Path(__file__).resolve().with_name("fixtures")
SOURCE, TARGET = houses(100, 1), houses(20, 2)
MOMENTS = Moments.from_arrays(encoded(SOURCE), SOURCE.price)
# Features, each source's rows, the target's rows, and the estimator's arguments.
CASES = {
    "narrow": (3, [60], 12, {}),
    "several-sources": (3, [60, 40, 30], 12, {}),
    "strong": (3, [60, 40], 12, {"method": "strong", "calibration": "paper"}),
    "weak-no-intercept": (3, [60], 12, {"method": "weak", "fit_intercept": False}),
    "weak-few-rows": (3, [60], 3, {"method": "weak"}),
    "lone": (3, [], 12, {}),
    "lone-few-rows": (3, [], 3, {}),
    "constant-column": (4, [60], 12, {}),
    "no-target": (3, [60], 0, {}),
    "constrained": (3, [60], 12, {"bounds": (0, [0.5, np.inf, np.inf])}),
    "blend": (32, [8], 5, {}),
    "wide-with-sets": (60, [3], 3, {}),
    "wide": (200, [3], 3, {}),
    "wide-no-intercept": (200, [3], 3, {"fit_intercept": False}),
}
LIKELIHOODS = {
    "logistic": ["--y", "sold", "--drop", "years", "visits"],
    "poisson": ["--y", "visits", "--exposure", "years", "--drop", "sold"],
}
# What format version 3 was the first to hold.
SINCE_VERSION_3 = {
    "groups-logistic": "--every-domain --y sold",
    "groups-log": "--every-domain --y cost --log-y",
    "trials": "--target-label 0 --y passed --trials sat",
}


def folders(since):
    return [FIXTURES / f"v{version}" for version in range(since, VERSION + 1)]


def draw(rng, rows, features, constant=()):
    """Rows whose columns differ in origin and unit, so that a wrong change of frame shows."""
    X = rng.normal(size=(rows, features))
    X[:, list(constant)] = 1.0
    y = 40 + 7 * (X[:, :3] @ [2.0, -1.0, 0.5] + rng.normal(size=rows))
    return Rows((X + 2) * np.geomspace(0.5, 20, features), y)


def fit_case(name):
    features, sources, target, parameters = CASES[name]
    rng = np.random.default_rng(0)
    constant = range(3, min(features, 4))  # a fourth column does not vary until predictions
    return TransferRegressor(**parameters).fit_moments(
        [draw(rng, rows, features, constant) for rows in sources],
        draw(rng, target, features, constant) if target else None,
    )


def observe(model):
    """What a user can see of a model: its certificate, and the rest as named arrays."""
    X = draw(np.random.default_rng(1), 4, model.n_features_in_).X
    numbers = {"predictions": model.result_.predict(X)}
    if model.certificate_.target_rows:
        numbers["intervals"] = model.result_.predict_interval(X, 0.9)
        numbers["coef_intervals"] = model.coef_interval(0.9)[:10]
    for name in ("target_set_", "inner_target_set_", "source_set_"):
        if region := getattr(model, name):
            points = np.random.default_rng(2).normal(size=(4, len(region.center)))
            numbers[name] = [region.bound, *map(region.squared_distance, points)]
    return {
        "certificate": json.loads(json.dumps(model.certificate_.to_dict())),
        "numbers": {name: np.array(values).tolist() for name, values in numbers.items()},
    }


def fit_groups(labels, **parameters):
    X, y, *_ = draw(np.random.default_rng(0), 12 * len(labels), 3)
    domain = np.tile(np.fromiter(labels, object), 12)
    return GroupTransferRegressor(**parameters).fit(X, y, domain)


def observe_groups(model):
    domain = np.fromiter([*model.groups_, "never seen"], object)
    X = draw(np.random.default_rng(1), len(domain), 3).X
    certificates = [certificate.to_dict() for certificate in model.certificates_.values()]
    return {
        "labels": list(map(repr, model.groups_)),
        "certificates": json.loads(json.dumps(certificates)),
        "predictions": model.predict(X, domain).tolist(),
        "intervals": model.predict_interval(X, domain, 0.9).tolist(),
        "coef_intervals": model.coef_interval(0.9).tolist(),
    }


def write_likelihoods(folder):
    """For each family: a site's summary, a model fitted from it, and that model's predictions."""
    source, target = write(outcomes(100, 1), "source.csv"), write(outcomes(20, 2), "target.csv")
    for name, roles in LIKELIHOODS.items():
        model, site = str(folder / f"{name}.json"), f"{name}-moments.json"
        main(["summarize", source, *roles, "-o", site])
        main(["fit", "--source", site, "--target", target, *roles, "-o", model])
        main(["predict", model, target, "--interval", "-o", str(folder / f"{name}.csv")])
        copy(site, folder)


def write_sites(folder):
    """Each model of `SINCE_VERSION_3`, and its predictions, which include a new site's."""
    table, new = write(sites(10, 20), "sites.csv"), write(sites(11, 1, 1), "new.csv")
    for name, roles in SINCE_VERSION_3.items():
        model, columns = str(folder / f"{name}.json"), ["--features", "area", "slope", "city"]
        main(["fit", table, "--domain", "site", *roles.split(), *columns, "-o", model])
        main(["predict", model, new, "--interval", "-o", str(folder / f"{name}.csv")])


def quoted(table):
    """`houses` with another model's predictions."""
    return table.assign(quote=(0.01 * table.area - 2 * np.tanh(table.slope)).round(2))


def write_outside(folder):
    """A model that adjusts a column of predictions, and its own predictions."""
    target, model = write(quoted(TARGET), "quoted.csv"), str(folder / "outside.json")
    main(["fit", "--target", target, "--y", "price", "--source-prediction", "quote", "-o", model])
    main(["predict", model, target, "-o", str(folder / "outside.csv")])


def write_fixtures(folder):
    folder.mkdir(exist_ok=True)
    model, moments = str(folder / "command.json"), str(folder / "command-moments.json")
    with TemporaryDirectory() as scratch, chdir(scratch):
        source, target = write(SOURCE, "source.csv"), write(TARGET, "target.csv")
        main(["fit", "--source", source, "--target", target, "--y", "price", "-o", model])
        main(["summarize", target, "--y", "price", "-o", moments])
        main(["predict", model, target, "--interval", "-o", str(folder / "predictions.csv")])
        write_likelihoods(folder)
        write_outside(folder)
        write_sites(folder)
    save_moments(MOMENTS, folder / "python-moments.json")
    record = {"command": observe(load_model(model))}
    for name in CASES:
        fitted = fit_case(name)
        save_model(fitted, folder / f"{name}.json")
        record[name] = observe(fitted)
    groups = fit_groups([*range(6), 2.5, "7", "Oslo", date(2024, 1, 31)])
    save_model(groups, folder / "groups.json")
    (folder / "groups-record.json").write_text(json.dumps(observe_groups(groups)) + "\n")
    (folder / "record.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    write_fixtures(FIXTURES / f"v{VERSION}")
