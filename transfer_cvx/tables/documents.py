"""Dataclasses as versioned JSON. Only the declared types are built, so a file cannot run code."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar

import cattrs
import numpy as np

from transfer_cvx._typing import Array
from transfer_cvx.tables.output import FilePath, write_text

VERSION = 1
T = TypeVar("T")


def number(value: float) -> float | str:
    """JSON has no infinity, so that is written as the text "inf", which `float` reads back."""
    return float(value) if math.isfinite(value) else str(value)


def _array(array: Array) -> dict[str, Any]:
    values = array.ravel().tolist()
    finite = np.isfinite(array).all()
    return {"shape": array.shape, "values": values if finite else list(map(number, values))}


_converter = cattrs.Converter()
_converter.register_unstructure_hook(float, number)
_converter.register_unstructure_hook(int, int)
_converter.register_unstructure_hook(bool, bool)
_converter.register_unstructure_hook_func(lambda kind: kind == Array, _array)
_converter.register_structure_hook_func(
    lambda kind: kind == Array,
    lambda data, _: np.array(data["values"], np.float64).reshape(data["shape"]),
)


def write_document(path: FilePath, kind: str, content: object) -> None:
    document = {"format": f"transfer-cvx {kind}", "version": VERSION}
    write_text(path, json.dumps(document | _converter.unstructure(content), allow_nan=False) + "\n")


def read_document(path: FilePath, kind: str, content: type[T]) -> T:
    with Path(path).open("rb") as file:
        try:
            # A table given by mistake may be huge, so only what starts as an object is read.
            document = json.load(file) if b"{" in file.peek()[:16] else None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None
    found = document.get("format") if isinstance(document, dict) else None
    if not document or found != f"transfer-cvx {kind}":
        actual = f", but a {found} file" if str(found).startswith("transfer-cvx ") else ""
        raise ValueError(f"{path} is not a transfer-cvx {kind} file{actual}")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')!r} and this release reads "
            f"version {VERSION}; for a newer file, upgrade transfer-cvx"
        )
    try:
        return _converter.structure(document, content)
    except cattrs.BaseValidationError as error:
        fault = cattrs.transform_error(error)[0]
        raise ValueError(f"{path} is damaged: {fault}; write it again") from None
