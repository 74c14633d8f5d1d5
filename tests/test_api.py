"""The public names, as a program and a type checker see them."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import transfer_cvx
from tests.test_docs import PAGES, ROOT, blocks

MISTAKES = [
    "from transfer_cvx import Momnets",
    "t.Momnets",
    't.TransferRegressor(method="wek")',
    't.TransferRegressor(calibration="root-n")',
    't.TransferRegressor(solver="ecso")',
    't.TransferClassifier(method="wek")',
    't.TransferClassifier(calibration="gaussian")',
    't.SubsetTransferRegressor(method="wek")',
    't.SubsetTransferRegressor(calibration="paper")',
    't.SubsetTransferRegressor(solver="ecso")',
    't.select_from_losses([], [], "wek")',
    't.select_from_losses([], [], calibration="rootn")',
    't.select_from_models([], [], [], [], method="wek")',
    't.select_from_models([], [], [], [], loss="square")',
    'bench.Simulation("a", noise="haevy")',
    'bench.Simulation("a", shift_kind="dnese")',
]


@pytest.mark.skipif(not find_spec("mypy"), reason="mypy comes with the dev extra")
def test_mypy_accepts_the_manual_and_every_name_and_rejects_each_mistake(tmp_path):
    header = ["import transfer_cvx as t", "from transfer_cvx import bench"]
    programs = {page.stem.replace("-", "_"): blocks(page, "python") for page in PAGES}
    programs["names"] = [f"from transfer_cvx import {name}" for name in dir(transfer_cvx)]
    programs["mistakes"] = header + MISTAKES
    for name, lines in programs.items():
        (tmp_path / f"use_{name}.py").write_text("\n".join(lines), "utf-8")
    # From the root, mypy reuses the project's cache. Examples need not annotate their functions.
    command = [sys.executable, "-m", "mypy", *tmp_path.glob("*.py")]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r"(\w+)\.py:(\d+): error: (?!.*\[no-untyped-def\])", report)
    wrong_lines = range(len(header) + 1, len(header) + len(MISTAKES) + 1)
    assert set(errors) == {("use_mistakes", str(line)) for line in wrong_lines}, report


@pytest.mark.parametrize("name", transfer_cvx.__all__)
def test_each_name_loads(name):
    assert getattr(transfer_cvx, name).__name__ == name


def test_the_version_is_printed_without_loading_a_library():
    command = [sys.executable, "-X", "importtime", "-m", "transfer_cvx", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"transfer-cvx {transfer_cvx.__version__}\n"
    assert not re.search(r"numpy|importlib\.metadata", done.stderr)
