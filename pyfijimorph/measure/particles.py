"""ImageJ's Analyze Particles, and the 16 features of its Summary table."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.bridge import imagej
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import require_value
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.segment.objects import (
    filter_objects,
    keep_objects,
    label_objects,
    split_into_layers,
)

AVERAGED_COLUMNS = (
    *("Perim.", "Major", "Minor", "Angle", "Circ.", "Solidity"),
    *("Feret", "FeretX", "FeretY", "FeretAngle", "MinFeret", "IntDen"),
)


class Particles(NamedTuple):
    """The result of `analyze_particles`.

    Attributes:
        summary: The 16 features of the Summary table, under ImageJ's column names.
        particles: One row per object, indexed by label.
        labels: (H, W) int32 label image of the kept objects, numbered from 1 in row-major order.
    """

    summary: pd.Series
    particles: pd.DataFrame
    labels: Array


def analyze_particles(
    mask: Array,
    intensity: Array | None = None,
    *,
    min_size: float = 0,
    max_size: float = math.inf,
    min_circularity: float = 0,
    max_circularity: float = 1,
    exclude_edges: bool = False,
    include_holes: bool = False,
    pixel_size: float = 1.0,
    region: Array | None = None,
) -> Particles:
    """Filter and measure the objects in `mask` with ImageJ's Analyze Particles.

    Args:
        mask: (H, W) binary mask (non-zero is foreground) or label image. Touching objects with
            different labels stay separate.
        intensity: (H, W) or (H, W, 3) image of any depth, for `Mean` and `IntDen`. By default
            these are measured on the mask, with a foreground of 255.
        min_size: Minimum area of a kept object, in pixels.
        max_size: Maximum area of a kept object, in pixels.
        min_circularity: Minimum circularity of a kept object, from 0 to 1.
        max_circularity: Maximum circularity of a kept object, from 0 to 1.
        exclude_edges: Drop the objects that touch the image border.
        include_holes: Count an object's holes as part of it.
        pixel_size: Side of a pixel, in the output unit.
        region: (H, W) mask of the area to measure. Objects are clipped to it, and `%Area` is
            relative to it.

    Returns:
        A named tuple of `summary` (a Series of 16 features), `particles` (a DataFrame indexed by
        label) and `labels` (the kept objects as an (H, W) int32 label image).

    Raises:
        InputError: If `mask` is not a 2-D array of booleans or integers, the shapes differ, or
            `min_size` or `pixel_size` is out of range.
        SetupError: If Java or ImageJ can't be started.

    Example:
        ```python
        mask = np.zeros((20, 20), bool)
        mask[5:9, 5:10] = True
        pfm.analyze_particles(mask).summary["Total Area"]  # 20.0
        ```
    """
    mask = np.asarray(mask)
    grey = None if intensity is None else compute_grey_values(np.asarray(intensity))
    for name, array in (("intensity", grey), ("region", region)):
        if array is not None:
            require_value(
                array.shape == mask.shape, name, f"of the mask's shape {mask.shape}", array.shape
            )
    require_value(0 < pixel_size < math.inf, "pixel_size", "above 0", pixel_size)
    labels = label_objects(mask if region is None else mask * (region > 0))
    if include_holes and grey is None:
        grey = (labels > 0) * np.uint8(255)  # ImageJ measures the holes as 0
    labels = filter_objects(
        labels, min_size, max_size, exclude_edges=exclude_edges, fill_holes=include_holes
    )

    table = measure_particles(labels, grey, pixel_size)
    is_kept = table["Circ."].between(min_circularity, max_circularity).to_numpy()
    if not is_kept.all():
        labels = keep_objects(labels, np.r_[False, is_kept])
        table = table[is_kept]
    table.index = pd.RangeIndex(1, len(table) + 1, name="object")
    pixel_count = mask.size if region is None else np.count_nonzero(region)
    summary = summarise_particles(table, pixel_count * pixel_size * pixel_size)
    return Particles(summary, table, labels)


def measure_particles(labels: Array, grey: Array | None, pixel_size: float) -> pd.DataFrame:
    """Return ImageJ's Results row for every connected component of `labels`, indexed by label."""
    rows = imagej.measure_particles(split_into_layers(labels), grey, pixel_size)
    row_labels = labels[rows[:, 0].astype(int), rows[:, 1].astype(int)]
    return pd.DataFrame(rows[:, 2:], row_labels, list(imagej.PARTICLE_COLUMNS)).sort_index()


def summarise_particles(table: pd.DataFrame, field_area: float) -> pd.Series:
    """Return the Summary of the Results `table`, with `%Area` relative to `field_area`."""
    values = table.astype(np.float32).astype(float)  # ImageJ's Summary averages float32 values
    total_area = values["Area"].sum()
    summary = {
        "Count": len(table),
        "Total Area": total_area,
        "Average Size": values["Area"].mean(),
        "%Area": 100 * total_area / field_area if field_area else 0.0,
        **values[list(AVERAGED_COLUMNS)].mean(),
    }
    return pd.Series(summary, dtype=float)
