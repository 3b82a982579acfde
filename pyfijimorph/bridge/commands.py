"""ImageJ's built-in commands, called as their menu items call them.

Images are (H, W) arrays, or (H, W, 3) uint8. Results have the dtype of `pixels.to_array`, and masks
are (H, W) bool.
"""

from typing import Any, Literal

import numpy as np

from pyfijimorph.bridge.imagej import IMAGEJ
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_array, to_image, to_processor
from pyfijimorph.core.arrays import Array

ThresholdMethod = Literal[
    "Default", "Huang", "Intermodes", "IsoData", "IJ_IsoData", "Li", "MaxEntropy", "Mean",
    "MinError", "Minimum", "Moments", "Otsu", "Percentile", "RenyiEntropy", "Shanbhag",
    "Triangle", "Yen",
]  # fmt: skip
BinaryOperation = Literal[
    "Erode", "Dilate", "Open", "Close", "Outline", "Fill Holes", "Skeletonize"
]
MaximaOutput = Literal["Single Points", "Maxima Within Tolerance", "Segmented Particles"]
Projection = Literal["max", "average", "min", "sum", "sd", "median"]


@IMAGEJ.wrap_remote
def apply_gaussian_blur(image: Array, sigma: float) -> Array:
    """Run Process > Filters > Gaussian Blur with `sigma` in pixels."""
    processor = to_processor(image)
    accuracy = 0.002 if image.dtype == np.uint8 else 0.0002
    get_java_class("ij.plugin.filter.GaussianBlur")().blurGaussian(
        processor, sigma, sigma, accuracy
    )
    return to_array(processor)


@IMAGEJ.wrap_remote
def subtract_background(
    image: Array, radius: float, create: bool, light: bool, sliding: bool, smoothing: bool
) -> Array:
    """Run Process > Subtract Background. The flags are the checkboxes of its dialog."""
    processor = to_processor(image)
    plugin = get_java_class("ij.plugin.filter.BackgroundSubtracter")()
    subtract = (
        plugin.rollingBallBrightnessBackground if image.ndim == 3 else plugin.rollingBallBackground
    )
    subtract(processor, radius, create, light, sliding, smoothing, True)
    return to_array(processor)


@IMAGEJ.wrap_remote
def project_stack(slices: list[Array], projection: Projection) -> Array:
    """Run Image > Stacks > Z Project on `slices` of equal shape."""
    stack = get_java_class("ij.ImageStack")()
    for plane in slices:
        stack.addSlice(to_processor(plane))
    image = get_java_class("ij.ImagePlus")("stack", stack)
    method = projection.replace("average", "avg")
    return to_array(get_java_class("ij.plugin.ZProjector").run(image, method).getProcessor())


@IMAGEJ.wrap_remote
def apply_threshold(grey: Array, lower: float, upper: float) -> Array:
    """Return the mask of the pixels of `grey` from `lower` to `upper`, inclusive."""
    image = to_image(grey)
    get_java_class("ij.IJ").setThreshold(image, lower, upper)
    return _convert_to_mask(image)


@IMAGEJ.wrap_remote
def apply_auto_threshold(grey: Array, method: ThresholdMethod, dark_background: bool) -> Array:
    """Return the mask that Image > Adjust > Threshold gives with `method`."""
    image = to_image(grey)
    get_java_class("ij.IJ").setAutoThreshold(image, f"{method} dark" if dark_background else method)
    return _convert_to_mask(image)


@IMAGEJ.wrap_remote
def apply_binary_operation(
    mask: Array, operation: BinaryOperation, iterations: int, count: int, pad: bool
) -> Array:
    """Run a Process > Binary `operation`, with the settings of Process > Binary > Options."""
    image = to_image(mask)
    plugin = get_java_class("ij.plugin.filter.Binary")()
    # These are private static fields, which only the Options dialog sets.
    for name, value in (("iterations", iterations), ("count", count)):
        option = plugin.getClass().getDeclaredField(name)
        option.setAccessible(True)
        option.setInt(None, value)
    get_java_class("ij.Prefs").padEdges = pad
    argument = {"Fill Holes": "fill", "Skeletonize": "skel"}.get(operation, operation.lower())
    plugin.setup(argument, image)
    image.getProcessor().snapshot()  # Outline reads the menu's Undo snapshot
    plugin.run(image.getProcessor())
    return to_array(image.getProcessor()) > 0


@IMAGEJ.wrap_remote
def find_maxima(
    image: Array, prominence: float, strict: bool, exclude: bool, light: bool, output: MaximaOutput
) -> Array:
    """Run Process > Find Maxima, and return its `output` as a mask."""
    processor = to_processor(image)
    finder = get_java_class("ij.plugin.filter.MaximumFinder")()
    if light and image.dtype == np.uint8:
        processor.invert()
    elif light:
        processor = processor.convertToFloat()
        processor.multiply(-1)
    output_type = {
        "Single Points": finder.SINGLE_POINTS,
        "Maxima Within Tolerance": finder.IN_TOLERANCE,
        "Segmented Particles": finder.SEGMENTED,
    }[output]
    no_threshold = processor.NO_THRESHOLD
    maxima = finder.findMaxima(
        processor, prominence, strict, no_threshold, output_type, exclude, False
    )
    return to_array(maxima) > 0


def _convert_to_mask(image: Any) -> Array:
    get_java_class("ij.WindowManager").setTempCurrentImage(image)
    get_java_class("ij.plugin.Thresholder")().run("mask")
    return to_array(image.getProcessor()) > 0
