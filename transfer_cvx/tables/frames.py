"""A data frame's columns as features, by the steps that `study` takes for a file."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from transfer_cvx._typing import Array
from transfer_cvx.data.cells import Cells, Term
from transfer_cvx.data.encoding import Encoding
from transfer_cvx.data.labels import Index
from transfer_cvx.data.sample import Rows, take_rows
from transfer_cvx.tables.alignment import align, reconcile
from transfer_cvx.tables.columns import Roles, choose_columns
from transfer_cvx.tables.groups import number_groups
from transfer_cvx.tables.inherited import Inherited
from transfer_cvx.tables.memory import as_batch, as_polars, as_table
from transfer_cvx.tables.tally import Tally
from transfer_cvx.tables.text import fold

# Choosing columns needs a response to set aside, and a frame's own is given apart from it.
RESPONSE = "(response)"


class Encoded(NamedTuple):
    """A frame's features, row for row, with the groups of an identifier that was recognised."""

    X: Any
    encoding: Encoding
    left_out: dict[str, str]
    groups: Any


def encode(
    X: Any,
    domains: Mapping[str, Index],
    target: str | None,
    weights: Array | None,
    grouped: bool,
    models: Sequence[Inherited] = (),
) -> Encoded:
    """Learn the encoding of a frame whose rows are shared out among `domains`.

    `grouped` says that the caller has groups of its own, or no use for any.
    """
    schema: Mapping[Hashable, Any] = nw.from_native(X, eager_only=True).schema
    declared = [str(name) for name, kind in schema.items() if kind in (nw.Categorical, nw.Enum)]
    frame = as_polars(X).with_columns(pl.lit(0.0).alias(RESPONSE))
    with _for_python():
        table = as_table(frame)
        columns = choose_columns([table], {}, Roles(RESPONSE, categorical=tuple(declared)), models)
        if not (used := {*columns.numbers, *columns.categories}):
            raise ValueError(f"No column of X can serve as a feature; left out: {columns.left_out}")
        batch = as_batch(table, frame, columns.numbers)
        cells, missing = batch.cells(columns), table.options.missing
        rows, tallied = Rows(cells, np.zeros(len(cells)), weights), {}
        for name, index in domains.items():
            tally = Tally(columns, is_target=False, missing=missing)
            tally.add(take_rows(rows, np.asarray(index)), len(cells) - len(index))
            tallied[name] = tally.finish()
        tallied = reconcile(tallied)
        order = [name for name in table.names if name in used]
        encoding, idle = align("", order, tallied, target, models=models)
    places = np.zeros(len(cells), np.intp)
    for at, index in enumerate(domains.values()):
        places[index] = at
    means = np.array(
        [
            encoding.means if name == target else domain.over(encoding.terms).mean
            for name, domain in tallied.items()
        ]
    )
    left_out, groups = dict.fromkeys(table.unnamed, "no name") | columns.left_out | idle, None
    if columns.group and grouped:
        left_out[columns.group] = "an identifier"
    elif columns.group:
        groups = number_groups(batch.frame[table.place(columns.group)].to_numpy(), missing)
        left_out[columns.group] = "taken as sample_group"
    features = encoding.matrix(batch.cells(encoding.columns), means, places)
    return Encoded(features, encoding, left_out, groups)


def read_cells(X: Any, encoding: Encoding) -> Cells:
    """The columns that an encoding needs, found by name."""
    frame, columns = nw.from_native(X, eager_only=True), encoding.columns
    wanted = {fold(name): name for name in (*columns.numbers, *columns.categories)}
    present = [name for name in frame.columns if fold(str(name)) in wanted]
    if lacking := wanted.keys() - {fold(str(name)) for name in present}:
        raise ValueError(
            f"X lacks the columns {sorted(wanted[key] for key in lacking)}; give those of the fit."
        )
    chosen = as_polars(X[present] if hasattr(X, "iloc") else frame[present].to_native())
    with _for_python():
        return as_batch(as_table(chosen), chosen, columns.numbers).cells(columns)


def read_numbers(X: Any, name: str) -> Array:
    return read_cells(X, Encoding("", (Term(name),), np.zeros(1))).numbers[:, 0]


@contextmanager
def _for_python() -> Iterator[None]:
    """Add to a remedy that names a command's flags."""
    try:
        yield
    except ValueError as error:
        if " --" not in str(error):
            raise
        raise ValueError(
            f"{error}. In Python, convert the column to numbers or to a categorical type, "
            "or drop it."
        ) from None
