"""The accessors of `Field` return copies, so a step can't change what is measured by accident."""

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.image import as_image

ACCESSORS = {
    "in_8_bits": lambda field: field.in_8_bits(),
    "in_8_bits(original)": lambda field: field.in_8_bits(field.original),
    "for_imagej": lambda field: field.for_imagej("custom"),
    "colours": lambda field: field.colours(),
    "found": lambda field: field.found(),
    "with_neighbours": lambda field: field.with_neighbours(),
}
CASES = [
    (accessor, shape)
    for accessor in ACCESSORS
    for shape in ((20, 30), (20, 30, 3))
    if accessor != "colours" or len(shape) == 3
]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
@pytest.mark.parametrize(("accessor", "shape"), CASES)
def test_accessor_returns_independent_copy(accessor, shape, dtype):
    pixels = np.random.default_rng(0).integers(1, 256, shape).astype(dtype)
    labels = np.ones(shape[:2], np.int32)
    field = pfm.Field(as_image(pixels.copy()))
    field.labels = labels.copy()

    ACCESSORS[accessor](field)[...] = 0

    for actual in (field.source.pixels, field.original, field.image, field.intensities):
        np.testing.assert_array_equal(actual, pixels)
    np.testing.assert_array_equal(field.labels, labels)


def test_in_8_bits_keeps_values_of_8_bit_image():
    pixels = np.arange(50, 110, dtype=np.uint8).reshape(6, 10)
    np.testing.assert_array_equal(pfm.Field(as_image(pixels)).in_8_bits(), pixels, strict=True)
