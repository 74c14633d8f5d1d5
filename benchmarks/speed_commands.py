"""Command-line cases for speed.py. Times include starting Python, for the peers too."""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl
from speed_api import problem

# A child's own high-water mark, which unlike getrusage's does not inherit the parent's (Linux).
COMMAND = """
import atexit, os, shutil
from transfer_cvx.__main__ import program
if os.path.exists("/proc/self/status"):
    atexit.register(shutil.copyfile, "/proc/self/status", "status")
program()
"""
PANDAS_FIT = (
    "import pandas as pd; from sklearn.linear_model import Ridge; "
    "t = pd.concat([pd.read_csv('source.csv'), pd.read_csv('target.csv')]); "
    "y = t.pop('y'); Ridge().fit(t, y)"
)
PANDAS_PREDICT = (
    "import pandas as pd; t = pd.read_csv('source.csv'); "
    "t.assign(prediction=t.sum(axis=1)).to_csv('out.csv', index=False)"
)
FILES = "--source source.csv --target target.csv --y y"


def python(code, arguments=""):
    line = [sys.executable, "-c", code, *arguments.split()]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def peak():
    status = Path("status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text() if status.exists() else "")
    return f"peak {int(found[1]) / 1024:.0f} MB" if found else "peak unknown"


def write_files(megabytes):
    """A source of about that size with 30 features, and a target of 200 rows."""
    X, y, _ = problem(min(int(megabytes * 4000), 400_000), 200, 30)
    table = pl.DataFrame(X, schema=[f"x{j}" for j in range(30)]).with_columns(y=y)
    table[-200:].write_csv("target.csv", float_precision=4)
    header, rows = table[:-200].write_csv(float_precision=4).encode().split(b"\n", 1)
    with open("source.csv", "wb") as file:
        file.write(header + b"\n")
        for _ in range(max(round(megabytes * 1e6 / len(rows)), 1)):
            file.write(rows)
    return f"{Path('source.csv').stat().st_size / 1e6:,.1f} MB CSV"


def commands():
    """The command line"""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield "--help", python(COMMAND, "--help"), {"empty Python": python("")}
        yield "bench", python(COMMAND, "bench"), {}
        yield "bench --full --report", python(COMMAND, "bench --full --report out.html"), {}
        for megabytes in (0.5, 100, 1000):
            size, peer = write_files(megabytes), {"pandas and Ridge": python(PANDAS_FIT)}
            yield f"fit, {size}", python(COMMAND, f"fit {FILES} -o model.json"), peer, peak
            if megabytes == 1000:
                break
            summarize = python(COMMAND, "summarize source.csv --y y -o moments.json")
            yield f"summarize, {size}", summarize, peer, peak
            yield f"compare, {size}", python(COMMAND, f"compare {FILES}"), peer, peak
            predict = python(COMMAND, "predict model.json source.csv -o out.csv")
            yield f"predict, {size}", predict, {"pandas": python(PANDAS_PREDICT)}, peak


def huge():
    """A source larger than the memory used"""
    if shutil.disk_usage(tempfile.gettempdir()).free < 12e9:
        raise SystemExit("This needs 12 GB free in the temporary folder; set TMPDIR.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for megabytes in (1000, 10_000):
            yield f"fit, {write_files(megabytes)}", python(COMMAND, f"fit {FILES}"), {}, peak


GROUPS = {group.__name__: group for group in (commands, huge)}
