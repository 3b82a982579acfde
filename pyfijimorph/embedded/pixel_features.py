"""The feature planes of Trainable Weka Segmentation, computed per tile.

For a grey image a feature is a float32. For RGB the plugin computes it per channel, rounds and
clips it to a byte, and averages the channels. This module stores the sum of the three bytes, which
is exact and compact; `RGB_VALUE_LUT` converts it to the plugin's value.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from pyfijimorph.core.arrays import Array, Window, expand_window, list_tiles
from pyfijimorph.embedded.feature_names import (
    BLUR,
    DIFFERENCE_OF_GAUSSIANS,
    HESSIAN_FAMILIES,
    HSB_FAMILIES,
    MEMBRANE,
    SIGMA_PER_SCALE,
    SOBEL,
    Feature,
    list_default_features,
    parse_feature_name,
)
from pyfijimorph.embedded.filters import apply_gaussian_blur, apply_sobel, compute_kernel_radius
from pyfijimorph.embedded.jit import compile_kernel
from pyfijimorph.embedded.membrane import compute_membrane_projections

f32, f64 = np.float32, np.float64
TILE_SHAPE = (128, 896)  # large relative to the halo, yet a plane fits in the CPU cache
RGB_VALUE_LUT = np.arange(3 * 255 + 1) / 3.0  # the value that Weka receives, by sum of bytes
_HESSIAN_HALO = 2  # pixels; second derivatives apply the 3×3 Sobel kernel twice


def compute_tile_features(
    image: Array, tile: Window, features: Sequence[Feature], legacy_hessian: bool = False
) -> Array:
    """Compute `features` within `tile`, with the same values as for the whole image.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        tile: The h rows and w columns to compute.
        features: The features, in output order.
        legacy_hessian: Use the eigenvalue formula of TWS before 3.2.35.

    Returns:
        (features, h, w): float32 for a grey image, and uint16 sums of bytes for RGB.
    """
    window, inner = expand_window(tile, _HESSIAN_HALO, image.shape)
    shape = (len(features), *image[tile].shape[:2])
    if image.ndim == 2:
        compute_plane = _create_plane_function(image, window, legacy_hessian, _compute_angles)
        return np.array([compute_plane(feature)[inner] for feature in features], f32).reshape(shape)
    byte_sums = np.zeros(shape, np.uint16)
    for channel in range(3):
        compute_plane = _create_plane_function(
            image[..., channel], window, legacy_hessian, _compute_quantized_angles
        )
        for byte_sum, feature in zip(byte_sums, features, strict=True):
            if feature.family not in HSB_FAMILIES:
                _add_as_bytes(byte_sum, compute_plane(feature), inner[0].start, inner[1].start)
    hsb = _convert_to_hsb(np.ascontiguousarray(image[tile]))
    for byte_sum, feature in zip(byte_sums, features, strict=True):
        if feature.family in HSB_FAMILIES:
            byte_sum[:] = 3 * hsb[HSB_FAMILIES.index(feature.family)]
    return byte_sums


def compute_default_features(image: Array, mask: Array) -> Array:
    """Compute the default features of the pixels in `mask`, as Weka receives them.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        mask: (H, W) bool.

    Returns:
        (pixels, features) float64, with the pixels in row-major order.
    """
    is_rgb = image.ndim == 3
    features = list(filter(None, map(parse_feature_name, list_default_features(is_rgb))))
    row_indices = np.cumsum(mask).reshape(mask.shape) - 1
    rows = np.empty((np.count_nonzero(mask), len(features)))
    for tile in list_tiles(image.shape, TILE_SHAPE):
        if mask[tile].any():
            values = compute_tile_features(image, tile, features)[:, mask[tile]].T
            rows[row_indices[tile][mask[tile]]] = RGB_VALUE_LUT[values] if is_rgb else values
    return rows


def _create_plane_function(
    channel: Array, window: Window, legacy_hessian: bool, compute_angles: Callable[[Array], Array]
) -> Callable[[Feature], Array]:
    """Return a function that computes any feature of `channel` in `window`.

    Intermediate planes are memoised across its calls.
    """

    @cache
    def compute_blur(scale: float) -> Array:
        sigma = SIGMA_PER_SCALE * scale
        outer, inner = expand_window(window, compute_kernel_radius(sigma), channel.shape)
        return np.ascontiguousarray(apply_gaussian_blur(channel[outer].astype(f32), sigma)[inner])

    @lru_cache(1)
    def compute_gradient(scale: float) -> tuple[Array, Array]:
        return apply_sobel(compute_blur(scale))

    @lru_cache(1)
    def compute_hessian(scale: float) -> Array:
        return _compute_hessian_planes(*compute_gradient(scale), legacy_hessian, compute_angles)

    @lru_cache(1)
    def compute_membranes(size: int, thickness: int) -> Array:
        outer, inner = expand_window(window, size // 2, channel.shape)
        return compute_membrane_projections(channel[outer], inner, size, thickness)

    def compute_plane(feature: Feature) -> Array:
        family, parameters = feature
        if family in HESSIAN_FAMILIES:
            return compute_hessian(*parameters)[HESSIAN_FAMILIES.index(family)]
        if family == SOBEL:
            return _compute_magnitude(*compute_gradient(*parameters))
        if family == DIFFERENCE_OF_GAUSSIANS:
            return compute_blur(parameters[1]) - compute_blur(parameters[0])
        if family == MEMBRANE:
            projection, size, thickness = map(int, parameters)
            return compute_membranes(size, thickness)[projection]
        return compute_blur(parameters[0] if family == BLUR else 0.0)

    return compute_plane


@compile_kernel
def _compute_magnitude(vertical: Array, horizontal: Array) -> Array:
    return np.sqrt(vertical * vertical + horizontal * horizontal)


def _compute_hessian_planes(
    vertical: Array,
    horizontal: Array,
    legacy_hessian: bool,
    compute_angles: Callable[[Array], Array],
) -> Array:
    """Return one plane per entry of `HESSIAN_FAMILIES`, from the two Sobel responses."""
    xx, xy = apply_sobel(vertical)
    yy = apply_sobel(horizontal)[1]
    planes = np.empty((len(HESSIAN_FAMILIES), xx.size), f32)
    cosines = _fill_hessian_planes(xx.ravel(), xy.ravel(), yy.ravel(), legacy_hessian, *planes)
    planes[HESSIAN_FAMILIES.index("Hessian_Orientation")] *= compute_angles(cosines)
    return planes.reshape(-1, *xx.shape)


def _compute_angles(cosines: Array) -> Array:
    return np.arccos(cosines).astype(f32)


def _compute_quantized_angles(cosines: Array) -> Array:
    """Return 0, 2 or 4: an angle whose half rounds to the same byte as half of the arccos.

    For RGB only that byte is kept, so two comparisons replace the slow arccos.
    """
    at_least_1, at_least_2 = (cosines <= _find_max_cosine(byte) for byte in (1, 2))
    return (at_least_1.view(np.uint8) + at_least_2) * f32(2)


@cache
def _find_max_cosine(byte: int) -> float:
    """Bisect for the largest cosine whose half angle rounds to at least `byte`."""
    low, high = -1.0, 1.0
    while low < (middle := (low + high) / 2) < high:
        is_reached = _compute_angles(np.array(middle)) * f32(0.5) + f32(0.5) >= byte
        low, high = (middle, high) if is_reached else (low, middle)
    return low


@compile_kernel
def _fill_hessian_planes(
    xx: Array,
    xy: Array,
    yy: Array,
    legacy_hessian: bool,
    modulus: Array,
    trace: Array,
    determinant: Array,
    eigenvalue_1: Array,
    eigenvalue_2: Array,
    orientation: Array,
    square_difference: Array,
    difference: Array,
) -> Array:
    """Fill the eight output planes from the second derivatives `xx`, `xy` and `yy`.

    `orientation` receives only ±0.5. The caller multiplies it by the arccos of the returned
    cosines, because NumPy's arccos is vectorised and Numba's is not. The loops are kept short so
    that they vectorise too.
    """
    cosines = np.empty(len(xx))
    for i in range(len(xx)):
        modulus[i] = np.sqrt(xx[i] * xx[i] + xy[i] * xy[i] + yy[i] * yy[i])
        trace[i] = xx[i] + yy[i]
        determinant[i] = xx[i] * yy[i] - xy[i] * xy[i]
    for i in range(len(xx)):
        delta = xx[i] - yy[i]
        difference[i] = f32(4) * xy[i] * xy[i] + delta * delta
        cosine = delta / math.sqrt(4.0 * xy[i] * xy[i] + delta * delta)
        cosines[i] = cosine if abs(cosine) <= 1 else 1.0  # the plugin replaces NaN angles by 0
        orientation[i] = -0.5 if xy[i] < 0 else 0.5
    # TWS before 3.2.35 divides by 2 inside the square root instead of outside it.
    radicand_factor = 0.5 if legacy_hessian else 0.25
    for i in range(len(xx)):
        root = math.sqrt(difference[i] * radicand_factor)
        eigenvalue_1[i], eigenvalue_2[i] = trace[i] * 0.5 + root, trace[i] * 0.5 - root
        square_difference[i] = f64(trace[i]) * trace[i] * difference[i]
    return cosines


@compile_kernel
def _add_as_bytes(byte_sum: Array, plane: Array, top: int, left: int) -> None:
    """Add `plane[top:, left:]`, rounded and clipped to 0 to 255, to `byte_sum`."""
    for y in range(len(byte_sum)):
        source, target = plane[top + y, left:], byte_sum[y]
        for x in range(len(target)):
            target[x] += np.int32(min(max(source[x] + f32(0.5), f32(0)), f32(255)))


@compile_kernel
def _convert_to_hsb(rgb: Array) -> Array:
    """Return (3, H, W) hue, saturation and brightness in Java's float32, truncated to bytes."""
    planes = np.zeros((3, rgb.shape[0], rgb.shape[1]), np.uint16)
    for y, x in np.ndindex(planes.shape[1:]):
        r, g, b = f32(rgb[y, x, 0]), f32(rgb[y, x, 1]), f32(rgb[y, x, 2])
        high = max(r, g, b)
        chroma = max(r, g, b) - min(r, g, b)
        planes[2, y, x] = high / f32(255) * 255.0
        if chroma:
            sector, plus, minus = (0, b, g) if r == high else (2, r, b) if g == high else (4, g, r)
            hue = (f32(sector) + (high - plus) / chroma - (high - minus) / chroma) / f32(6)
            planes[0, y, x] = (hue + f32(1) if hue < 0 else hue) * 255.0
            planes[1, y, x] = chroma / high * 255.0
    return planes
