"""Tests of the conversion of stored pixel sizes to µm."""

import pytest
import tifffile

from pyfijimorph import read_image
from tests.helpers import generate_discs


def make_tag_options(pixels_per_unit, unit):
    return {"resolution": (pixels_per_unit, pixels_per_unit), "resolutionunit": unit}


def make_imagej_options(size, unit):
    return {"imagej": True, "resolution": (1 / size, 1 / size), "metadata": {"unit": unit}}


def make_ome_options(size, unit):
    return {"ome": True, "metadata": {"PhysicalSizeX": size, "PhysicalSizeXUnit": unit}}


@pytest.mark.parametrize(
    ("options", "expected_size"),
    [
        *((make_tag_options(dpi, "inch"), None) for dpi in (1, 72, 95.9866, 143, 300, 720, 2400)),
        (make_tag_options(118, "centimeter"), None),
        *((make_tag_options(1e4 / size, "centimeter"), size) for size in (0.5, 2.6, 5.2, 26)),
        (make_tag_options(9769, "inch"), 25_400 / 9769),
        *(
            (make_imagej_options(0.25, unit), 0.25)
            for unit in ("micron", "um", r"\u00B5m", r"\u03BCm", "Microns")
        ),
        (make_imagej_options(2500, r"\u212B"), 0.25),
        (make_imagej_options(0.1, "mm"), 100),
        (make_imagej_options(2.54 / 300, "cm"), None),
        (make_imagej_options(1 / 76.12, "inch"), None),
        (make_imagej_options(2, "a.u."), None),
        (make_ome_options(250, "nm"), 0.25),
        (make_ome_options(250_000, "pm"), 0.25),
        (make_ome_options(1, "pixel"), None),
        (make_ome_options(1, "reference frame"), None),
        *((make_ome_options(25_400 / dpi, "µm"), None) for dpi in (72, 143, 300)),
    ],
)
def test_read_image_reads_pixel_size_and_ignores_print_resolution(tmp_path, options, expected_size):
    tifffile.imwrite(tmp_path / "a.tif", generate_discs()[0], **options)
    assert read_image(tmp_path / "a.tif").pixel_size == (
        expected_size and pytest.approx(expected_size)
    )
