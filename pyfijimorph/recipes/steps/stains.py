"""The step that unmixes the stains of a bright-field image, and measures them in each object."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field as Constraints
from pydantic import PositiveFloat

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import require_value
from pyfijimorph.embedded.colour_deconvolution import StainVectors
from pyfijimorph.measure.membrane import measure_membranes
from pyfijimorph.measure.stains import compute_optical_densities, has_red_stain
from pyfijimorph.recipes.field import Field, LengthUnit
from pyfijimorph.recipes.registry import Stage, StepContext, StepTraits, builtin_step
from pyfijimorph.recipes.steps.imagej import check_stain_vectors
from pyfijimorph.recipes.steps.intensity import COLUMN_PREFIXES, Compartment, label_compartments
from pyfijimorph.segment.illumination import White

Level = Annotated[float, Constraints(ge=1)]
StainCompartments = Annotated[
    tuple[Literal[Compartment, "membrane"], ...], Constraints(min_length=1)
]
_H_DAB = ("Haematoxylin", "DAB")
_STAIN_NAMES = {"H DAB": _H_DAB, "auto": _H_DAB, "H&E": ("Haematoxylin", "Eosin")}
_CHANNELS = ("red", "green", "blue")


def _check_vectors(parameters: Mapping[str, Any], context: StepContext) -> None:
    if parameters["vectors"] != "auto":
        check_stain_vectors(parameters, context)


@builtin_step(Stage.MEASURE, StepTraits(check=_check_vectors, produces_features=False))
def optical_density(
    field: Field,
    *,
    vectors: Literal["auto"] | StainVectors = "H DAB",
    white: Literal["auto"] | Level | tuple[Level, Level, Level] = "auto",
    compartments: StainCompartments = ("nucleus",),
    distance: PositiveFloat = 5,
    unit: LengthUnit = "px",
    membrane_threshold: PositiveFloat = 0.2,
) -> None:
    """Measure each object's mean optical density of each stain, in the original image.

    Args:
        vectors: The stains' name, or two or three [R, G, B] optical density vectors. "auto"
            estimates those of haematoxylin and DAB for each image or slide.
        white: The empty background, at which the optical density is 0: one level or [R, G, B].
            Levels up to 255 are on the 8-bit scale, and higher ones are stored values. "auto"
            estimates it for each image or slide.
        compartments: Where to measure: the object, the ring around it, both as one cell, or the
            membrane.
        distance: The ring's width, in `unit`. Neighbouring rings stop where they meet. A membrane
            is sought up to this distance or the nucleus's diameter, whichever is greater.
        unit: The unit of `distance`. "um" needs a pixel size.
        membrane_threshold: The second stain's density from which a part of a membrane is stained.
    """
    require_value(field.original.ndim == 3, "The image", "RGB", "a grey one")
    rgb, background, black = _resolve_white(field, white)
    stains = _STAIN_NAMES.get(str(vectors)) or [
        f"Stain {index + 1}" for index in range(len(vectors))
    ]
    if stains == _H_DAB and has_red_stain(field.original, field.get_stain_estimate().white):
        field.flags.append("not H-DAB")
    stain_vectors = field.get_stain_estimate().vectors if vectors == "auto" else vectors
    if vectors == "auto":
        for stain, vector in zip(stains, field.get_stain_estimate().vectors, strict=True):
            _record_colour(field, stain.lower(), vector)

    def get_densities(mask: Array) -> pd.DataFrame:
        densities = compute_optical_densities(rgb[mask], stain_vectors, background, black)
        return pd.DataFrame(densities[:, : len(stains)], columns=[f"{name} OD" for name in stains])

    object_labels = range(1, field.measured_labels().max() + 1)
    areas = tuple(name for name in compartments if name != "membrane")
    for compartment, labels in label_compartments(field, areas, distance, unit).items():
        mask = labels > 0
        means = get_densities(mask).groupby(labels[mask]).mean().reindex(object_labels)
        field.add_measures(means.add_prefix(COLUMN_PREFIXES[compartment]))
    if "membrane" in compartments:
        membranes = measure_membranes(
            field.with_neighbours(), get_densities, field.length(distance, unit), membrane_threshold
        )
        field.add_measures(membranes.add_prefix("Membrane "))


def _resolve_white(
    field: Field, white: Literal["auto"] | float | White
) -> tuple[Array, White, float]:
    """Return the (H, W, 3) pixels of `field`, and the white and darkest value on their scale."""
    if white == "auto":
        estimate = field.get_stain_estimate().white
        _record_colour(field, "white", estimate)
        return field.original, estimate, max(estimate) / 255
    levels = tuple(np.broadcast_to(white, 3).tolist())
    if max(levels) <= 255:
        return field.colours(), levels, 1
    is_deep = field.original.dtype != np.uint8
    require_value(is_deep, "optical_density.white", "at most 255 for an 8-bit image", white)
    return field.original, levels, max(levels) / 255


def _record_colour(field: Field, name: str, values: tuple[float, ...]) -> None:
    for channel, value in zip(_CHANNELS, values, strict=True):
        field.diagnostics[f"{name}_{channel}"] = value
