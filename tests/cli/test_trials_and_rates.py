import json

import numpy as np
import pandas as pd
import pytest

from tests.files_support import sites, write
from transfer_cvx import TransferLogisticRegression
from transfer_cvx.data import probe
from transfer_cvx.tables.features import tally
from transfer_cvx.tables.files import delimited
from transfer_cvx.tables.prediction import predict_table

SOURCE, TARGET = sites(1, 1200, 1), sites(1, 40, 2)
FILES, FEATURES = "--source source.csv --target target.csv", "--features area slope city"
TRIALS = "--y passed --trials sat"
COUNTS, RATES = "--y visits --exposure years", "--y rate --family poisson --weight years"


@pytest.fixture
def run(run):
    write(SOURCE, "source.csv")
    write(TARGET, "target.csv")
    return run


def coefficients(run, arguments):
    record = json.loads(run(f"fit {arguments} {FEATURES} --json").out)
    return [record["intercept"], *record["coefficients"].values()]


def test_trials_give_the_estimators_fit(run):
    both, domain = pd.concat([SOURCE, TARGET]), np.repeat([1, -1], [len(SOURCE), len(TARGET)])
    X = both[["area", "slope", "city"]]
    model = TransferLogisticRegression().fit(X, both.passed, domain, trials=both.sat)
    assert "passed successes out of sat" in run(f"fit {FILES} {TRIALS} {FEATURES} -o m.json").out
    expected = np.column_stack([model.predict_proba(X[:9])[:, 1], model.predict_interval(X[:9])])
    np.testing.assert_allclose(
        predict_table("m.json", write(X[:9], "new.csv"), 0.95), expected, 1e-6
    )


@pytest.mark.parametrize(("roles", "alike"), [(TRIALS, TRIALS), (RATES, COUNTS)])
def test_every_way_to_give_the_source_agrees(run, monkeypatch, roles, alike):
    unused = SOURCE[:3].assign(passed=None, sat=0, visits=None, rate=None)
    write(source := pd.concat([unused, SOURCE]), "source.csv")
    write(pd.concat([source, TARGET.assign(site=1)]), "both.csv")
    expected = coefficients(run, f"{FILES} {alike}")
    np.testing.assert_allclose(coefficients(run, f"{FILES} {roles}"), expected, 1e-3, 1e-5)
    run(f"summarize source.csv {roles} {FEATURES} -o held.json")
    monkeypatch.setattr(tally, "SOURCE_CELLS", 0)
    monkeypatch.setattr(probe, "MOST_ROWS", 512)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 14)
    run(f"summarize source.csv {roles} {FEATURES} -o streamed.json")
    summaries = [FILES.replace("source.csv", name) for name in ("held.json", "streamed.json")]
    for files in (FILES, "both.csv --domain site --target-label 1", *summaries):
        found = coefficients(run, f"{files} {roles}")
        assert found != expected
        np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.01)


def test_compare_scores_rates_as_counts_and_trials_one_by_one(run):
    def means(roles):
        record = json.loads(
            run(f"compare {FILES} {roles} {FEATURES} --sizes 20 --repeats 2 --json").out
        )
        return {cell["method"]: cell["mean"] for cell in record["results"]}

    assert means(RATES) == pytest.approx(means(COUNTS), rel=1e-3)
    chance = 1 / (1 + np.exp(1 - TARGET.area / 3000 + TARGET.slope / 2))
    entropy = -chance * np.log(chance) - (1 - chance) * np.log(1 - chance)
    assert means(TRIALS)["auto"] == pytest.approx(np.average(entropy, weights=TARGET.sat), rel=0.1)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("sat", 0, "is not a whole number of trials"),
        ("sat", 40.5, "is not a whole number of trials"),
        ("sat", None, "is not a whole number of trials"),
        ("passed", 0.25, "not a share"),
        ("passed", -1, "is not a number of successes"),
        ("passed", 31, "is more than the row's trials in 'sat'"),
    ],
)
def test_a_bad_cell_is_named(run, column, value, message):
    write(TARGET.assign(**{column: TARGET[column].mask(TARGET.index == 6, value)}), "target.csv")
    error = run(f"fit {FILES} {TRIALS} {FEATURES}", 1).err
    assert [part for part in ("target.csv", column, "row 7", message) if part not in error] == []


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (f"{TRIALS} --exposure years", "give one of them"),
        (f"{TRIALS} --family poisson", "--trials goes with --family binomial"),
        (f"{TRIALS} --log-y", "--log-y goes with least squares"),
        (f"{TRIALS} --weight sat", "two roles"),
        ("--y passed --family binomial", "give --trials"),
    ],
)
def test_options_that_contradict_are_refused(run, roles, message):
    assert message in run(f"fit {FILES} {roles} {FEATURES}", 1).err


def test_a_summary_of_words_does_not_say_which_is_a_success(run):
    write(SOURCE.assign(passed=SOURCE.sold), "words.csv")
    run(f"summarize words.csv --y passed {FEATURES} -o site.json")
    assert "has the classes" in run(f"fit --source site.json --target target.csv {TRIALS}", 1).err
