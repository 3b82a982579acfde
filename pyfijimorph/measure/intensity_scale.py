"""The quantisation and the saturation of stored pixel values."""

import numpy as np

from pyfijimorph.core.arrays import Array, split_channels

_MAX_SAMPLE_ROWS = 512
# A step is established by this many pairs of adjacent levels. A drawing has too few.
_MIN_ADJACENT_LEVEL_PAIRS = 8
_CAMERA_BIT_DEPTHS = (8, 10, 11, 12, 14, 15, 16)
_MIN_CLIPPED_PIXEL_COUNT = 3


def estimate_bit_shift(pixels: Array) -> int | None:
    """Estimate by how many bits the values of a camera were shifted to fill 16 bits.

    The estimate uses the step between adjacent levels, so brightness has no effect on it.

    Args:
        pixels: (H, W) or (H, W, channels) stored values.

    Returns:
        4 for 12-bit values that were shifted or stretched to 16 bits, and 0 for values that use
        every level. None if `pixels` is not uint16, or its levels fit neither case.
    """
    if pixels.dtype != np.uint16:
        return None
    sample = pixels[:: len(pixels) // _MAX_SAMPLE_ROWS + 1]
    steps = np.diff(np.flatnonzero(np.bincount(sample.ravel())))
    for shift in (0, *(16 - depth for depth in _CAMERA_BIT_DEPTHS if depth <= 14)):
        # Stretching to 65535 makes some steps one level larger than shifting does.
        is_adjacent = (steps == 2**shift) | ((steps == 2**shift + 1) & (shift > 0))
        # The last step is excluded, because saturated pixels may be stored as 65535.
        if is_adjacent.sum() >= _MIN_ADJACENT_LEVEL_PAIRS and steps[:-1].min() >= 2**shift:
            return shift
    return None


def find_saturated_objects(pixels: Array, labels: Array) -> dict[int, list[int]]:
    """Find the objects that have a pixel at the detector's maximum.

    That maximum is the limit of the dtype, or the limit of a camera's bit depth at which a
    channel's values accumulate, such as 4095.

    Args:
        pixels: (H, W) or (H, W, channels) stored values. Floats have no maximum.
        labels: (H, W) label image.

    Returns:
        The labels of those objects, for each one-based channel that has any.
    """
    if pixels.dtype.kind == "f":
        return {}
    saturated_labels = {}
    for number, plane in enumerate(split_channels(pixels), 1):
        maximum = int(plane.max())
        if _is_detector_limit(plane, maximum):
            channel_labels = np.unique(labels[plane == maximum])
            if channel_labels.any():
                saturated_labels[number] = channel_labels[channel_labels > 0].tolist()
    return saturated_labels


def _is_detector_limit(plane: Array, maximum: int) -> bool:
    if maximum == np.iinfo(plane.dtype).max:
        return True
    limits = {2**depth - 1 for depth in _CAMERA_BIT_DEPTHS}
    limits |= {(2**depth - 1) << (16 - depth) for depth in _CAMERA_BIT_DEPTHS}
    if maximum not in limits:
        return False
    clipped_count = int(np.count_nonzero(plane == maximum))
    next_level_count = int(np.count_nonzero(plane == maximum - 1))
    return clipped_count >= max(_MIN_CLIPPED_PIXEL_COUNT, 2 * next_level_count)
