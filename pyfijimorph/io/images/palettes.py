"""Distinction between a display LUT over measured values and the palette of an indexed image.

Files store both as the same colour table, so it is inferred from the table and the pixels.
"""

import numpy as np

from pyfijimorph.core.arrays import Array

_MIN_RAMP_LENGTH = 64
_MAX_SAMPLED_PAIRS = 50_000
_MIN_SAMPLED_PAIRS = 100


def detect_palette(colour_table: Array, indices: Array, *, is_scientific: bool) -> Array | None:
    """Return `colour_table` as a palette, or None if it is only a display LUT.

    A smooth ramp is a LUT. Any other table is a palette, unless scientific software wrote the
    file: that also has discontinuous LUTs (glasbey, 3-3-2 RGB), so the pixel statistics decide.

    Args:
        colour_table: (n, 3) uint8 colours.
        indices: (H, W) stored pixel values.
        is_scientific: Whether ImageJ, Bio-Formats or similar software wrote the file.

    Returns:
        The colours, zero-padded to at least 256 rows; or None.
    """
    table = colour_table.astype(int)
    palette = np.pad(colour_table, ((0, max(256 - len(colour_table), 0)), (0, 0)))
    if (table == table[:, :1]).all() and not is_scientific:
        return None if np.array_equal(table[:, 0], np.arange(256)[::-1]) else palette
    # A short palette may be padded with a ramp, so the entries in use must be smooth too.
    used_entries = table[max(int(indices.min()) - 2, 0) : int(indices.max()) + 3]
    if len(table) >= 256 and _is_ramp(table) and (is_scientific or _is_smooth(used_entries)):
        return None
    if is_scientific and not _is_colour_coherent(palette.astype(int), indices):
        return None
    return palette


def _is_ramp(table: Array) -> bool:
    change_count = np.count_nonzero(np.diff(table, axis=0).any(axis=1))
    return bool(change_count >= _MIN_RAMP_LENGTH) and _is_smooth(table, min_fraction=0.8)


def _is_smooth(table: Array, min_fraction: float = 0.6) -> bool:
    """Return whether `min_fraction` of `table` has small first and second differences."""
    differences = np.diff(table, axis=0)
    is_linear = np.abs(np.diff(differences, axis=0)).max(axis=1) <= 3
    is_small = np.abs(differences[1:]).max(axis=1) <= 16
    return bool((is_linear & is_small).mean() >= min_fraction)


def _is_colour_coherent(palette: Array, indices: Array) -> bool:
    """Return whether adjacent pixels are closer in colour (a palette) than in index (a LUT).

    Each distance is relative to that between randomly paired pixels.
    """
    left, right = indices[:, :-1].ravel(), indices[:, 1:].ravel()
    edges = np.flatnonzero(left != right)
    sampled = edges[:: len(edges) // _MAX_SAMPLED_PAIRS + 1]
    left, right = left[sampled].astype(int), right[sampled].astype(int)
    shuffled = np.random.default_rng(0).permutation(right)
    is_distinct = left != shuffled
    left, right, shuffled = left[is_distinct], right[is_distinct], shuffled[is_distinct]
    if len(left) < _MIN_SAMPLED_PAIRS:  # a few flat regions, as in a label image
        return False

    def compute_distance_ratio(values: Array) -> float:
        baseline = np.abs(values[left] - values[shuffled]).mean()
        return np.abs(values[left] - values[right]).mean() / max(baseline, 1e-9)

    index_ratio = compute_distance_ratio(np.arange(len(palette)))
    return bool(compute_distance_ratio(palette) < 0.8 * min(index_ratio, 1))
