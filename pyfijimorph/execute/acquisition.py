"""The columns of images.csv that describe how an image's intensities were acquired and stored."""

from collections.abc import Mapping

import numpy as np

from pyfijimorph.core.arrays import Array, resize_labels
from pyfijimorph.core.depth import format_depth
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.image import Image
from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.results import ImageResult
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.measure.intensity_scale import estimate_bit_shift, find_saturated_objects
from pyfijimorph.recipes.column_kinds import resolve_feature_kinds, resolve_measure_kinds
from pyfijimorph.recipes.field import Field
from pyfijimorph.stats.comparability import list_distinct_scales

SATURATED_COLUMN = "saturated"  # a count in images.csv, and a flag in particles.csv


def describe_intensity_scale(image: Image, task: ImageTask) -> str:
    """Describe the scale on which `image` is measured, such as "8-bit" or "16-bit, step 16"."""
    if task.depth.convert_on_read:
        return format_depth("uint8")
    depth = format_depth(image.pixels.dtype.name)
    shift = estimate_bit_shift(image.pixels)
    return depth if shift is None else f"{depth}, step {2**shift}"


def find_saturation(image: Image, field: Field, task: ImageTask) -> dict[str, list[int]]:
    """Return the labels of the saturated objects, by the number of each measured channel.

    Args:
        image: The stored pixels.
        field: The field that was created from `image`, after all steps of `task`.
        task: The task.
    """
    declarations = [step.kinds for step in task.steps]
    kinds = [
        *resolve_measure_kinds(field.objects.columns, declarations).values(),
        *resolve_feature_kinds(field.features, declarations).values(),
    ]
    intensities = [kind for kind in kinds if kind.quantity == "intensity"]
    channels = {number for kind in intensities for number in kind.channels}
    # In a stained image, a grey value that includes one bright colour isn't clipped.
    if not intensities or (not channels and field.original.ndim == 3):
        return {}
    labels: Array = resize_labels(field.measured_labels(), task.size)
    saturated_labels = find_saturated_objects(image.pixels, labels)
    if not channels and image.pixels.ndim == 3:  # only the selected channel is measured
        selected = image.channel(task.source.channel)
        channels = {
            number
            for number in saturated_labels
            if np.array_equal(image.pixels[..., number - 1], selected)
        }
    elif not channels:
        channels = {1}
    return {
        str(number): saturated_labels[number] for number in sorted(channels & {*saturated_labels})
    }


def add_acquisition_notices(results: Mapping[str, ImageResult]) -> None:
    """Report mixed intensity scales and saturated objects in `results`, by image name."""
    scales = list_distinct_scales({result.intensity_scale for result in results.values()})
    if len(scales) > 1:
        add_notice(
            f"The images have different intensity scales ({'; '.join(scales)}), so their "
            "intensities aren't comparable. The column intensity_scale of images.csv has each."
        )
    affected = {name: result for name, result in results.items() if result.saturated_labels}
    if not affected:
        return
    object_count = sum(len(result.saturated_objects) for result in affected.values())
    channels = sorted({int(key) for result in affected.values() for key in result.saturated_labels})
    add_notice(
        f"{object_count:,} objects are saturated in channel {format_list(map(str, channels))}, so "
        f"their intensities are too low: {format_list(affected)}. The column {SATURATED_COLUMN} "
        "counts them in images.csv, and marks them in particles.csv."
    )
