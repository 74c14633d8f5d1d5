"""Writing files without losing what was there, and without turning text into formulas."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]

# What a spreadsheet would evaluate; a signed number starts alike but is only a number.
FORMULA = r"^[=+\-@\t\r]"
SIGNED_NUMBER = r"^[+-]([0-9.,]*|[0-9.,]+[eE][+-]?[0-9]+)$"


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Examples
    --------
    >>> spreadsheet_safe("=1+1"), spreadsheet_safe("-1.5"), spreadsheet_safe("Oslo")
    ("'=1+1", '-1.5', 'Oslo')
    """
    return f"'{text}" if re.match(FORMULA, text) and not re.match(SIGNED_NUMBER, text) else text


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or is one of the inputs."""
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"the output {path} is a folder; name a file")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and any(os.path.exists(other) and path.samefile(other) for other in inputs):
        raise ValueError(f"the output {path} is also an input; choose another name")


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces `path` only if the block succeeds."""
    check_output(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device such as /dev/null must not be replaced.
        return
    final = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".transfer-cvx-") as folder:
        scratch = Path(folder, final.name)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 text atomically: `path` holds either its old content or all of the new."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
