"""Plain ImageJ in a shared worker: Analyze Particles and Watershed."""

import math
from typing import Any

import numpy as np

from pyfijimorph.bridge import jars, jvm
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import close_all_images, to_array, to_image, to_processor
from pyfijimorph.core.arrays import Array

# A particle's columns, under ImageJ's own headings.
PARTICLE_COLUMNS = (
    *("Area", "Mean", "X", "Y", "Perim.", "Major", "Minor", "Angle", "Circ.", "AR", "Round"),
    *("Solidity", "Feret", "FeretX", "FeretY", "FeretAngle", "MinFeret", "IntDen"),
)
_MEASUREMENTS = "AREA MEAN CENTROID PERIMETER ELLIPSE SHAPE_DESCRIPTORS FERET INTEGRATED_DENSITY"


def _start_imagej() -> None:
    jar = jars.fetch_all_jars()[jars.IMAGEJ]
    jvm.start_jvm([jar], jvm.HEADLESS, "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
    get_java_class("ij.Prefs").blackBackground = True
    get_java_class("ij.Prefs").setThreads(1)


IMAGEJ = jvm.SharedJvm("ImageJ", _start_imagej)


@IMAGEJ.wrap_remote
def get_version() -> str:
    """Return ImageJ's version, such as "1.54p"."""
    return str(get_java_class("ij.IJ").getVersion())


@IMAGEJ.wrap_remote
def apply_watershed(mask: Array) -> Array:
    """Run Process > Binary > Watershed on an (H, W) bool `mask`, and return the split mask."""
    processor = to_processor(mask)
    get_java_class("ij.plugin.filter.EDM")().toWatershed(processor)
    return to_array(processor) > 0


@IMAGEJ.wrap_remote
def measure_particles(masks: list[Array], grey: Array | None, pixel_size: float) -> Array:
    """Run Analyze Particles on each of `masks`.

    Args:
        masks: (H, W) bool arrays.
        grey: The image whose intensities are measured. If None, the mask itself, as 255.
        pixel_size: The side of a pixel, in the unit of the results.

    Returns:
        A float64 row for each particle: the y and x of its first pixel, then `PARTICLE_COLUMNS`.
    """
    analyzer = get_java_class("ij.plugin.filter.ParticleAnalyzer")
    flags = get_java_class("ij.measure.Measurements")
    measurements = sum(getattr(flags, name) for name in _MEASUREMENTS.split())
    close_all_images()
    redirect_image = None if grey is None else _to_calibrated_image(grey, pixel_size)
    if redirect_image:
        redirect_image.show()  # ImageJ finds the redirect image among those that are shown
    get_java_class("ij.plugin.filter.Analyzer").setRedirectImage(redirect_image)
    rows = [np.empty((0, 2 + len(PARTICLE_COLUMNS)))]
    for mask in masks:
        image = _to_calibrated_image(mask, pixel_size)
        table = get_java_class("ij.measure.ResultsTable")()
        _set_mask_threshold(image.getProcessor())
        if not analyzer(analyzer.RECORD_STARTS, measurements, table, 0, math.inf).analyze(image):
            raise RuntimeError("Analyze Particles rejected the mask")
        if table.size():
            columns = [table.getColumn(name) for name in ("YStart", "XStart", *PARTICLE_COLUMNS)]
            rows.append(np.array(columns).T)
    return np.vstack(rows)


def _to_calibrated_image(pixels: Array, pixel_size: float) -> Any:
    image = to_image(pixels)
    image.getCalibration().pixelWidth = image.getCalibration().pixelHeight = pixel_size
    return image


def _set_mask_threshold(processor: Any) -> None:
    # Without a threshold, which colour is the object depends on the user's preferences.
    processor.setThreshold(255, 255, processor.NO_LUT_UPDATE)
