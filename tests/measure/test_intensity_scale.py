"""Detection of shifted and of saturated pixel values."""

import numpy as np
import pytest

from pyfijimorph.measure.intensity_scale import estimate_bit_shift, find_saturated_objects


def generate_camera_image(level, maximum=4095):
    """Return a noisy uint16 image with one square at `level`, clipped to `maximum`."""
    mean = np.full((40, 40), 20.0)
    mean[10:30, 10:30] = level
    return np.random.default_rng(0).poisson(mean).clip(max=maximum).astype(np.uint16)


@pytest.mark.parametrize("level", [30, 400, 4000, 60000])
def test_bit_shift_does_not_depend_on_brightness(level):
    assert estimate_bit_shift(generate_camera_image(level, 65535)) == 0


@pytest.mark.parametrize("depth", [8, 10, 12, 14])
@pytest.mark.parametrize("is_stretched", [False, True])
def test_bit_shift_is_detected_with_offset_or_stretch(depth, is_stretched):
    image = generate_camera_image(200, 2**depth - 1)
    factor = 65535 / (2**depth - 1) if is_stretched else 2 ** (16 - depth)
    stored = np.rint(image * float(factor)).astype(np.uint16) + (not is_stretched)
    assert estimate_bit_shift(stored) == 16 - depth


def test_bit_shift_is_unknown_for_image_with_few_levels():
    assert estimate_bit_shift(np.array([[0, 1600], [3200, 1600]], np.uint16)) is None


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (generate_camera_image(4200), {1: [7]}),
        (generate_camera_image(4200) << 4, {1: [7]}),
        (generate_camera_image(300, 255).astype(np.uint8), {1: [7]}),
        (np.dstack([generate_camera_image(900), generate_camera_image(12000)]), {2: [7]}),
        (generate_camera_image(3500), {}),
        (generate_camera_image(4200, 65535), {}),
        (generate_camera_image(4200).astype(np.float32), {}),
    ],
)
def test_saturated_objects_are_those_at_detector_limit(image, expected):
    labels = np.zeros((40, 40), np.int32)
    labels[10:30, 10:30] = 7
    labels[:5, :5] = 2
    assert find_saturated_objects(image, labels) == expected
