import json
import re
from pathlib import Path

import pytest

from transfer_cvx.bench import METHODS, PROPOSITION_8_METHODS, USUAL_METHODS
from transfer_cvx.cli.main import main


def records_of(capsys, *options):
    assert main(["bench", "--repeats=2", "--jobs=1", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)["results"]


def test_default_table_has_the_papers_algorithms_and_real_data_in_100_columns(capsys):
    assert main(["bench", "--repeats", "2"]) == 0
    out = capsys.readouterr().out
    header = ["scenario", "Algorithm 1", "Algorithm 2", "auto", "source-only", "target-only"]
    assert re.split(" {2,}", out.splitlines()[1]) == header
    assert max(map(len, out.splitlines())) <= 100
    notes = " ".join(out.split("\n\n")[-1].split())
    assert "are the paper's, and their confidence sets are calibrated by us" in notes
    assert "auto, the library's default, is ours" in notes
    assert "exact excess log loss" in out
    assert "exact excess deviance" in out
    assert "flights from JFK" in out
    assert "failed" not in out


@pytest.mark.parametrize(
    ("options", "methods"),
    [
        ([], ["weak", "strong", "auto", "source-only", "target-only"]),
        (["--method", *USUAL_METHODS], list(USUAL_METHODS)),
        (["--full", "--method", "strong-paper", "weak", "weak"], ["strong-paper", "weak"]),
    ],
)
def test_json_has_the_chosen_methods_by_name_and_in_order(capsys, options, methods):
    assert [r["method"] for r in records_of(capsys, "--only", "identical", *options)] == methods


def test_a_scenario_runs_the_chosen_methods_that_it_has(capsys):
    options = ["--only", "logistic", "weather at JFK", "feature, regression"]
    records = records_of(capsys, *options, "--method", "weak-paper", "pooled", "strong")
    assert not any(r["failures"] for r in records)
    assert [(r["scenario"].split()[0], r["method"]) for r in records] == [
        *(("weather", name) for name in ("weak-paper", "pooled", "strong")),
        *(("logistic", name) for name in ("pooled", "strong")),
        ("spurious", "strong"),
    ]


def test_a_scenario_with_none_of_the_methods_is_named_and_notes_follow_the_methods(capsys):
    options = ["--only", "identical", "poisson", "--method", "weak-paper", "--details"]
    assert main(["bench", "--repeats=2", *options]) == 0
    out, err = capsys.readouterr()
    assert "poisson" in err
    assert "poisson" not in out
    assert "c0 = 1" in out
    assert "calibrated by us" not in out


def test_a_wide_table_continues_below_and_loses_no_column(capsys):
    assert main(["bench", "--full", "--jobs=1", "--repeats=2", "--only", "identical"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    headers = [re.split(" {2,}", line)[1:] for line in lines if line.startswith("scenario")]
    assert headers[0][-2:] == ["Alg. 1, Prop. 8", "Alg. 2, Prop. 8"]
    assert sum(map(len, headers)) == len(METHODS | PROPOSITION_8_METHODS)


def test_full_suite_has_no_failed_fit(capsys, tmp_path):
    assert (
        main(["bench", "--full", "--jobs=1", "--repeats=2", "--json", f"--csv={tmp_path}/a.csv"])
        == 0
    )
    records = json.loads(capsys.readouterr().out)["results"]
    assert [record for record in records if record["failures"]] == []
    assert {r["parameter"] for r in records} >= {"shift", "n_target", "n_source", "n_features"}
    assert len((tmp_path / "a.csv").read_text().splitlines()) == len(records) + 1


def test_only_finds_every_scenario_in_the_manual(capsys):
    page = (Path(__file__).parents[2] / "docs" / "benchmark.md").read_text("utf-8")
    table = page.split("## Scenarios")[1].split("##")[0]
    names = ", ".join(re.findall(r"^\| (.*?) \|", table, re.M)[1:]).split(", ")
    assert len(names) > 15
    assert main(["bench", "--repeats=2", "--json", "--only", *names]) == 0
    assert not any(r["failures"] for r in json.loads(capsys.readouterr().out)["results"])


def test_report_has_two_sweeps_the_sets_and_the_modulus(tmp_path):
    page = tmp_path / "out.html"
    assert main(["bench", "--only", "DENSE", "--repeats", "2", "--report", str(page)]) == 0
    text = page.read_text(encoding="utf-8")
    assert text.count("<img") == 4
    assert "flights" not in text
    assert "calibrated by us" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "harmless"], "harmful source"),
        (["--method", "auto", "lasso"], "'lasso'; there are: 'auto', 'weak', 'strong'"),
        (["--method", "weak-paper", "--only", "logistic"], "cannot run on logistic"),
        (["--repeats", "0"], "at least 2"),
        (["--report", "missing/out.html"], "does not exist"),
        (["--report", "out", "--csv", "./out"], "its own file"),
    ],
)
def test_errors_are_one_line(capsys, monkeypatch, tmp_path, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["bench", *options]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
