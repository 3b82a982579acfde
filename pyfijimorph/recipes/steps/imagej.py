"""Steps that run ImageJ's core commands, which need no Fiji.

The parameters are named after the fields of the commands' dialogs.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field as Constraints
from pydantic import NonNegativeFloat

from pyfijimorph.bridge import commands
from pyfijimorph.bridge.commands import BinaryOperation, MaximaOutput, ThresholdMethod
from pyfijimorph.core.arrays import validate_image
from pyfijimorph.core.errors import InputError, require_value
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.embedded.colour_deconvolution import (
    StainVectors,
    deconvolve_stain,
    normalise_stain_vectors,
)
from pyfijimorph.recipes.field import Field, LengthUnit
from pyfijimorph.recipes.registry import Stage, StepContext, StepTraits, builtin_step
from pyfijimorph.segment.objects import propagate_labels

Length = Annotated[float, Constraints(gt=0, le=10_000)]


def check_stain_vectors(parameters: Mapping[str, Any], _: StepContext) -> None:
    """Raise InputError if the parameter `vectors` doesn't define separable stains."""
    normalise_stain_vectors(parameters["vectors"])


def _check_threshold(parameters: Mapping[str, Any], _: StepContext) -> None:
    if not {"lower", "upper"} & parameters.keys():
        raise InputError("The threshold step needs lower, upper or both.")
    lower = parameters.get("lower", -np.inf)
    upper = parameters.get("upper", np.inf)
    require_value(lower <= upper, "threshold.lower", f"at most upper, {upper:g}", lower)


@builtin_step(Stage.ENHANCE)
def gaussian_blur(field: Field, *, sigma: Length = 2, unit: LengthUnit = "px") -> None:
    """Process > Filters > Gaussian Blur.

    Args:
        sigma: The Gaussian's standard deviation, in `unit`.
        unit: The unit of `sigma`. "um" needs a pixel size.
    """
    image = field.for_imagej("gaussian_blur")
    field.image = commands.apply_gaussian_blur(image, field.length(sigma, unit))


@builtin_step(Stage.ENHANCE)
def subtract_background(
    field: Field,
    *,
    rolling: Length = 50,
    light_background: bool = False,
    create_background: bool = False,
    sliding_paraboloid: bool = False,
    disable_smoothing: bool = False,
) -> None:
    """Process > Subtract Background.

    Args:
        rolling: The rolling ball's radius, in pixels.
        light_background: Whether the objects are darker than the background.
        create_background: Whether to keep the background itself, instead of subtracting it.
        sliding_paraboloid: Whether to use a paraboloid of the same curvature instead of the ball.
        disable_smoothing: Whether to skip the 3×3 smoothing before the background is estimated.
    """
    field.image = commands.subtract_background(
        field.for_imagej("subtract_background"),
        rolling,
        create_background,
        light_background,
        sliding_paraboloid,
        not disable_smoothing,
    )


@builtin_step(Stage.ENHANCE, StepTraits(check=check_stain_vectors))
def colour_deconvolution(
    field: Field,
    *,
    vectors: StainVectors = "H&E",
    colour: Annotated[int, Constraints(ge=1, le=3)] = 1,
) -> None:
    """Image > Color > Colour Deconvolution, keeping one 8-bit image in which the stain is dark.

    Args:
        vectors: The stains' name, or two or three [R, G, B] optical density vectors.
        colour: The number of the stain to keep, from 1 to 3.
    """
    field.image = deconvolve_stain(validate_image(field.in_8_bits(), "rgb"), vectors, colour)


@builtin_step(Stage.SEGMENT, StepTraits(check=_check_threshold, thresholds_intensity=True))
def threshold(field: Field, *, lower: float | None = None, upper: float | None = None) -> None:
    """Image > Adjust > Threshold, with fixed limits of which at least one must be given.

    Args:
        lower: The lowest value of an object's pixels, in the image's own values (8-bit for RGB).
        upper: The highest value of an object's pixels, in the same unit.
    """
    grey = compute_grey_values(field.for_imagej("threshold"))
    lower = float(grey.min()) if lower is None else lower
    upper = float(grey.max()) if upper is None else upper
    if lower > grey.max() or upper < grey.min():  # ImageJ would clamp such a limit to its range
        field.labels = np.zeros(grey.shape, bool)
    else:
        field.labels = commands.apply_threshold(grey, lower, upper)


@builtin_step(Stage.SEGMENT)
def auto_threshold(
    field: Field, *, method: ThresholdMethod = "Default", dark_background: bool = True
) -> None:
    """Image > Adjust > Threshold, with one of its automatic methods.

    Args:
        method: The method that computes the threshold from the histogram.
        dark_background: Whether the objects are brighter than the background.
    """
    grey = compute_grey_values(field.for_imagej("auto_threshold"))
    field.labels = commands.apply_auto_threshold(grey, method, dark_background)


@builtin_step(Stage.SEGMENT, StepTraits(thresholds_intensity=True))
def find_maxima(
    field: Field,
    *,
    prominence: NonNegativeFloat = 10,
    strict: bool = False,
    exclude_edge_maxima: bool = False,
    light_background: bool = False,
    output: MaximaOutput = "Single Points",
) -> None:
    """Process > Find Maxima.

    Args:
        prominence: How far a maximum must rise above the saddle to a higher one, in the image's
            own values (8-bit for RGB).
        strict: Whether the global maximum must meet `prominence` too.
        exclude_edge_maxima: Whether to ignore the maxima at the image's edge.
        light_background: Whether to find minima instead.
        output: What becomes an object: a maximum's pixel, the pixels within `prominence` of it,
            or its watershed basin.
    """
    image = field.for_imagej("find_maxima")
    field.labels = commands.find_maxima(
        image, prominence, strict, exclude_edge_maxima, light_background, output
    )


@builtin_step(Stage.REFINE)
def binary(
    field: Field,
    *,
    operation: BinaryOperation,
    iterations: Annotated[int, Constraints(ge=1, le=100)] = 1,
    count: Annotated[int, Constraints(ge=1, le=8)] = 1,
    pad_edges: bool = False,
) -> None:
    """Process > Binary: Erode, Dilate, Open, Close, Outline or Skeletonize, with its Options.

    Args:
        operation: The menu command.
        iterations: How many times erosion and dilation are repeated.
        count: How many of a pixel's 8 neighbours must have the other value for erosion or
            dilation to change it.
        pad_edges: Whether erosion treats the pixels outside the image as objects.
    """
    field.runners["binary"] = "imagej"
    mask = commands.apply_binary_operation(
        field.labels > 0, operation, iterations, count, pad_edges
    )
    field.labels = propagate_labels(mask, field.labels)


@builtin_step(Stage.REFINE)
def fill_holes(field: Field) -> None:
    """Process > Binary > Fill Holes."""
    field.runners["fill_holes"] = "imagej"
    mask = commands.apply_binary_operation(field.labels > 0, "Fill Holes", 1, 1, False)
    field.labels = propagate_labels(mask, field.labels)
