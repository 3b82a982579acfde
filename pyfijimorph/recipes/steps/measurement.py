"""Steps that measure each object, and steps that aggregate those measures into features."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field as Constraints
from pydantic import PositiveInt

from pyfijimorph.core.depth import scale_to_8_bit_range
from pyfijimorph.core.feature_kinds import INTENSITY, LENGTH, PER_AREA, PER_OBJECT, FeatureKind
from pyfijimorph.measure import colour, summaries
from pyfijimorph.measure.summaries import Statistic
from pyfijimorph.measure.texture import TextureFamily, measure_textures
from pyfijimorph.recipes.field import CENTROID_COLUMNS, Field
from pyfijimorph.recipes.registry import Stage, StepTraits, builtin_step
from pyfijimorph.segment.channels import FULL_DEPTH_CHANNELS, ChannelName, extract_channel
from pyfijimorph.segment.objects import find_border_labels

MeasureNames = Annotated[tuple[str, ...], Constraints(min_length=1)]
Statistics = Annotated[tuple[Statistic, ...], Constraints(min_length=1)]
TextureFamilies = Annotated[tuple[TextureFamily, ...], Constraints(min_length=1)]
_PER_OBJECT = StepTraits(produces_features=False)
_SHAPE_KINDS = dict.fromkeys(("area", "perimeter", "major_axis", "minor_axis"), LENGTH)
_NEIGHBOUR_KINDS = dict.fromkeys(("nearest_distance", "neighbour_distance"), LENGTH)
# The other texture measures, and all those of the other channels, are on a fixed scale.
_TEXTURE_KINDS = {
    f"{channel}_{name}": INTENSITY
    for channel in FULL_DEPTH_CHANNELS
    for name in ("mean", "sd", "third_moment", "edge_sd", "laws_*")
}
_ARCHITECTURE_KINDS = {
    "density": FeatureKind("fraction", PER_AREA),
    "area_fraction": FeatureKind("fraction", PER_AREA),
    "clustering": FeatureKind("ratio", PER_OBJECT),
}
_RELATIVE = StepTraits(produces_features=False, compares_objects=True)
_HIGHLIGHTED_OBJECT_COUNT = 5


@builtin_step(Stage.MEASURE, replace(_PER_OBJECT, measure_kinds=_SHAPE_KINDS))
def shape(field: Field) -> None:
    """Measure each object's size and shape."""
    from pyfijimorph.measure.shape import measure_shapes

    field.add_measures(measure_shapes(field.measured_labels(), field.scale))


@builtin_step(Stage.MEASURE, _PER_OBJECT)
def stain(field: Field) -> None:
    """Measure each object's haematoxylin and eosin, in the original image."""
    field.add_measures(colour.measure_stains(field.colours(), field.measured_labels()))


@builtin_step(Stage.MEASURE, _PER_OBJECT)
def lab_colour(field: Field) -> None:
    """Measure each object's mean CIELAB colour, in the original image."""
    field.add_measures(colour.measure_lab_colour(field.colours(), field.measured_labels()))


@builtin_step(Stage.MEASURE, replace(_PER_OBJECT, measure_kinds=_TEXTURE_KINDS))
def texture(
    field: Field,
    *,
    families: TextureFamilies = ("histogram", "cooccurrence"),
    channel: ChannelName = "grey",
    image: Literal["original", "enhanced"] = "original",
    levels: Annotated[int, Constraints(ge=2, le=256)] = 32,
    distance: PositiveInt = 1,
) -> None:
    """Measure each object's texture in one channel.

    Args:
        families: The families of texture measures to compute.
        channel: The channel to measure, whose name is the prefix of each column.
        image: Whether to measure the image before or after the enhancements.
        levels: The number of grey-level bins for the co-occurrence and run-length measures.
        distance: The offset between the pixels of a co-occurring pair, in pixels.
    """
    pixels = field.original if image == "original" else field.intensities
    value_range = field.range_of(pixels)
    if channel not in FULL_DEPTH_CHANNELS:  # derived channels are defined only from 0 to 255
        pixels = scale_to_8_bit_range(pixels, value_range)
        value_range = (0, 255)
    plane = extract_channel(pixels, channel)
    labels = field.measured_labels()
    table = measure_textures(plane, labels, families, levels, distance, value_range)
    field.add_measures(table.add_prefix(f"{channel}_"))


@builtin_step(Stage.MEASURE, replace(_RELATIVE, measure_kinds=_NEIGHBOUR_KINDS))
def neighbours(field: Field, *, count: PositiveInt = 5) -> None:
    """Measure each object's distance to its nearest neighbours, and their alignment.

    Args:
        count: The number of nearest neighbours.
    """
    from pyfijimorph.measure.spatial import measure_neighbours

    centroids, neighbour_centroids = field.centres()
    field.add_measures(measure_neighbours(centroids, count, neighbour_centroids))


@builtin_step(Stage.MEASURE, _RELATIVE)
def atypicality(field: Field, *, measures: MeasureNames) -> None:
    """Score each object's distance from its image's median object. The report marks the top five.

    Args:
        measures: Columns from earlier steps. The score is the root mean square of their robust
            z-scores.
    """
    # An object that the image's edge cuts would be an outlier for that reason alone.
    table = field.measures(measures).drop(index=find_border_labels(field.labels), errors="ignore")
    field.objects["atypicality"] = summaries.compute_atypicality(table)
    most_atypical = field.objects["atypicality"].nlargest(_HIGHLIGHTED_OBJECT_COUNT)
    field.overlay_style.ringed_labels = most_atypical.index.tolist()
    field.overlay_style.legend = "Yellow rings mark its five most atypical objects."


@builtin_step(Stage.MEASURE, StepTraits(feature_kinds=_ARCHITECTURE_KINDS))
def architecture(field: Field) -> None:
    """Measure the density, area fraction and clustering of the sample's objects."""
    from pyfijimorph.measure.spatial import measure_architecture

    centroids, neighbour_centroids = field.centres()
    pixel_area = field.scale**2
    object_area = np.count_nonzero(field.labels) * pixel_area
    field.features |= measure_architecture(
        centroids, object_area, field.area * pixel_area, neighbour_centroids
    )


@builtin_step(Stage.MEASURE, StepTraits(summarises_measures=True))
def summarise(
    field: Field,
    *,
    measures: MeasureNames | None = None,
    statistics: Statistics = ("p10", "median", "p90", "iqr"),
) -> None:
    """Aggregate the objects' measures into the sample's features, such as "area median".

    Args:
        measures: Columns from earlier steps. By default, all numeric ones except `X` and `Y`.
        statistics: The statistics of each measure. "value" is the mean, under the measure's own
            name.
    """
    numeric_columns = field.objects.select_dtypes("number").columns
    table = field.measures(measures or numeric_columns.difference(CENTROID_COLUMNS, sort=False))
    field.features |= summaries.summarise_objects(table, statistics)


@builtin_step(Stage.MEASURE)
def crops(
    field: Field, *, size: Annotated[int, Constraints(ge=8)] = 64, most: PositiveInt = 64
) -> None:
    """Crop squares of the enhanced image around the objects, as input for the LeNet classifier.

    Args:
        size: The side of a crop in pixels, before it is resized to 32×32.
        most: The maximum number of crops per image. Objects are sampled in proportion to area.
    """
    from pyfijimorph.measure.patches import CROPS_ATTACHMENT, extract_object_crops

    object_crops = extract_object_crops(field.in_8_bits(), field.measured_labels(), size, most)
    field.attachments[CROPS_ATTACHMENT] = object_crops.to_bytes()
