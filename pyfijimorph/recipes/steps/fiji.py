"""Steps that run Fiji's plugins on either engine, and ImageJ's Watershed and Analyze Particles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field as Constraints
from pydantic import FilePath, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pyfijimorph.bridge import imagej
from pyfijimorph.core.arrays import to_grey, validate_image
from pyfijimorph.core.engine import BACKGROUND, FOREGROUND
from pyfijimorph.core.feature_kinds import COUNT, PER_AREA, PER_OBJECT, RATIO, FeatureKind
from pyfijimorph.measure import particles
from pyfijimorph.measure.set_measurements import COLUMN_KINDS
from pyfijimorph.recipes.field import Field, SizeUnit
from pyfijimorph.recipes.models import (
    BUNDLED_MODELS,
    check_same_enhancements,
    get_class_index,
    load_model,
)
from pyfijimorph.recipes.registry import (
    Fraction,
    GreyLevel,
    Stage,
    StepContext,
    StepTraits,
    builtin_step,
    has_calibrated_size_limits,
)
from pyfijimorph.segment import plugins
from pyfijimorph.segment.channels import ChannelName, extract_channel

Percent = Annotated[float, Constraints(gt=0, lt=100)]


def check_pixel_model(parameters: Mapping[str, Any], context: StepContext) -> None:
    """Raise an error unless the pixel model suits `object_class`, the enhancements and engine."""
    model = load_model("tws", parameters.get("model"))
    get_class_index(model, parameters.get("object_class", 0))
    check_same_enhancements(model, context.enhancements)
    if not context.has_fiji:
        model.embedded_forest()


@builtin_step(Stage.ENHANCE)
def clahe(
    field: Field,
    *,
    block_size: Annotated[int, Constraints(ge=3, le=4095)] = 127,
    bins: Annotated[int, Constraints(ge=2, le=256)] = 256,
    max_slope: Annotated[float, Constraints(ge=1, le=100)] = 3.0,
    fast: bool = True,
) -> None:
    """Process > Enhance Local Contrast (CLAHE).

    Args:
        block_size: The side of the region whose histogram is equalised, in pixels.
        bins: The number of bins of that histogram.
        max_slope: The limit on the contrast gain. 1 leaves the image unchanged.
        fast: The plugin's option "fast (less accurate)".
    """
    field.image = field.get_engine("clahe").clahe(
        field.in_8_bits(), block_size=block_size, bins=bins, max_slope=max_slope, fast=fast
    )


@builtin_step(Stage.ENHANCE)
def bilateral(
    field: Field,
    *,
    spatial_radius: Annotated[int, Constraints(ge=0, le=100)] = 3,
    range_radius: Annotated[int, Constraints(ge=0, le=1000)] = 50,
) -> None:
    """Plugins > Process > Bilateral Filter, on each channel.

    Args:
        spatial_radius: The radius of the smoothing, in pixels.
        range_radius: The largest difference that is smoothed, in 8-bit grey levels.
    """
    field.image = field.get_engine("bilateral").bilateral(
        field.in_8_bits(), spatial_radius=spatial_radius, range_radius=range_radius
    )


@builtin_step(
    Stage.SEGMENT, StepTraits(check=check_pixel_model, bundled_model=BUNDLED_MODELS["tws"])
)
def tws(
    field: Field, *, model: FilePath | None = None, object_class: NonNegativeInt | str = 0
) -> None:
    """Classify the pixels with Trainable Weka Segmentation.

    Args:
        model: A `.model` file. By default, the bundled model for H&E nuclei.
        object_class: The class whose pixels are objects, by its name or its index from 0.
    """
    classifier = load_model("tws", model)
    pixel_classes = field.get_engine("tws").classify(field.in_8_bits(), classifier)
    field.labels = pixel_classes == get_class_index(classifier, object_class)


@builtin_step(Stage.SEGMENT)
def mixture_modeling(
    field: Field,
    *,
    channel: ChannelName = "red",
    objects: Literal["dark", "bright"] = "dark",
    white: GreyLevel = 200,
) -> None:
    """Threshold one channel with the Mixture Modeling plugin.

    Args:
        channel: The channel to threshold.
        objects: Whether the objects are darker or brighter than their surroundings.
        white: For dark objects, the 8-bit grey level above which a pixel is empty background, and
            is excluded from the histogram.
    """
    image = field.in_8_bits()
    plane = extract_channel(image, channel)
    if objects == "dark":
        tissue_mask = to_grey(image) <= white
    else:
        tissue_mask = np.ones(plane.shape, bool)
        plane = ~plane
    engine = field.get_engine("mixture_modeling")
    field.labels = plugins.segment_with_mixture_modeling(engine, plane, tissue_mask)


@builtin_step(Stage.SEGMENT)
def rats(
    field: Field,
    *,
    channel: ChannelName = "red",
    objects: Literal["dark", "bright"] = "dark",
    white: GreyLevel = 160,
    noise: NonNegativeFloat = 25,
    lambda_factor: NonNegativeFloat = 3,
    min_leaf: PositiveInt | None = None,
) -> None:
    """Threshold one channel with Robust Automatic Threshold Selection (RATS).

    Args:
        channel: The channel to threshold.
        objects: Whether the objects are darker or brighter than their surroundings.
        white: For dark objects, the 8-bit level at which the channel is clipped, so that the
            tissue's own edges don't affect the threshold.
        noise: The noise's standard deviation, in 8-bit grey levels.
        lambda_factor: The weakest gradient that counts as an edge, in multiples of `noise`.
        min_leaf: The side of the smallest block, in pixels. By default, a fifth of the image's
            shorter side.
    """
    plane = extract_channel(field.in_8_bits(), channel)
    if objects == "dark":
        plane = ~np.minimum(plane, white)
    field.labels = field.get_engine("rats").rats(
        plane, noise=noise, lambda_factor=lambda_factor, min_leaf=min_leaf
    )


@builtin_step(Stage.SEGMENT, StepTraits(annotation_role="seeds"))
def siox(
    field: Field,
    *,
    nuclei_percent: Percent = 5,
    background_percent: Percent = 60,
    smoothing: Annotated[int, Constraints(ge=0, le=100)] = 6,
    size_factor: NonNegativeFloat = 1e9,
) -> None:
    """Segment with SIOX, seeded by `--seeds` or by the pixels with most and least haematoxylin.

    Args:
        nuclei_percent: The percentage of pixels, with most haematoxylin, that seed the foreground.
        background_percent: The percentage of pixels, with least, that seed the background.
        smoothing: How many times the outline is smoothed.
        size_factor: A component is kept if it touches a foreground seed, or its area is at least
            1/`size_factor` of the largest one's.
    """
    image = validate_image(field.in_8_bits(), "rgb")
    seeds = plugins.create_siox_seeds(
        extract_channel(image, "haematoxylin"), nuclei_percent, background_percent
    )
    if annotation := field.annotation("seeds"):
        foreground, background = annotation.split_foreground_background()
        if not background.any():
            background = seeds == BACKGROUND
        seeds = np.where(foreground, FOREGROUND, background * BACKGROUND)
    if not (seeds == FOREGROUND).any():  # a blank image has no darkest pixels
        field.labels = np.zeros(seeds.shape, bool)
        return
    field.labels = field.get_engine("siox").siox(
        image, seeds, smoothing=smoothing, size_factor=size_factor
    )


@builtin_step(Stage.REFINE, StepTraits(preload=imagej.IMAGEJ.prestart))
def watershed(field: Field) -> None:
    """Process > Binary > Watershed."""
    field.runners["watershed"] = "imagej"
    field.labels = field.labels * imagej.apply_watershed(field.labels > 0)


_SUMMARY_KINDS = {
    "Count": COUNT,
    "Total Area": COUNT,
    "Average Size": FeatureKind("length", PER_OBJECT),
    "%Area": FeatureKind("fraction", PER_AREA),
    **{
        name: replace(COLUMN_KINDS.get(name, RATIO), denominator=PER_OBJECT)
        for name in particles.AVERAGED_COLUMNS
    },
}


def _summarise_particles(field: Field) -> None:
    field.features.update(particles.summarise_particles(field.objects, field.area * field.scale**2))


@builtin_step(
    Stage.MEASURE,
    StepTraits(
        selects_objects=True,
        summarise_objects=_summarise_particles,
        preload=imagej.IMAGEJ.prestart,
        requires_pixel_size=has_calibrated_size_limits,
        feature_kinds=_SUMMARY_KINDS,
        measure_kinds={name: COLUMN_KINDS.get(name, RATIO) for name in imagej.PARTICLE_COLUMNS},
    ),
)
def analyze_particles(
    field: Field,
    *,
    min_size: NonNegativeFloat = 0,
    max_size: PositiveFloat | None = None,
    size_unit: SizeUnit = "px",
    min_circularity: Fraction = 0,
    max_circularity: Fraction = 1,
    exclude_edges: bool = False,
    include_holes: bool = False,
) -> None:
    """Analyze > Analyze Particles, which gives the 16 features of its Summary.

    Args:
        min_size: The smallest area that is kept, in `size_unit`.
        max_size: The largest area that is kept, in `size_unit`. By default, there is no limit.
        size_unit: Pixels, or µm². For an image that has no scale, both mean pixels.
        min_circularity: The lowest circularity that is kept, from 0 to 1.
        max_circularity: The highest circularity that is kept, from 0 to 1.
        exclude_edges: Whether to discard the objects that touch the image's edge.
        include_holes: Whether an object's holes count as part of it.
    """
    min_pixels, max_pixels = field.convert_size_range(min_size, max_size, size_unit)
    summary, field.objects, field.labels = particles.analyze_particles(
        field.labels,
        field.intensities,
        min_size=min_pixels,
        max_size=max_pixels,
        min_circularity=min_circularity,
        max_circularity=max_circularity,
        exclude_edges=exclude_edges,
        include_holes=include_holes,
        pixel_size=field.scale,
        region=field.region,
    )
    field.features.update(summary)
    field.runners["analyze_particles"] = "imagej"
