"""Rows that hold no numbers and are not data: notes, units and repeated headers."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from transfer_cvx.tables.files.text import NUMBER_LIKE, WITH_UNIT, label, plain_text, unsigned


def find_notes(
    frame: pl.DataFrame,
    header: Sequence[str],
    numeric: Sequence[str],
    missing: Collection[str],
    categories: Collection[str] = (),
) -> NDArray[np.intp]:
    """The rows that repeat `header`, or have no number and either of two signs of a note.

    The signs are words in a `numeric` column, and words in the first cell alone, unless they are
    among its known `categories`.
    """
    rows = np.arange(frame.height)
    if any(column.dtype.is_numeric() and not column.has_nulls() for column in frame):
        return rows[:0]
    names = dict(zip(frame.columns, header, strict=True))
    for place in dict.fromkeys([*numeric, *frame.columns]):  # each leaves fewer rows to look at
        cells = frame.get_column(place)
        cells = cells if len(rows) == frame.height else cells.gather(rows)
        rows = rows[~_are_numbers(cells, names[place])]
        if not len(rows):
            return rows
    text = frame[rows].select(pl.all().cast(pl.String).fill_null("").str.strip_chars())
    words = text.select(~pl.all().str.to_lowercase().is_in(list(missing)))
    notes = (text.to_numpy() == np.array(header, object)).all(axis=1)
    if numeric:
        notes |= words[list(numeric)].to_numpy().any(axis=1)
    if frame.width > 1:
        alone = words.to_series().to_numpy() & (text[:, 1:].to_numpy() == "").all(axis=1)
        notes[alone] |= np.array(
            [label(c) not in categories for c in text[:, 0].filter(alone)], bool
        )
    return rows[notes]


def _are_numbers(cells: pl.Series, name: str) -> NDArray[np.bool_]:
    """Numbers in need of repair count too. A column's own name, such as 2024, does not."""
    if cells.dtype != pl.String:
        return cells.is_not_null().to_numpy()
    found = cells.cast(pl.Float64, strict=False).is_not_nan().fill_null(False).to_numpy().copy()
    text = cells.filter(~found).to_frame().select(unsigned(plain_text(pl.first()))).to_series()
    found[~found] = text.str.contains(f"{NUMBER_LIKE}|{WITH_UNIT}").fill_null(False).to_numpy()
    return found & cells.ne_missing(name).to_numpy()
