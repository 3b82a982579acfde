"""Contrast-limited adaptive histogram equalisation (CLAHE), as in mpicbg 1.6.0."""

import numpy as np

from pyfijimorph.core.arrays import Array, to_grey
from pyfijimorph.embedded.jit import compile_inline, compile_kernel, map_in_threads

f32 = np.float32
_BAND_HEIGHT = 128  # rows per thread-pool task in the exact variant


def apply_clahe(image: Array, radius: int, bins: int, slope: float, fast: bool) -> Array:
    """Equalise the local contrast of `image`; RGB is scaled by the change in its grey value.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        radius: Half the side of the local window, in pixels.
        bins: Number of histogram bins.
        slope: Maximum slope of the transfer function, which sets the clip limit.
        fast: Interpolate between per-block transfer functions instead of computing one per pixel.

    Returns:
        A uint8 array with the shape of `image`.
    """
    grey = to_grey(image)
    bin_lut = (np.arange(256, dtype=f32) / f32(255) * f32(bins - 1) + f32(0.5)).astype(np.uint8)
    equalize = _equalize_fast if fast else _equalize_exact
    equalized = grey.copy()
    equalize(bin_lut[grey], radius, f32(slope), _build_remainder_patterns(bins), equalized)
    return equalized if image.ndim == 2 else _rescale_colours(image, grey, equalized)


def _build_remainder_patterns(bins: int) -> Array:
    """Return a (bins, bins) table whose row m marks the bins that absorb a remainder of m counts.

    The remainder is what is left after the clipped excess is divided evenly among the bins.
    """
    patterns = np.zeros((bins, bins), np.int32)
    for remainder in range(1, bins):
        stride = (bins - 1) // remainder
        patterns[remainder, stride // 2 :: stride] = 1
    return patterns


@compile_inline
def _clip_histogram(histogram: Array, limit: int, patterns: Array, clipped: Array) -> None:
    """Clip `histogram` at `limit` into `clipped`, redistributing the excess until it converges."""
    bins = len(histogram)
    ceiling = np.int32(limit)
    for i in range(bins):
        clipped[i] = histogram[i]
    excess, previous_excess = np.int32(0), np.int32(-1)
    while excess != previous_excess:
        previous_excess = excess
        excess = np.int32(0)
        for i in range(bins):
            excess = np.int32(excess + max(np.int32(clipped[i] - ceiling), np.int32(0)))
        quotient, remainder = np.int32(excess // bins), np.uint32(excess % bins)
        for i in range(bins):
            clipped[i] = min(clipped[i], ceiling) + quotient + patterns[remainder, i]


@compile_inline
def _evaluate_cdf(clipped: Array, level: int) -> np.float32:
    """Return the CDF of the histogram `clipped` at `level`, with 0 at its first non-empty bin."""
    first_bin = 0
    while first_bin < len(clipped) - 1 and clipped[first_bin] == 0:
        first_bin += 1
    cumulative, total = np.int32(0), np.int32(0)
    for i in range(len(clipped)):
        total = np.int32(total + clipped[i])
        cumulative = np.int32(cumulative + (clipped[i] if i <= level else np.int32(0)))
    return f32(cumulative - clipped[first_bin]) / f32(total - clipped[first_bin])


@compile_inline
def _round_to_byte(value: np.float32) -> np.uint8:
    rounded = value + f32(0.5)
    return np.uint8(min(rounded, f32(255))) if rounded > 0 else np.uint8(0)  # NaN gives 0


def _equalize_fast(binned: Array, radius: int, slope: f32, patterns: Array, out: Array) -> None:
    """Compute one transfer function per block, and interpolate bilinearly between block centres."""
    block_size = f32(2 * radius + 1)
    limit = int(slope * block_size * block_size / f32(len(patterns) - 1) + f32(0.5))
    rows, columns = (_compute_block_centres(length, radius) for length in binned.shape)
    curves = _compute_transfer_curves(binned, rows, columns, radius, limit, patterns)
    row_blocks, row_weights = _compute_interpolation_weights(len(binned), rows)
    column_blocks, column_weights = _compute_interpolation_weights(binned.shape[1], columns)
    _interpolate_curves(binned, curves, row_blocks, row_weights, column_blocks, column_weights, out)


def _compute_block_centres(length: int, radius: int) -> Array:
    """Return the block centres along an axis; leftover pixels add a block at one or both ends."""
    block_count, remainder = divmod(length, 2 * radius + 1)
    centres = np.arange(block_count) * (2 * radius + 1) + radius + 1 + remainder // 2
    leading = [radius + 1] if remainder > 1 else []
    trailing = [length - radius - 1] if remainder > 0 else []
    return np.array([*leading, *centres, *trailing], np.int64)


def _compute_interpolation_weights(length: int, centres: Array) -> tuple[Array, Array]:
    """Return the two enclosing blocks of every position on an axis, and the weight of the first.

    The block indices are -1 where the plugin leaves the pixel unchanged.
    """
    block_pairs = np.full((length, 2), -1)
    weights = np.ones(length, f32)
    starts, stops = [0, *centres], [*centres, length - 1]
    for interval, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        low, high = max(interval - 1, 0), min(interval, len(centres) - 1)
        block_pairs[start:stop] = low, high
        distance = (stop - np.arange(start, stop)).astype(f32)
        weights[start:stop] = distance / f32(stop - start) if low != high else 1
    return block_pairs, weights


@compile_kernel
def _compute_transfer_curves(
    binned: Array, rows: Array, columns: Array, radius: int, limit: int, patterns: Array
) -> Array:
    """Return the (rows, columns, bins) CDFs of the blocks centred at `rows` and `columns`."""
    bins = len(patterns)
    curves = np.empty((len(rows), len(columns), bins), f32)
    clipped = np.empty(bins, np.int32)
    for block_row, y in enumerate(rows):
        for block_column, x in enumerate(columns):
            histogram = np.zeros(bins, np.int32)
            for line in binned[max(y - radius, 0) : y + radius + 1]:
                for level in line[max(x - radius, 0) : x + radius + 1]:
                    histogram[level] += 1
            _clip_histogram(histogram, limit, patterns, clipped)
            for level in range(bins):
                curves[block_row, block_column, level] = _evaluate_cdf(clipped, level)
    return curves


@compile_kernel
def _interpolate_curves(
    binned: Array,
    curves: Array,
    row_blocks: Array,
    row_weights: Array,
    column_blocks: Array,
    column_weights: Array,
    out: Array,
) -> None:
    """Map every pixel through the bilinear interpolation of its four nearest `curves`."""
    for y in np.flatnonzero(row_blocks[:, 0] >= 0):
        above, below = curves[row_blocks[y, 0]], curves[row_blocks[y, 1]]
        wy = row_weights[y]
        for x in range(binned.shape[1]):
            if column_blocks[x, 0] >= 0:
                left, right = np.uint32(column_blocks[x, 0]), np.uint32(column_blocks[x, 1])
                level = binned[y, x]
                wx = column_weights[x]
                top = wx * above[left, level] + (f32(1) - wx) * above[right, level]
                bottom = wx * below[left, level] + (f32(1) - wx) * below[right, level]
                out[y, x] = _round_to_byte((wy * top + (f32(1) - wy) * bottom) * f32(255))


def _equalize_exact(binned: Array, radius: int, slope: f32, patterns: Array, out: Array) -> None:
    """Compute one transfer function per pixel, in parallel over horizontal bands."""
    map_in_threads(
        lambda top: _equalize_band(binned, top, radius, slope, patterns, out),
        range(0, len(binned), _BAND_HEIGHT),
    )


@compile_kernel
def _equalize_band(
    binned: Array, top: int, radius: int, slope: f32, patterns: Array, out: Array
) -> None:
    """Equalise the band that starts at row `top` with a sliding-window histogram."""
    height, width = binned.shape
    bins = len(patterns)
    column_histograms = np.zeros((width, bins), np.int32)  # over rows start_row to stop_row - 1
    histogram = np.empty(bins, np.int32)
    clipped = np.empty(bins, np.int32)
    start_row = stop_row = max(top - radius, 0)
    for y in range(top, min(top + _BAND_HEIGHT, height)):
        while stop_row < min(y + radius + 1, height):
            for x in range(width):
                column_histograms[x, binned[stop_row, x]] += 1
            stop_row += 1
        if start_row < y - radius:
            for x in range(width):
                column_histograms[x, binned[start_row, x]] -= 1
            start_row += 1
        histogram[:] = 0
        for x in range(min(radius, width - 1)):
            _add_column(histogram, column_histograms, x, 1)
        for x in range(width):
            if x > radius:
                _add_column(histogram, column_histograms, x - radius - 1, -1)
            if x + radius < width:
                _add_column(histogram, column_histograms, x + radius, 1)
            area = (stop_row - start_row) * (min(x + radius + 1, width) - max(x - radius, 0))
            limit = int(slope * f32(area) / f32(bins - 1) + f32(0.5))
            _clip_histogram(histogram, limit, patterns, clipped)
            out[y, x] = _round_to_byte(_evaluate_cdf(clipped, binned[y, x]) * f32(255))


@compile_inline
def _add_column(histogram: Array, column_histograms: Array, x: int, sign: int) -> None:
    for i in range(len(histogram)):
        histogram[i] += sign * column_histograms[np.uint32(x), i]


@compile_kernel
def _rescale_colours(rgb: Array, grey: Array, equalized: Array) -> Array:
    """Multiply every channel of `rgb` by `equalized / grey`."""
    out = np.empty_like(rgb)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            ratio = f32(equalized[y, x]) / f32(grey[y, x]) if grey[y, x] else f32(1)
            gain = f32(1) + (ratio - f32(1))
            for channel in range(3):
                out[y, x, channel] = _round_to_byte(f32(rgb[y, x, channel]) * gain)
    return out
