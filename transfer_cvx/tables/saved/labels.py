"""The labels of groups in a file, each with the name of its type."""

import datetime as dt
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, NewType
from uuid import UUID

import numpy as np

from transfer_cvx.tables.saved.documents import Document, converter, number

Label = NewType("Label", object)
# A label's type, its writer and its reader, by its name in a file. Subclasses come first.
LABEL_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Hashable]]] = {
    "none": (type(None), lambda _: None, lambda _: None),
    "bool": (bool, bool, bool),
    "int": (int, int, int),
    "float": (float, number, float),
    "str": (str, str.__str__, str),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, lambda text: UUID(str(text))),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
    "tuple": (
        tuple,
        lambda parts: list(map(_write_label, parts)),
        lambda parts: tuple(map(_read_label, parts)),
    ),
}


def _write_label(label: Any) -> Document:
    plain = label.item() if isinstance(label, np.generic) else label
    for name, (kind, write, read) in LABEL_TYPES.items():
        if isinstance(plain, kind) and read(write(plain)) == label:
            return {"type": name, "value": write(plain)}
    raise ValueError(
        f"The label {label!r} cannot be saved as it is; fit with text, numbers or dates as labels."
    )


def _read_label(data: Document) -> Hashable:
    if data["type"] not in LABEL_TYPES:
        raise ValueError(f"{data['type']!r} is not a type of label")
    try:
        return LABEL_TYPES[data["type"]][2](data["value"])
    except ArithmeticError:  # as Decimal raises
        raise ValueError(f"{data['value']!r} is not a {data['type']}") from None


converter.register_unstructure_hook(Label, _write_label)
converter.register_structure_hook(Label, lambda data, _: _read_label(data))
