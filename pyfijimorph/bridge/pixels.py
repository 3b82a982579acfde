"""Conversion between NumPy arrays and ImageJ images. This runs in a JVM's worker process."""

from typing import Any

import numpy as np

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.arrays import Array

_OPAQUE_ALPHA = -(1 << 24)


def to_java_array(values: Array) -> Any:
    """Copy `values` to a Java primitive array of the same shape."""
    import jpype

    return jpype.JArray.of(values)


def to_processor(image: Array) -> Any:
    """Convert an (H, W) or (H, W, 3) array to an `ImageProcessor` of the same bit depth.

    bool becomes 0 and 255. A dtype that ImageJ lacks becomes float32.
    """
    height, width = image.shape[:2]
    if image.ndim == 3:
        red, green, blue = image.reshape(-1, 3).astype(np.int32).T
        packed = to_java_array(_OPAQUE_ALPHA | red << 16 | green << 8 | blue)
        return get_java_class("ij.process.ColorProcessor")(width, height, packed)
    if image.dtype == np.uint16:
        pixels = to_java_array(image.ravel().view(np.int16))
        return get_java_class("ij.process.ShortProcessor")(width, height, pixels, None)
    if image.dtype not in (bool, np.uint8):
        pixels = to_java_array(image.ravel().astype(np.float32))
        return get_java_class("ij.process.FloatProcessor")(width, height, pixels)
    values = image * np.uint8(255) if image.dtype == bool else image
    pixels = to_java_array(values.ravel().view(np.int8))
    return get_java_class("ij.process.ByteProcessor")(width, height, pixels)


def to_image(image: Array, title: str = "image") -> Any:
    """Convert an array to an `ImagePlus`, as `to_processor` does."""
    return get_java_class("ij.ImagePlus")(title, to_processor(image))


def to_array(processor: Any) -> Array:
    """Convert an `ImageProcessor` to (H, W) uint8, uint16 or float32, or (H, W, 3) uint8."""
    pixels = np.array(processor.getPixels()).reshape(processor.getHeight(), processor.getWidth())
    if processor.getBitDepth() == 24:
        return np.dstack([pixels >> 16, pixels >> 8, pixels]).astype(np.uint8)
    return pixels.view({8: np.uint8, 16: np.uint16, 32: np.float32}[processor.getBitDepth()])


def close_all_images() -> None:
    """Release the shown images, which ImageJ otherwise keeps in batch mode."""
    window_manager = get_java_class("ij.WindowManager")
    window_manager.setTempCurrentImage(None)
    for image_id in window_manager.getIDList() or ():
        get_java_class("ij.macro.Interpreter").removeBatchModeImage(
            window_manager.getImage(image_id)
        )
    get_java_class("ij.macro.Interpreter").batchMode = True
