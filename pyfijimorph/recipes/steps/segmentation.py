"""Segmenting and refining steps other than the commands of ImageJ and Fiji."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import scipy
from pydantic import Field as Constraints
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from pyfijimorph.bridge import imagej
from pyfijimorph.core.arrays import to_grey, validate_image
from pyfijimorph.core.errors import InputError
from pyfijimorph.recipes.field import Field, SizeUnit
from pyfijimorph.recipes.masses import get_mass_position, list_masses
from pyfijimorph.recipes.registry import (
    Fraction,
    GreyLevel,
    Stage,
    StepContext,
    StepTraits,
    builtin_step,
    has_calibrated_size_limits,
)
from pyfijimorph.segment.channels import extract_channel
from pyfijimorph.segment.hybrid import ClusteringMethod, segment_hybrid
from pyfijimorph.segment.objects import (
    filter_objects,
    keep_objects,
    label_objects,
    refine_to_half_maximum,
)


def _check_masks(_: Mapping[str, Any], context: StepContext) -> None:
    if "masks" not in context.annotation_roles:
        raise InputError("The masks step needs a directory of masks; name it with --masks.")


@builtin_step(Stage.SEGMENT, StepTraits(check=_check_masks, annotation_role="masks"))
def masks(field: Field, *, refine_shapes: bool = True) -> None:
    """Read the objects from the masks, label images, ROIs or GeoJSON files in `--masks`.

    Args:
        refine_shapes: Whether the refining steps may change the outlines of ROIs and GeoJSON. It
            is false when `--masks` replaces a recipe's segmenter.
    """
    annotation = field.annotation("masks")
    assert annotation  # `_check_masks` rejects a job that has none
    field.load_objects(annotation)
    field.keeps_outlines = field.has_drawn_objects and not refine_shapes


@builtin_step(Stage.SEGMENT)
def otsu(field: Field, *, objects: Literal["dark", "bright"] = "bright") -> None:
    """Apply Otsu's threshold, computed within the marked regions if there are any.

    Args:
        objects: Whether the objects are darker or brighter than the threshold.
    """
    from pyfijimorph.segment.thresholds import apply_otsu_threshold

    grey = to_grey(field.in_8_bits())
    field.labels = apply_otsu_threshold(grey if objects == "bright" else ~grey, field.region)


@builtin_step(Stage.SEGMENT)
def hybrid(
    field: Field,
    *,
    clustering: ClusteringMethod = "k-means",
    window: Annotated[int, Constraints(ge=3)] = 61,
    offset: NonNegativeFloat = 8,
) -> None:
    """Apply an adaptive threshold, and then separate nuclei from red cells by colour clustering.

    Args:
        clustering: The algorithm that clusters the colours.
        window: The side of the window for the local mean, in pixels.
        offset: How far below the local mean an object's pixels are, in 8-bit grey levels.
    """
    rgb = validate_image(field.in_8_bits(), "rgb")
    field.labels = segment_hybrid(rgb, clustering, window, offset)


@builtin_step(Stage.SEGMENT)
def flooding(field: Field, *, sigma: PositiveFloat = 2, white: GreyLevel = 200) -> None:
    """Apply Meyer's flooding watershed to the haematoxylin's gradient, from automatic markers.

    Args:
        sigma: The standard deviation of the Gaussian for the markers and the gradient, in pixels.
        white: The 8-bit grey level of the original image above which a pixel is empty background,
            and doesn't affect the markers' threshold.
    """
    from pyfijimorph.segment.thresholds import segment_with_watershed

    tissue_mask = to_grey(field.in_8_bits(field.original)) <= white
    haematoxylin = extract_channel(field.in_8_bits(), "haematoxylin")
    field.labels = segment_with_watershed(haematoxylin, tissue_mask, sigma)


@builtin_step(Stage.SEGMENT, StepTraits(annotation_role="seeds", list_samples=list_masses))
def mass(field: Field, *, radius: PositiveFloat = 50) -> None:
    """Segment a mass with a grey-level threshold around its listed position.

    Args:
        radius: The radius of a circle that encloses the mass, in pixels, where none is listed.
    """
    from pyfijimorph.segment.thresholds import segment_mass

    x, y, listed_radius = get_mass_position(field.sample_metadata)
    field.overlay_style.close_up = True
    field.labels = segment_mass(to_grey(field.in_8_bits()), x, y, listed_radius or radius)


@builtin_step(Stage.REFINE)
def erode_dilate(field: Field, *, radius: NonNegativeInt = 2) -> None:
    """Erode and then dilate with a disc, which removes small objects and thin bridges.

    Args:
        radius: The disc's radius, in pixels.
    """
    disc = np.hypot(*np.indices((2 * radius + 1,) * 2) - radius) <= radius + 0.3
    opened = scipy.ndimage.binary_opening(field.labels > 0, disc, border_value=1)
    field.labels = field.labels * opened


@builtin_step(Stage.REFINE, StepTraits(follows_segmenter=True))
def half_maximum(field: Field, *, reach: Annotated[int, Constraints(ge=1, le=20)] = 2) -> None:
    """Move each bright object's outline to where its intensity is halfway to the background's.

    Args:
        reach: The maximum distance that an outline moves, in pixels.
    """
    grey = field.image.max(axis=2) if field.image.ndim == 3 else field.image
    field.labels = refine_to_half_maximum(label_objects(field.labels), grey, reach)


@builtin_step(
    Stage.REFINE, StepTraits(selects_objects=True, requires_pixel_size=has_calibrated_size_limits)
)
def select(
    field: Field,
    *,
    min_size: NonNegativeFloat = 0,
    max_size: PositiveFloat | None = None,
    size_unit: SizeUnit = "px",
    exclude_edges: bool = False,
    fill_holes: bool = False,
) -> None:
    """Filter the objects by area, and optionally by contact with the image's edge.

    Args:
        min_size: The smallest area that is kept, in `size_unit`.
        max_size: The largest area that is kept, in `size_unit`. By default, there is no limit.
        size_unit: Pixels, or µm². For an image that has no scale, both mean pixels.
        exclude_edges: Whether to discard the objects that touch the image's edge.
        fill_holes: Whether to fill each object's holes before its area is tested.
    """
    min_pixels, max_pixels = field.convert_size_range(min_size, max_size, size_unit)
    field.labels = filter_objects(
        field.found(), min_pixels, max_pixels, exclude_edges=exclude_edges, fill_holes=fill_holes
    )


@builtin_step(Stage.REFINE, StepTraits(selects_objects=True))
def drop_overlapping(field: Field, *, min_solidity: Fraction = 0.9) -> None:
    """Discard and count the objects that Watershed would split, or that are too concave.

    Args:
        min_solidity: The lowest ratio of area to convex hull area that is kept, from 0 to 1.
    """
    from pyfijimorph.measure.shape import measure_shapes

    labels = field.found()
    is_single = measure_shapes(labels)["solidity"].to_numpy() >= min_solidity
    watershed_lines = (labels > 0) & ~imagej.apply_watershed(labels > 0)
    is_single[labels[watershed_lines] - 1] = False
    field.labels = keep_objects(labels, np.r_[False, is_single])
    field.counts["overlapping"] = int((~is_single).sum())
