"""Measurements of files written by ImageJ equal those of ImageJ itself."""

from itertools import cycle, product

import numpy as np
import pytest
from PIL import Image

import pyfijimorph as pfm
from pyfijimorph.bridge import imagej
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_array, to_image, to_processor
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import generate_discs, save_image

LUTS = ["grays", "invert", "fire", "ice", "spectrum", "3-3-2 RGB", "green", "redgreen", "random"]
DTYPE_BY_DEPTH = {"8": np.uint8, "16": np.uint16, "signed": np.uint16, "32": np.float32}
# 0.4 µm in each unit.
PIXEL_SIZE_BY_UNIT = {
    "µm": 0.4,
    "μm": 0.4,
    "micron": 0.4,
    "nm": 400,
    "mm": 4e-4,
    "cm": 4e-5,
    "Å": 4000,
}


def save_and_measure_in_imagej(path, pixels, mask, lut, pixel_size, unit, is_signed=False):
    """Save `pixels`, reopen a TIFF and return the mean and area of `mask`. Runs in ImageJ's JVM."""
    image = to_image(pixels)
    if lut == "invert":
        image.getProcessor().invertLut()
    elif lut == "random":
        colours = np.random.default_rng(0).integers(-128, 128, (3, 256), np.int8)
        image.setLut(get_java_class("ij.process.LUT")(*colours))
    else:
        image.setLut(
            get_java_class("ij.process.LUT")(
                get_java_class("ij.plugin.LutLoader").getLut(lut), 0.0, 255.0
            )
        )
    calibration = image.getCalibration()
    if is_signed:
        calibration.setSigned16BitCalibration()
    calibration.pixelWidth = calibration.pixelHeight = pixel_size
    calibration.setUnit(unit)
    if not path.endswith(".tif"):  # as File > Save As does, which needs the menus
        get_java_class("javax.imageio.ImageIO").write(
            image.getBufferedImage(), path[-3:], get_java_class("java.io.File")(path)
        )
        return None
    get_java_class("ij.IJ").save(image, path)
    reopened = get_java_class("ij.io.Opener")().openImage(path)
    mask_processor = to_processor(mask)
    mask_processor.setThreshold(255, 255, mask_processor.NO_LUT_UPDATE)
    reopened.setRoi(
        get_java_class("ij.plugin.filter.ThresholdToSelection")().convert(mask_processor)
    )
    statistics = reopened.getStatistics()
    # Convert back to `unit`: on opening, ImageJ converts small sizes in cm to µm.
    return float(statistics.mean), float(
        statistics.area * (pixel_size / reopened.getCalibration().pixelWidth) ** 2
    )


def test_measurements_match_imagej_for_each_depth_lut_and_unit(tmp_path):
    rng = np.random.default_rng(3)
    expected = {}
    (tmp_path / "in").mkdir()
    for index, ((depth, lut), unit) in enumerate(
        zip(product(DTYPE_BY_DEPTH, LUTS), cycle(PIXEL_SIZE_BY_UNIT))
    ):
        max_value = 250 if depth == "8" else rng.choice([900, 4000, 60_000])
        pixels = rng.uniform(0, max_value, (96, 128)).astype(DTYPE_BY_DEPTH[depth])
        mask = generate_discs(index)[1] & (np.arange(96) > 50)[:, None]
        save_image(tmp_path / "masks" / f"{index}.png", mask)
        arguments = pixels, mask, lut, PIXEL_SIZE_BY_UNIT[unit], unit, depth == "signed"
        mean, area = imagej.IMAGEJ.call(
            save_and_measure_in_imagej, f"{tmp_path}/in/{index}.tif", *arguments
        )
        area *= (0.4 / PIXEL_SIZE_BY_UNIT[unit]) ** 2
        expected[f"{index}.tif"] = mean, area, mean * area
    result = pfm.run(
        tmp_path / "in",
        tmp_path / "out",
        recipe=make_measurement_recipe(),
        masks=tmp_path / "masks",
    )
    table = result.particles.set_index("image").loc[list(expected), ["Mean", "Area", "IntDen"]]
    np.testing.assert_allclose(table, list(expected.values()), rtol=1e-5)


def make_measurement_recipe():
    return pfm.Recipe(name="measure", steps=[{"step": "masks"}, {"step": "analyze_particles"}])


@pytest.mark.parametrize(
    ("unit", "units_per_inch"), [("inch", 1), ("cm", 2.54), ("mm", 25.4), ("µm", 25400)]
)
@pytest.mark.parametrize("dpi", [96, 300, 1200])
def test_read_image_ignores_print_resolution_in_any_unit(tmp_path, unit, units_per_inch, dpi):
    path = str(tmp_path / "a.tif")
    imagej.IMAGEJ.call(
        save_and_measure_in_imagej, path, *generate_discs(), "grays", units_per_inch / dpi, unit
    )
    assert pfm.read_image(path).pixel_size is None


@pytest.mark.parametrize("suffix", ["png", "bmp"])
@pytest.mark.parametrize("lut", ["invert", "fire", "spectrum", "green"])
def test_read_image_ignores_lut_in_png_and_bmp(tmp_path, lut, suffix):
    path = str(tmp_path / f"a.{suffix}")
    imagej.IMAGEJ.call(save_and_measure_in_imagej, path, *generate_discs(), lut, 1.0, "pixel")
    np.testing.assert_array_equal(pfm.read_image(path).pixels, generate_discs()[0])


def save_as_indexed_colour(path, rgb):
    image = to_image(rgb)
    get_java_class("ij.process.ImageConverter")(image).convertRGBtoIndexedColor(256)
    get_java_class("ij.IJ").save(image, path)
    return to_array(image.getProcessor().convertToRGB())


@pytest.mark.parametrize("seed", range(3))
def test_read_image_applies_palette_of_indexed_colour_image(tmp_path, seed):
    rgb = generate_tissue_field(seed, shape=(160, 192))[0]
    expected = imagej.IMAGEJ.call(save_as_indexed_colour, str(tmp_path / "a.tif"), rgb)
    np.testing.assert_array_equal(pfm.read_image(tmp_path / "a.tif").pixels, expected)
    for colour_count, suffix in product((3, 16, 256), ("png", "gif", "tif")):
        indexed_image = Image.fromarray(rgb).quantize(colour_count)
        indexed_image.save(path := tmp_path / f"b.{suffix}")
        np.testing.assert_array_equal(pfm.read_image(path).pixels, indexed_image.convert("RGB"))
