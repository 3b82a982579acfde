"""Conversion of an image to a `Field`, and of a measured `Field` to a result. Runs in a worker."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyfijimorph.bridge.formats.annotations import Annotation
from pyfijimorph.core.arrays import Array, split_channels
from pyfijimorph.core.depth import IntensityRange
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_vector_name
from pyfijimorph.core.image import Channel, Image
from pyfijimorph.core.viewer import OUTSIDE_LABEL, build_viewer_files
from pyfijimorph.execute.results import FieldResult
from pyfijimorph.execute.worker_context import get_worker_engine, get_worker_fiji
from pyfijimorph.measure.appearance import measure_appearance
from pyfijimorph.recipes.field import Field

_MAX_VIEWER_CHANNELS = 8


def create_field(
    image: Image,
    channel: Channel,
    limits: IntensityRange | None,
    pixel_size: float | None,
    load_annotation: Callable[[str], Annotation | None] = lambda _: None,
) -> Field:
    """Return a field that uses this worker's engine.

    Args:
        image: The pixels, already rescaled.
        channel: The channel to process.
        limits: The values that map to 0 and 255 in 8 bits.
        pixel_size: Side of a pixel in µm, which replaces the spacing of `image`.
        load_annotation: Returns the annotation for a role.
    """
    return Field(
        replace(image, spacing=(pixel_size, pixel_size) if pixel_size else None),
        channel=channel,
        limits=limits,
        start_engine=get_worker_engine,
        annotation=load_annotation,
    )


def create_field_result(field: Field, display_image: Array, appearance_image: Array) -> FieldResult:
    """Collect the measurements of `field`.

    Args:
        field: A field to which all steps have been applied.
        display_image: uint8 grey or RGB image of the field's size, for the viewer.
        appearance_image: The part of `display_image` whose appearance is measured.

    Raises:
        InputError: If a feature or an object measurement isn't a scalar number.
    """
    viewer_files = export_viewer_files(field, display_image)
    categorical = field.objects.select_dtypes("category")
    codes = {column: values.cat.codes for column, values in categorical.items()}
    try:
        features = {str(name): float(value) for name, value in field.features.items()}
        object_values = field.objects.assign(**codes).to_numpy(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A feature or a measure must be one number ({error}).") from None
    fiji = get_worker_fiji(start=False)
    return FieldResult(
        features=features,
        object_values=object_values,
        object_columns=list(map(str, field.objects)),
        object_categories={
            column: list(map(str, values.cat.categories)) for column, values in categorical.items()
        },
        appearance=measure_appearance(appearance_image, field.labels),
        step_engines=field.runners,
        fiji_versions=fiji.versions if fiji else None,
        attachments=field.attachments,
        flags=field.flags,
        viewer_files=viewer_files,
    )


def export_viewer_files(field: Field, display_image: Array) -> dict[str, bytes]:
    """Return the files that the report's viewer loads for `field`, by name.

    Args:
        field: A field to which all steps have been applied.
        display_image: uint8 array of shape (height, width) or (height, width, 3).
    """
    images = {"As measured": display_image}
    if field.source.pixels.ndim == 3 and not field.source.is_rgb:
        channels = split_channels(field.source.pixels)[:_MAX_VIEWER_CHANNELS]
        names = field.source.channel_names
        for number, pixels in enumerate(channels, 1):
            title = f"Channel {number}: {names[number - 1]}" if names else f"Channel {number}"
            images[title] = field.in_8_bits(np.nan_to_num(pixels))
    labels = field.measured_labels()
    if field.region is not None:
        labels = np.where(field.region | (labels > 0), labels, OUTSIDE_LABEL)
    numeric = field.objects.select_dtypes("number")
    categorical = field.objects.select_dtypes("category")
    measurements = {
        "pixelSize": field.pixel_size,
        "columns": list(map(str, numeric)),
        "values": numeric.to_numpy("<f4"),
        "categories": {
            column: values.astype(object).fillna("").tolist()
            for column, values in categorical.items()
        },
        "colours": field.object_colours(),
        "rings": [_compute_ring(labels == label) for label in field.overlay_style.ringed_labels],
        "features": {
            str(name): float(value) if math.isfinite(value) else None
            for name, value in field.features.items()
            if not get_vector_name(str(name))
        },
    }
    return build_viewer_files(images, labels, measurements)


def _compute_ring(mask: Array) -> list[float]:
    """Return `[x, y, radius]` of a circle that highlights the object in `mask`."""
    points = np.c_[np.divmod(np.flatnonzero(mask), mask.shape[1])[::-1]]
    centre = points.mean(axis=0) + 0.5
    return [*centre.tolist(), float(np.ptp(points, axis=0).max() / 2)]
