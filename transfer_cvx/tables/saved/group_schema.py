"""The file format of a model for every group. As in `schema`, the keys are the format."""

import datetime as dt
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, NewType
from uuid import UUID

import numpy as np

from transfer_cvx.linear.groups.fit import Beliefs, GroupFit
from transfer_cvx.tables.saved.documents import Document, converter, declare, entry, number
from transfer_cvx.tables.saved.schema import check_sizes

Label = NewType("Label", object)
PARAMETERS = {"tau": float, "fit_intercept": bool}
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


KEYS: dict[type, dict[str, str]] = {
    Beliefs: {
        "origins": "origins",
        "points": "points",
        "factors": "factors",
        "diagonals": "diagonals",
        "noise": "noise",
        "dof": "dof",
    },
    GroupFit: {
        "labels": "labels",
        "domain_column": "domain_column",
        "feature_names": "feature_names",
        "posteriors": "beliefs",
        "common": "common",
        "rows": "rows",
        "effective_rows": "effective_rows",
        "leans": "leans",
        "risk_bounds": "risk_bounds",
        "expected_errors": "errors",
        "tau": "tau",
        "encoding": "encoding",
        "ranges": "ranges",
    },
}
converter.register_unstructure_hook(Label, _write_label)
converter.register_structure_hook(Label, lambda data, _: _read_label(data))
declare(Beliefs, KEYS[Beliefs])
declare(GroupFit, KEYS[GroupFit], labels=tuple[Label, ...])


def groups_document(fit: GroupFit, parameters: dict[str, Any]) -> Document:
    _check(fit)
    return {
        "parameters": {name: kind(parameters[name]) for name, kind in PARAMETERS.items()},
        "groups": converter.unstructure(fit),
    }


def groups_from(document: Document) -> tuple[GroupFit, dict[str, Any]]:
    _check(fit := entry(document, "groups", GroupFit))
    given = document["parameters"]
    if unknown := set(given) - set(PARAMETERS):
        raise ValueError(f"{min(unknown)!r} is not an argument of GroupTransferRegressor")
    return fit, {name: entry(given, name, kind) for name, kind in PARAMETERS.items()}


def _has_size(beliefs: Beliefs, k: int, d: int) -> bool:
    return (
        beliefs.noise.shape == beliefs.dof.shape == (k,)
        and beliefs.origins.shape == (k, d)
        and beliefs.points.shape == beliefs.diagonals.shape == (k, d + 1)
        and beliefs.factors.shape[:-1] == (k, d + 1)
    )


def _check(fit: GroupFit) -> None:
    beliefs, K = fit.beliefs, len(set(fit.labels))
    if any(b.points.ndim != 2 or not np.isfinite(b.points).all() for b in (beliefs, fit.common)):
        raise ValueError("the coefficients are not a table of finite numbers")
    d = beliefs.points.shape[1] - 1
    figures = fit.rows, fit.effective_rows, fit.leans, fit.risk_bounds, fit.errors
    if not (
        0 < K == len(fit.labels)
        and {figure.shape for figure in figures} == {(K,)}
        and _has_size(beliefs, K + 1, d)
        and _has_size(fit.common, 1, d)
    ):
        raise ValueError("the labels, certificates and posteriors differ in size")
    check_sizes(fit, d, d)
