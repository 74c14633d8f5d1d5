"""Rotations of the rows after which errors are independent, though of unequal variances.

Group means and contrasts do that for groups, and the cosine transform very nearly does for a
stationary series. Each kind of structure offers a grid of variances for its components, the first
row of which is that of independent rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from transfer_cvx._typing import Array

# The share of the noise variance that dependent rows have in common.
SHARES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.995])
# How much of that is left after one step of a series.
PERSISTENCES = np.array([0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995])
# The variance of a row is its weight to the power minus one of these: a precision, down to none.
POWERS = np.linspace(1, 0, 5)
BANDS_PER_OCTAVE = 3
# A series far longer than any of those memories is cut into lengths that transform quickly.
LONGEST = 1 << 13

Codes = NDArray[np.intp]


class Components(NamedTuple):
    """Rotated `values`. Row j holds `size[j]` dimensions, of variance `variances[:, band[j]]`."""

    values: Array
    size: Array
    band: Codes
    variances: Array


def of_groups(values: Array, groups: Codes) -> Components:
    """Errors of correlation a within a group:  var(sum / sqrt(m)) = 1 - a + a m,  for m rows."""
    sums, sizes = scaled_sums(values, groups)
    distinct, band = np.unique(sizes, return_inverse=True)
    common = SHARES[:, None] * distinct
    return _with_contrasts(values, groups, sums, sums, band, SHARES, common)


def of_series(values: Array, times: Codes, lengths: Codes | None = None) -> Components:
    """Errors of correlation  a phi^k  at k steps apart, with m rows to a step on average:

    var(component at frequency f) = 1 - a + a m (1 - phi^2) / (1 - 2 phi cos f + phi^2)

    With `lengths`, the times run through independent series of those lengths, one after another.
    """
    from scipy.fft import dct  # only dependent rows wait for this import

    sums, sizes = scaled_sums(values, times)
    if lengths is None:
        lengths = np.diff([*range(0, len(sums), LONGEST), len(sums)])
    steps = np.arange(lengths.max())
    phi = PERSISTENCES[:, None]
    density = 1 / (1 - 2 * phi * np.cos(np.pi * np.maximum(steps, 0.5) / len(steps)) + phi**2)
    density /= density.mean(axis=1, keepdims=True)
    octaves = np.floor(BANDS_PER_OCTAVE * np.log2(1 + steps))
    _, starts, band, widths = np.unique(octaves, True, True, True)
    density = np.add.reduceat(density, starts, axis=1) / widths
    common = (SHARES[:, None, None] * density * sizes.mean()).reshape(-1, len(starts))
    rotated, bands = np.empty_like(sums), np.empty(len(sums), np.intp)
    for length in np.unique(lengths):
        at = lengths.cumsum()[lengths == length, None] - length + steps[:length]
        rotated[at] = dct(sums[at], axis=1, norm="ortho")
        # The same frequencies, counted in the steps of the longest series.
        bands[at] = band[(np.maximum(steps[:length], 0.5) * len(steps) / length).astype(np.intp)]
    return _with_contrasts(values, times, sums, rotated, bands, SHARES.repeat(len(phi)), common)


def of_weights(values: Array, weight: Array) -> Components:
    """Independent rows of variance  weight^-power,  which weighted errors have times `weight`."""
    band = np.unique(np.round(4 * np.log(weight)), return_inverse=True)[1]
    typical = np.bincount(band, weight) / np.bincount(band)
    return Components(values, np.ones(len(values)), band, typical ** (1 - POWERS[:, None]))


def scaled_sums(values: Array, codes: Codes) -> tuple[Array, Codes]:
    """For each code, the sum of its rows over the root of their number; and that number."""
    sizes = np.bincount(codes)
    summing = sparse.csc_array((sizes[codes] ** -0.5, codes, np.arange(len(codes) + 1)))
    return summing @ values, sizes


def _with_contrasts(
    values: Array,
    codes: Codes,
    sums: Array,
    rotated: Array,
    band: Codes,
    shares: Array,
    common: Array,
) -> Components:
    """The `rotated` sums, then in a last band each row less the mean of those with its code."""
    sizes = np.bincount(codes)[codes]
    tied = sizes > 1
    contrasts = values[tied] - sums[codes[tied]] / np.sqrt(sizes[tied, None])
    variances = 1 - shares[:, None] + np.column_stack([common, np.zeros(len(shares))])
    return Components(
        np.vstack([rotated, contrasts]),
        np.append(np.ones(len(rotated)), 1 - 1 / sizes[tied]),
        np.append(band, np.full(len(contrasts), common.shape[1])),
        np.vstack([np.ones(variances.shape[1]), variances]),
    )
