"""Steps that measure a marker's intensity in each object, or around it."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field as Constraints
from pydantic import PositiveFloat

from pyfijimorph.core.arrays import Array, split_channels
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.measure import set_measurements
from pyfijimorph.measure.set_measurements import Measurement
from pyfijimorph.recipes.field import Field, LengthUnit
from pyfijimorph.recipes.registry import Stage, StepTraits, builtin_step
from pyfijimorph.segment.objects import find_nearest_objects

Compartment = Literal["nucleus", "ring", "cell"]
Compartments = Annotated[tuple[Compartment, ...], Constraints(min_length=1)]
COLUMN_PREFIXES = {"nucleus": "", "ring": "Ring ", "cell": "Cell "}
_MEASURE_KINDS = {
    f"{prefix}{column}{suffix}": kind
    for column, kind in set_measurements.COLUMN_KINDS.items()
    for prefix in COLUMN_PREFIXES.values()
    for suffix in ("", " C*")
}


@builtin_step(Stage.MEASURE, StepTraits(produces_features=False, measure_kinds=_MEASURE_KINDS))
def measure(
    field: Field,
    *,
    measurements: Annotated[tuple[Measurement, ...], Constraints(min_length=1)] = ("area", "mean"),
    compartments: Compartments = ("nucleus",),
    distance: PositiveFloat = 5,
    unit: LengthUnit = "px",
    image: Literal["original", "enhanced"] = "original",
) -> None:
    """Analyze > Set Measurements, for each object or the area around it, in every channel.

    Args:
        measurements: The keywords that ImageJ's macro recorder shows for Set Measurements.
        compartments: Where to measure: the object, the ring around it, or both as one cell.
        distance: The ring's width, in `unit`. Neighbouring rings stop where they meet.
        unit: The unit of `distance`. "um" needs a pixel size.
        image: Whether to measure every channel of the file, or the enhanced image as grey.
    """
    if image == "enhanced":
        planes = {"": compute_grey_values(field.intensities)}
    else:
        channels = split_channels(field.source.pixels)
        planes = {f" C{number}": plane for number, plane in enumerate(channels, 1)}
    object_count = field.measured_labels().max()
    for compartment, labels in label_compartments(field, compartments, distance, unit).items():
        # A ring may be disconnected or empty, so it has no outline to measure.
        geometry = {"area"} & set(measurements) if compartment == "ring" else measurements
        tables = [set_measurements.measure_geometry(labels, geometry, field.scale, object_count)]
        for suffix, plane in planes.items():
            intensities = set_measurements.measure_intensities(
                labels, plane, measurements, object_count, field.scale
            )
            tables.append(intensities.add_suffix(suffix))
        field.add_measures(pd.concat(tables, axis=1).add_prefix(COLUMN_PREFIXES[compartment]))


def label_compartments(
    field: Field, compartments: tuple[Compartment, ...], distance: float, unit: LengthUnit
) -> dict[Compartment, Array]:
    """Return an (H, W) label image for each of `compartments`. Cells grow until they meet."""
    nuclei = field.measured_labels()
    label_images = {"nucleus": nuclei}
    if set(compartments) - {"nucleus"}:
        nearest, distances = find_nearest_objects(field.with_neighbours())
        cells = np.where((distances <= field.length(distance, unit)) & (nearest > 0), nearest, 0)
        label_images |= {"cell": cells, "ring": np.where(nuclei > 0, 0, cells)}
    return {compartment: label_images[compartment] for compartment in compartments}
