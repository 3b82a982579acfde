"""Simple Interactive Object Extraction (SIOX): nearest colour signature, then post-processing."""

import numpy as np
from scipy import ndimage

from pyfijimorph.core.arrays import Array, apply_by_bands
from pyfijimorph.core.engine import BACKGROUND, FOREGROUND, UNKNOWN
from pyfijimorph.core.errors import StepError
from pyfijimorph.embedded.jit import compile_inline, compile_kernel

f32 = np.float32
_MAX_CLUSTER_EXTENT = np.array([0.64, 1.28, 2.56], f32)  # along L, a and b


def apply_siox(rgb: Array, seeds: Array, smoothing: int, size_factor: float) -> Array:
    """Extract the foreground of `rgb` from foreground and background `seeds`.

    Args:
        rgb: (H, W, 3) uint8.
        seeds: (H, W) uint8 with the values `UNKNOWN`, `FOREGROUND` and `BACKGROUND`.
        smoothing: Number of smoothing passes.
        size_factor: A component without a foreground seed is kept if its size times
            `size_factor` is at least that of the largest component.

    Returns:
        (H, W) bool.

    Raises:
        StepError: If the foreground or background seeds have no dominant colour.
    """
    lab = apply_by_bands(_convert_to_lab, rgb)
    foreground_seeds = seeds == FOREGROUND
    signatures = [
        _compute_signature(lab.reshape(-1, 3)[seeds.ravel() == seed_class], seeds.size)
        for seed_class in (FOREGROUND, BACKGROUND)
    ]
    confidence = _classify_colours(rgb, lab, seeds, *signatures)
    confidence = _filter_3x3(_smooth_confidence(confidence, 1), np.minimum)
    _drop_small_components(confidence, foreground_seeds, size_factor)
    confidence = (_smooth_confidence(confidence, smoothing) >= 0.5).astype(f32)
    _drop_small_components(confidence, foreground_seeds, size_factor)
    return _filter_3x3(_grow_regions(confidence >= 0.5, lab), np.maximum)


def _convert_to_lab(rgb: Array) -> Array:
    """Convert sRGB to CIELAB under D65, in float32 and with SIOX's rounded constants."""
    levels = np.arange(256, dtype=f32) / f32(255)
    gamma_decoded = (((levels + f32(0.055)) / f32(1.055)).astype(float) ** 2.4).astype(f32)
    linear_lut = np.where(levels > 0.04045, gamma_decoded, levels / f32(12.92)) * f32(100)
    r, g, b = (linear_lut[rgb[..., channel]] for channel in range(3))

    def compute_response(red: float, green: float, blue: float, white: float) -> Array:
        ratio = (r * f32(red) + g * f32(green) + b * f32(blue)) / f32(white)
        cube_root = (ratio.astype(float) ** float(f32(1 / 3))).astype(f32)
        return np.where(ratio > f32(0.008856), cube_root, f32(7.787) * ratio + f32(16 / 116))

    x = compute_response(0.4124, 0.3576, 0.1805, 95.047)
    y = compute_response(0.2126, 0.7152, 0.0722, 100)
    z = compute_response(0.0193, 0.1192, 0.9505, 108.883)
    return np.dstack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _compute_signature(colours: Array, pixel_count: int) -> Array:
    """Return the (3, n) centroids of the clusters that hold at least 0.1% of `colours`."""
    centroids, counts = _cluster_points(colours, np.ones(len(colours), np.int32))
    if len(centroids) == 1:  # SIOX then averages over its whole zero-padded, image-sized buffer
        centroids = np.cumsum(colours, axis=0)[-1:] / f32(pixel_count)
        counts = np.array([pixel_count])
    centroids, counts = _cluster_points(centroids, counts)
    signature = centroids[counts * 100.0 / len(colours) >= float(f32(0.1))]
    if not len(signature):
        raise StepError(
            "SIOX found no colour cluster with at least 0.1% of the seeds; mark more uniform areas."
        )
    return np.ascontiguousarray(signature.T)


@compile_kernel
def _cluster_points(points: Array, counts: Array) -> tuple[Array, Array]:
    """Partition `points` like a k-d tree, bisecting L, a and b in turn until an axis is narrow.

    Returns:
        Every cluster's unweighted centroid, and the sum of its `counts`.
    """
    # Sized for the worst case; most of this memory is never touched.
    centroids, totals = np.empty_like(points), np.empty_like(counts)
    cluster_count = 0
    stack = [(np.arange(len(points), dtype=np.uint32), 0)]
    while stack:
        members, axis = stack.pop()
        values = points[:, axis][members]
        extent = values.max() - values.min()
        if extent > _MAX_CLUSTER_EXTENT[axis]:
            is_lower = values <= extent / f32(2) + values.min()
            stack.append((members[~is_lower], (axis + 1) % 3))
            stack.append((members[is_lower], (axis + 1) % 3))
            continue
        centroids[cluster_count] = 0
        totals[cluster_count] = 0
        for member in members:
            totals[cluster_count] += counts[member]
            for i in range(3):
                centroids[cluster_count, i] += points[member, i]
        for i in range(3):
            centroids[cluster_count, i] /= f32(len(members))
        cluster_count += 1
    return centroids[:cluster_count], totals[:cluster_count]


@compile_inline
def _sum_squares(dl: f32, da: f32, db: f32) -> f32:
    return dl * dl + da * da + db * db


@compile_inline
def _find_min_distance(lightness: f32, a: f32, b: f32, signature: Array, scratch: Array) -> int:
    """Return the bit pattern of the smallest squared distance from a colour to `signature`."""
    centroid_count = signature.shape[1]
    for i in range(centroid_count):
        scratch[i] = _sum_squares(
            lightness - signature[0, i], a - signature[1, i], b - signature[2, i]
        )
    # Non-negative floats sort like their bit patterns, and an integer minimum vectorises.
    bit_patterns = scratch.view(np.int32)
    minimum = np.int32(2**31 - 1)
    for i in range(centroid_count):
        minimum = min(minimum, bit_patterns[i])
    return int(minimum)


@compile_kernel
def _classify_colours(
    rgb: Array, lab: Array, seeds: Array, foreground: Array, background: Array
) -> Array:
    """Return 1 at foreground seeds and where the `foreground` signature is nearest, else 0."""
    confidence = (seeds == FOREGROUND).astype(f32)
    class_cache = np.zeros((256, 256, 256), np.uint8)
    scratch = np.empty(max(foreground.shape[1], background.shape[1]), f32)
    for y, x in np.ndindex(seeds.shape):
        if seeds[y, x] != UNKNOWN:
            continue
        colour = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
        if class_cache[colour] == UNKNOWN:
            lightness, a, b = lab[y, x, 0], lab[y, x, 1], lab[y, x, 2]
            to_foreground = _find_min_distance(lightness, a, b, foreground, scratch)
            to_background = _find_min_distance(lightness, a, b, background, scratch)
            # A tie is foreground at a colour's first occurrence, and background afterwards.
            confidence[y, x] = to_foreground <= to_background
            class_cache[colour] = FOREGROUND if to_foreground < to_background else BACKGROUND
        else:
            confidence[y, x] = class_cache[colour] == FOREGROUND
    return confidence


def _smooth_confidence(confidence: Array, pass_count: int) -> Array:
    """Apply 3-tap means in place, both ways along both axes; return it scaled to a maximum of 1."""
    for _ in range(pass_count):
        for lines in (confidence.T, confidence):
            for target in (lines[:-2], lines[2:]):
                third = lines * f32(0.33)
                np.add(third[:-2], third[1:-1], out=target)
                target += third[2:]
    return confidence * (f32(1) / confidence.max()) if confidence.any() else confidence


def _filter_3x3(plane: Array, extremum: np.ufunc) -> Array:
    """Erode or dilate `plane` in place, with `extremum` as `np.minimum` or `np.maximum`."""
    for lines in (plane.T, plane):
        pairs = extremum(lines[:-1], lines[1:])
        lines[:-1] = pairs
        extremum(lines[1:], pairs, out=lines[1:])
    return plane


def _drop_small_components(confidence: Array, foreground_seeds: Array, size_factor: float) -> None:
    """Set `confidence` to 0 in small unseeded components, and to 1 in the largest component.

    If `size_factor` is 0, every kept component is set to 1.
    """
    labels, count = ndimage.label(confidence >= 0.5)
    if not count:
        return
    sizes = np.bincount(labels[labels > 0])[1:]
    has_seed = np.bincount(labels[foreground_seeds], minlength=count + 1)[1:] > 0
    is_kept = has_seed | (sizes * size_factor >= sizes.max())
    is_certain = is_kept & ((np.arange(count) == sizes.argmax()) | (size_factor == 0))
    confidence[np.r_[False, is_certain][labels]] = 1
    confidence[np.r_[False, ~is_kept][labels]] = 0


@compile_kernel
def _grow_regions(mask: Array, lab: Array) -> Array:
    """Flood-fill from every `mask` pixel in row-major order, over Lab distances from it below 1."""
    height, width = mask.shape
    grown = np.zeros(mask.shape, np.bool_)
    stack = [(0, 0)][:0]  # an empty list whose element type Numba can infer
    for seed_y, seed_x in np.ndindex(mask.shape):
        if mask[seed_y, seed_x] and not grown[seed_y, seed_x]:
            grown[seed_y, seed_x] = True
            lightness, a, b = lab[seed_y, seed_x, 0], lab[seed_y, seed_x, 1], lab[seed_y, seed_x, 2]
            stack.append((seed_y, seed_x))
            while stack:
                row, column = stack.pop()
                for dy, dx in ((0, -1), (0, 1), (-1, 0), (1, 0)):
                    y, x = row + dy, column + dx
                    if not (0 <= y < height and 0 <= x < width) or grown[y, x]:
                        continue
                    if (
                        _sum_squares(lab[y, x, 0] - lightness, lab[y, x, 1] - a, lab[y, x, 2] - b)
                        < 1
                    ):
                        grown[y, x] = True
                        stack.append((y, x))
    return grown
