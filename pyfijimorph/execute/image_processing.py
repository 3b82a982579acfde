"""The worker functions that apply a recipe to one image."""

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pyfijimorph.bridge.formats.annotations import Annotation, read_annotation
from pyfijimorph.bridge.formats.shapes import encode_roi_zip
from pyfijimorph.core.arrays import Array, rescale_image, resize_labels
from pyfijimorph.core.depth import find_patch_extremes
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Image
from pyfijimorph.core.overlaps import resize_objects
from pyfijimorph.core.overlays import draw_outlines, render_thumbnail
from pyfijimorph.core.pixel_runs import SamplingGrid
from pyfijimorph.execute.acquisition import describe_intensity_scale, find_saturation
from pyfijimorph.execute.field_conversion import create_field, create_field_result
from pyfijimorph.execute.regions import assign_regions, load_region_set, measure_regions
from pyfijimorph.execute.results import ImageResult
from pyfijimorph.execute.tasks import ImageHeader, ImageSource, ImageTask
from pyfijimorph.io import outlines
from pyfijimorph.io.images.planes import Plane, check_image_size
from pyfijimorph.measure.quality import measure_image_quality
from pyfijimorph.recipes.bound_step import apply_enhancements, apply_steps, preload_steps
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import Stage, get_step
from pyfijimorph.segment.objects import label_objects

T = TypeVar("T")


def read_image_header(source: ImageSource) -> ImageHeader:
    """Read the header of `source`, without decoding the pixels.

    Raises:
        InputError: If the file is unreadable, or the image is too large.
    """
    header = source.file.read(lambda plane: ImageHeader.from_plane(plane, source))
    check_image_size(*header.size[::-1])
    return header


def load_field(task: ImageTask, image: Image | None = None) -> Field:
    """Return the rescaled image of `task` as a field, before any step.

    Args:
        task: The image and its annotations.
        image: The stored image, if it has already been read.

    Raises:
        InputError: If the image is unreadable, or its regions exclude every pixel.
    """
    check_image_size(*task.working_size[::-1])
    image = image or task.source.file.read(Plane.read_image)
    image, channel = task.depth.convert_image(image, task.source.channel)
    image = replace(image, pixels=rescale_image(image.pixels, task.zoom))
    load_annotation = partial(_load_companion, task)
    field = create_field(image, channel, task.depth.limits, task.pixel_size, load_annotation)
    field.sample_metadata = {**task.sample_metadata, "zoom": task.zoom, "height": task.size[0]}
    if regions := load_region_set(task):
        field.region = regions.to_mask(SamplingGrid.from_shapes(task.size, task.working_size))
        if not field.region.any():
            raise InputError("The --include and --exclude regions leave nothing to measure.")
    return field


def process_image(task: ImageTask) -> ImageResult:
    """Apply all steps of `task`, and return the measurements, outlines and report images."""
    preload_steps(task.steps)
    image = task.source.file.read(Plane.read_image)
    stored_pixels = image.channel(task.source.channel)
    pixel_hash = _hash_pixels(stored_pixels)
    max_value = None if stored_pixels.dtype == np.uint8 else find_patch_extremes(stored_pixels)[1]
    field = load_field(task, image)
    display_image = field.in_8_bits(field.original)  # A copy: steps may draw on the original.

    segmentation = _segment_field(field, task)
    apply_steps(field, task.select_steps(Stage.REFINE))
    region_set = load_region_set(task)
    regions = region_set.by_name if region_set else {}
    grid = SamplingGrid.from_shapes(task.size, task.working_size)
    measurement_steps = task.select_steps(Stage.MEASURE)
    region_features = measure_regions(field, regions, grid, measurement_steps)
    apply_steps(field, measurement_steps)
    if regions:
        # Not in one statement: assign_regions may replace field.objects.
        object_regions = assign_regions(field, regions, grid)
        field.objects["region"] = object_regions

    exports = _export_outlines(field, task)
    style = field.overlay_style
    colours = field.object_colours()
    return ImageResult(
        **vars(create_field_result(field, display_image, display_image)),
        pixel_hash=pixel_hash,
        max_value=max_value,
        intensity_scale=describe_intensity_scale(image, task),
        saturated_labels=find_saturation(image, field, task),
        is_colour=display_image.ndim == 3,
        area=field.area,
        counts={name: int(count) for name, count in field.counts.items()},
        quality=measure_image_quality(display_image) | field.diagnostics,
        region_features=region_features,
        segmentation=segmentation,
        exports=exports,
        thumbnail=render_thumbnail(display_image, field.labels, field.region, style, colours),
        is_close_up=style.close_up,
        legend=style.legend,
        caption=style.caption,
    )


def apply_to_enhanced_image(
    function: Callable[[Field, Mapping[str, Any]], T], task: ImageTask
) -> T:
    """Apply the enhancement steps, and return `function(field, segmenter_parameters)`."""
    field = load_field(task)
    segmenter = apply_enhancements(field, task.steps)
    return function(field, segmenter.parameters)


def render_step_previews(task: ImageTask) -> list[tuple[str, Array]]:
    """Render the original image, and the image after each step that changes it or its objects.

    Returns:
        `(title, pixels)` pairs. `pixels` is uint8, of shape (height, width) or (height, width, 3).
        A second line of `title` is a legend.
    """
    field = load_field(task)
    previews = [("original", field.in_8_bits())]
    for step in task.steps:
        previous_legend = field.overlay_style.legend
        apply_steps(field, [step])
        style = field.overlay_style
        if step.stage == Stage.ENHANCE:
            previews.append((step.name, field.in_8_bits()))
        elif step.changes_objects:
            labels = label_objects(field.labels)
            title = f"{step.name}: {labels.max()} objects"
            previews.append((title, draw_outlines(field.in_8_bits(), labels, field.region)))
        elif (colours := field.object_colours()) is not None and style.legend != previous_legend:
            caption = style.caption or f"{len(colours)} objects"
            original = field.in_8_bits(field.original)
            pixels = draw_outlines(original, field.labels, field.region, colours)
            previews.append((f"{step.name}: {caption}\n{style.legend}", pixels))
    return previews


def _load_companion(task: ImageTask, role: str) -> Annotation | None:
    """Return the annotation for `role`, or None if the job has no directory for that role."""
    if not (path := task.get_companion(role)):
        return None
    return read_annotation(
        path,
        task.annotated_image,
        "objects" if role in ("masks", "corrected") else "marks",
        resized_shape=task.working_size,
        require_plane=role == "corrected",
    )


def _segment_field(field: Field, task: ImageTask) -> bytes:
    """Enhance `field` and set its labels. Return the labels as an NPZ file, for later reuse."""
    segmenter = apply_enhancements(field, task.steps)
    previous = task.previous_result
    is_classifier = not segmenter.code_hash and get_step(segmenter.name).traits.classifies_objects
    # A user's segmenter, or one that classifies, sets more than the labels, so it always runs.
    is_annotated = "corrected" in task.companions or "masks" in task.companions
    is_reusable = not (segmenter.code_hash or is_classifier or is_annotated)
    if previous and is_reusable:
        field.labels = np.load(io.BytesIO(previous.segmentation))["labels"]
        field.runners[segmenter.name] = previous.step_engines[segmenter.name]
        field.overlay_style.close_up = previous.is_close_up
        return previous.segmentation
    if corrected := field.annotation("corrected"):
        if is_classifier:
            apply_steps(field, [segmenter])
        field.load_objects(corrected)
        field.keeps_outlines = True
    else:
        apply_steps(field, [segmenter])
    buffer = io.BytesIO()
    np.savez_compressed(buffer, labels=field.labels)
    return buffer.getvalue()


def _export_outlines(field: Field, task: ImageTask) -> dict[str, bytes]:
    """Encode the objects at the stored image's size, so that they overlay the input file."""
    labels = resize_labels(field.measured_labels(), task.size)
    occluded = resize_objects(field.occluded, task.working_size, task.size)
    plane_index = task.header.plane_index
    stored_pixel_size = task.pixel_size and task.pixel_size * task.zoom
    exports = {"labels": outlines.encode_label_tiff(labels, stored_pixel_size)}
    if "rois" in task.export:
        exports["rois"] = encode_roi_zip(labels, occluded, plane_index)
    if "geojson" in task.export:
        exports["geojson"] = outlines.encode_geojson(
            labels, field.objects, field.object_colours(), occluded, plane_index
        )
    return exports


def _hash_pixels(pixels: Array) -> str:
    """Hash `pixels` independently of the file format, which may store grey as three channels."""
    if pixels.ndim == 3 and (pixels[::7] == pixels[::7, :, :1]).all():
        pixels = pixels[..., 0]
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:32]
