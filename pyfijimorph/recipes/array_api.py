"""Functions that run any segmenting or measuring step on arrays, without a job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import require_value
from pyfijimorph.core.image import Channel, Image, as_image
from pyfijimorph.recipes.bound_step import apply_steps, bind_step
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import Stage, StepContext, get_step
from pyfijimorph.recipes.schema import validate_step

Steps = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


class Measurements(NamedTuple):
    """The result of `measure_objects`.

    Attributes:
        objects: A row for each object, indexed by its label.
        features: The image's row in features.csv.
        labels: The (H, W) integer image of the measured objects, numbered from 1 in raster order.
    """

    objects: pd.DataFrame
    features: pd.Series
    labels: Array


def find_objects(
    image: Array | Image, steps: Steps, *, pixel_size: float | None = None, channel: Channel = None
) -> Array:
    """Segment an image with any segmenting step.

    Args:
        image: An (H, W) or (H, W, 3) array of any bit depth, or the result of `read_image`.
        steps: A segmenter, by its name or as `{"step": name, parameter: value}`; or a list of
            steps with enhancements before the segmenter and refinements after it.
        pixel_size: µm per pixel, if known.
        channel: The channel to segment, from 1, if the image has several.

    Returns:
        An (H, W) int32 label image: 0 is background, and the objects are numbered from 1.

    Raises:
        PyfijimorphError: If `image`, `steps` or a step's parameter is invalid.

    Example:
        >>> labels = pfm.find_objects(image, ["otsu", {"step": "select", "min_size": 30}])
    """
    field = _create_field(image, pixel_size, channel)
    stages = {Stage.ENHANCE, Stage.SEGMENT, Stage.REFINE}
    _run_steps(field, steps, stages, "one segmenter, with any enhancements and refinements")
    require_value(field.labels.size, "steps", "a segmenter, or a list that has one", steps)
    return field.found()


def find_nuclei(
    image: Array | Image, pixel_size: float | None = None, *, channel: Channel = None
) -> Array:
    """Segment the nuclei in an H&E, DAB or fluorescence image, as the `nuclei` recipe does.

    Args:
        image: An (H, W) or (H, W, 3) array of any bit depth, or the result of `read_image`.
        pixel_size: µm per pixel. By default, the scale is the file's, or else is estimated from
            this image.
        channel: The channel to segment, from 1, if the image has several.

    Returns:
        An (H, W) int32 label image: 0 is background, and the nuclei are numbered from 1.

    Raises:
        PyfijimorphError: If `image`, `pixel_size` or `channel` is invalid.

    Example:
        >>> nucleus_count = pfm.find_nuclei(image, pixel_size=0.25).max()
    """
    steps: Steps = ["network", {"step": "select", "min_size": 30}]
    return find_objects(image, steps, pixel_size=pixel_size, channel=channel)


def measure_objects(
    labels: Array,
    image: Array | Image,
    steps: Steps,
    *,
    pixel_size: float | None = None,
    channel: Channel = None,
) -> Measurements:
    """Measure the objects of a mask or label image with any measuring steps.

    Args:
        labels: An (H, W) boolean mask or integer label image.
        image: An (H, W) or (H, W, 3) array of any bit depth, or the result of `read_image`.
        steps: A measuring step, by its name or as `{"step": name, parameter: value}`; or a list.
        pixel_size: µm per pixel. Without a scale, lengths are in pixels.
        channel: The channel to measure, from 1, if the image has several.

    Returns:
        A named tuple of `objects` (a DataFrame with a row for each object, indexed by its label),
        `features` (a float Series, the image's row in features.csv) and `labels` (the measured
        objects as an (H, W) integer image, renumbered from 1 in raster order).

    Raises:
        PyfijimorphError: If the shapes differ, or `steps` or a step's parameter is invalid.

    Example:
        >>> areas = pfm.measure_objects(labels, image, "shape").objects["area"]
    """
    field = _create_field(image, pixel_size, channel)
    field.labels = np.asarray(labels)
    _run_steps(field, steps, {Stage.MEASURE}, "measurements")
    measured_labels = field.measured_labels()
    return Measurements(field.objects, pd.Series(field.features, dtype=float), measured_labels)


def _create_field(image: Array | Image, pixel_size: float | None, channel: Channel) -> Field:
    require_value(pixel_size is None or pixel_size > 0, "pixel_size", "above 0", pixel_size)
    source = as_image(image)
    if pixel_size:
        source = replace(source, spacing=(pixel_size, pixel_size))
    return Field(source, channel=channel)


def _run_steps(field: Field, steps: Steps, allowed_stages: set[Stage], description: str) -> None:
    """Validate `steps` and apply them to `field`. `description` states `allowed_stages`."""
    step_list = [steps] if isinstance(steps, str | Mapping) else steps
    configs = [
        validate_step({"step": step} if isinstance(step, str) else step) for step in step_list
    ]
    bound_steps = [bind_step(config) for config in configs]
    stages = [step.stage for step in bound_steps]
    is_valid = set(stages) <= allowed_stages and stages == sorted(stages)
    require_value(is_valid, "steps", description, steps)
    enhancements = configs[: stages.count(Stage.ENHANCE)]
    context = StepContext(has_fiji=False, annotation_roles=(), enhancements=enhancements)
    for config in configs:
        if check_step := get_step(config["step"]).traits.check:
            check_step(config, context)
    apply_steps(field, bound_steps)
