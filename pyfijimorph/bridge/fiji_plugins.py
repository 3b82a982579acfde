"""Fiji's plugins, called through their Java API. This runs in Fiji's worker process.

`IJ.run` prints a plugin's exception and returns normally, whereas the API raises it.
"""

import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pyfijimorph.bridge import jvm
from pyfijimorph.bridge.fiji_startup import PLUGIN_CLASSES
from pyfijimorph.bridge.instances import to_pixel_instances
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import (
    close_all_images,
    to_array,
    to_image,
    to_java_array,
    to_processor,
)
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import TrainingPixels
from pyfijimorph.io.java_stream import decompress_stream

_ALL_THREADS = 0


def _get_plugin_class(name: str) -> Any:
    return get_java_class(PLUGIN_CLASSES[name])


def _run_clahe(image: Array, radius: int, bins: int, slope: float, fast: bool) -> Array:
    target = to_image(image)
    variant = (
        _get_plugin_class("clahe").getFastInstance()
        if fast
        else _get_plugin_class("clahe").getInstance()
    )
    variant.run(target, radius, bins - 1, slope, None, False)
    return to_array(target.getProcessor())


def _run_bilateral(grey: Array, spatial_radius: int, range_radius: int) -> Array:
    result = _get_plugin_class("bilateral").filter(to_image(grey), spatial_radius, range_radius)
    return to_array(result.getProcessor())


def _run_mixture_modeling(grey: Array) -> Array:
    return _run_threshold_plugin("mixture_modeling", grey, "false", "Threshold")


def _run_rats(grey: Array, noise: float, lambda_factor: float, min_leaf: int) -> Array:
    # ImageJ returns macro options only on a thread whose name starts with "Run$_".
    get_java_class("java.lang.Thread").currentThread().setName("Run$_pyfijimorph")
    get_java_class("ij.Macro").setOptions(
        f"noise={noise!r} lambda={lambda_factor!r} min={min_leaf}"
    )
    try:
        return _run_threshold_plugin("rats", grey, "", "image-mask")
    finally:
        get_java_class("ij.Macro").setOptions(None)


def _run_threshold_plugin(name: str, grey: Array, argument: str, title: str) -> Array:
    """Run the plugin `name` on `grey`, and return its result window `title` as a mask."""
    close_all_images()
    image = to_image(grey)
    plugin = _get_plugin_class(name)()
    plugin.setup(argument, image)
    plugin.run(image.getProcessor())
    return to_array(get_java_class("ij.WindowManager").getImage(title).getProcessor()) > 0


def _run_siox(rgb: Array, seeds: Array, smoothing: int, size_factor: float) -> Array:
    confidence = to_java_array(np.array([0.5, 1, 0], np.float32)[seeds.ravel()])
    segmentator = _get_plugin_class("siox")(seeds.shape[1], seeds.shape[0], None)
    if not segmentator.segmentate(
        to_processor(rgb).getPixels(), confidence, smoothing, size_factor
    ):
        raise RuntimeError("no common colour among the background seeds")
    return np.array(confidence).reshape(seeds.shape) >= 0.5


ARRAY_PLUGINS: dict[str, Callable[..., Array]] = {
    "clahe": _run_clahe,
    "bilateral": _run_bilateral,
    "mixture_modeling": _run_mixture_modeling,
    "rats": _run_rats,
    "siox": _run_siox,
}


@lru_cache(1)
def _load_model(content: bytes) -> tuple[Any, bytes]:
    """Return the classifier in `content`, and a model file with its header but no training."""
    classifier, header = jvm.deserialize_model(decompress_stream(content, "The pixel model"))
    return classifier, jvm.serialize_objects(
        get_java_class("weka.classifiers.rules.ZeroR")(), header
    )


def classify_pixels(image: Array, content: bytes) -> Array:
    """Apply the TWS model file `content` to `image`; return (H, W) uint8 class indices."""
    classifier, header_model = _load_model(content)
    # Only loadClassifier selects the Hessian formula that the model was trained with, so it gets
    # the header. The real classifier is deserialized once, through the class filter, and then set.
    segmentation = _get_plugin_class("tws")(to_image(image))
    if not segmentation.loadClassifier(
        get_java_class("java.io.ByteArrayInputStream")(header_model)
    ):
        raise RuntimeError("the model is incompatible with this image")
    segmentation.setClassifier(classifier)
    segmentation.applyClassifier(_ALL_THREADS, False)
    result = segmentation.getClassifiedImage()
    if result is None:
        raise RuntimeError("it returned no result")
    return to_array(result.getProcessor()).astype(np.uint8)


def compute_pixel_features(image: Array, mask: Array) -> Array:
    """Return (pixels, features) default TWS features within `mask`, row-major."""
    stacks = _get_plugin_class("tws")(to_image(image)).getFeatureStackArray()
    if not stacks.updateFeaturesMT():
        raise RuntimeError("it computed no features")
    stack = stacks.get(0)
    pixels = np.argwhere(mask).tolist()
    return np.array([stack.createInstance(x, y, 0).toDoubleArray()[:-1] for y, x in pixels])


def train_forest(pixels: TrainingPixels, tree_count: int, seed: int) -> bytes:
    """Train the TWS plugin's random forest, and return the content of its `.model` file."""
    # The 2017 plugin requires an image, which it does not read.
    segmentation = _get_plugin_class("tws")(to_image(np.zeros((1, 1), np.uint8)))
    segmentation.setLoadedTrainingData(to_pixel_instances(pixels))
    segmentation.setUpdateFeatures(False)
    forest = segmentation.getClassifier()
    forest.setNumTrees(tree_count)
    forest.setSeed(seed)  # the default is random
    with tempfile.TemporaryDirectory() as directory:  # the 2017 plugin saves only to a file
        model_path = Path(directory, "pixels.model")
        if not (segmentation.trainClassifier() and segmentation.saveClassifier(str(model_path))):
            raise RuntimeError("it could not train on these pixels")
        return model_path.read_bytes()
