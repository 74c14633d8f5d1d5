"""Writing files without losing what was there, and without turning text into formulas."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FilePath = str | os.PathLike[str]

# What a spreadsheet would evaluate; a signed number starts alike but is only a number.
FORMULA = r"^([\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"  # the last four are full-width
SIGNED_NUMBER = r"^ *[+-][0-9.,' \u00a0\u2009\u202f\u2019%$€£¥]*([0-9]\.?[eE][+-]?[0-9]+ *)?$"


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Examples
    --------
    >>> spreadsheet_safe("=1+1"), spreadsheet_safe("-1.5"), spreadsheet_safe("Oslo")
    ("'=1+1", '-1.5', 'Oslo')
    """
    return f"'{text}" if re.match(FORMULA, text) and not re.fullmatch(SIGNED_NUMBER, text) else text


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
    if (descriptor := _descriptor(Path(path))) is not None:
        # The shell opened this file, perhaps to append, so it is written through and not replaced.
        with tempfile.TemporaryDirectory() as folder:
            yield (scratch := Path(folder, "output"))
            sys.stdout.flush()
            with scratch.open("rb") as written, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(written, stream)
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


def _descriptor(path: Path) -> int | None:
    """The open descriptor that `path` stands for, as /dev/stdout and /dev/fd/3 do."""
    numbered = [int(path.name)] if path.parent.name == "fd" and path.name.isdecimal() else []
    for descriptor in (*numbered, 1, 2):
        with suppress(OSError):  # no such file, or a closed descriptor
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 text atomically: `path` holds either its old content or all of the new."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
