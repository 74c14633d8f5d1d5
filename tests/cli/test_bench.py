import json
import re
from pathlib import Path

import pytest

from transfer_cvx.bench import USUAL_METHODS
from transfer_cvx.cli.main import main


def test_default_table_has_the_baselines_and_real_data(capsys):
    assert main(["bench", "--repeats", "2"]) == 0
    out = capsys.readouterr().out
    assert re.split(" {2,}", out.splitlines()[1]) == ["scenario", *USUAL_METHODS]
    assert "exact excess log loss" in out
    assert "exact excess deviance" in out
    assert "flights from JFK" in out
    assert "failed" not in out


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "harmless"], "harmful source"),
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
