"""Columns that say which rows belong together, such as one patient's visits."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transfer_cvx.data.labels import group_codes
from transfer_cvx.tables.files.profile import Profile
from transfer_cvx.tables.files.text import label, label_order

# An identifier with fewer values than this, or with more rows to each, can serve as a category.
MANY_GROUPS, ROWS_PER_GROUP = 20, 30
# Fewer repeats than this share of the rows are slips in a column that numbers the rows.
REPEATS = 0.01


def holds_groups(profiles: Sequence[Profile], is_category: bool) -> bool:
    """Whether an identifier's values repeat, yet are too many to be learnt one by one."""
    most = max(profiles, key=lambda profile: profile.filled)
    scattered = most.distinct > MANY_GROUPS and most.filled <= ROWS_PER_GROUP * most.distinct
    repeats = any(profile.distinct < (1 - REPEATS) * profile.filled for profile in profiles)
    return repeats and (scattered or not is_category)


def number_groups(cells: NDArray[Any], missing: Collection[str]) -> NDArray[np.intp]:
    """Each row's group as 0, 1, ... A row whose cell is blank has a number of its own."""
    meanings = {cell: label(cell) for cell in set(cells)}
    blanks = {cell for cell, text in meanings.items() if text in missing}
    keys = {cell: label_order(text) for cell, text in meanings.items()}
    blank = np.fromiter((cell in blanks for cell in cells), bool, len(cells))
    codes = np.empty(len(cells), np.intp)
    codes[~blank] = group_codes(np.array([keys[cell] for cell in cells[~blank]], object))
    codes[blank] = len(meanings) + np.arange(blank.sum())
    return group_codes(codes)
