"""Pixel sizes of images whose names state a magnification."""

import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.recipes.schema import InputConfig
from pyfijimorph.study.scale import resolve_pixel_sizes

MIXED_NAMES = [
    ("a/20x/1.tif", "b/40X/1.tif"),
    ("mouse1_10x.tif", "mouse2_63xOil.tif"),
    ("x20/1.tif", "x40/1.tif"),
]


@pytest.mark.parametrize("names", MIXED_NAMES)
@pytest.mark.parametrize("pixel_size", [None, 0.5])
def test_mixed_magnifications_are_rejected_without_own_pixel_sizes(names, pixel_size):
    with pytest.raises(InputError, match=r"input\.pixel_sizes.*input\.calibrated"):
        resolve_pixel_sizes(dict.fromkeys(names), InputConfig(pixel_size=pixel_size))


@pytest.mark.parametrize(
    "names",
    [("20x/1.tif", "20X/2.tif"), ("1_20x40.tif", "2_40x20.tif"), ("1_x20_y0.tif", "1_x40_y0.tif")],
)
def test_names_without_mixed_magnifications_are_accepted(names):
    assert resolve_pixel_sizes(dict.fromkeys(names), InputConfig()) == dict.fromkeys(names)


def test_pixel_sizes_are_assigned_by_magnification_or_directory():
    spacings = {"1_20X.tif": None, "new/2_40x.tif": None, "3_63x.tif": (0.1, 0.1)}
    config = InputConfig(pixel_sizes={"20x": 0.5, "new": 0.25}, resample_to=0.5)
    assert list(resolve_pixel_sizes(spacings, config).values()) == pytest.approx([0.5, 0.25, 0.1])


def test_uncalibrated_setting_accepts_mixed_magnifications():
    spacings = dict.fromkeys(MIXED_NAMES[0])
    assert resolve_pixel_sizes(spacings, InputConfig(calibrated=False)) == spacings
