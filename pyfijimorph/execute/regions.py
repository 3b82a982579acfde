"""Measuring the named regions of an image as samples of their own. Runs in a worker."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.annotations import read_regions
from pyfijimorph.core.arrays import expand_window
from pyfijimorph.core.pixel_runs import PixelRuns, SamplingGrid
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.io.shapes import RegionSet
from pyfijimorph.recipes.bound_step import BoundStep, apply_steps
from pyfijimorph.recipes.column_kinds import translate_field_features
from pyfijimorph.recipes.field import Field

# Pixels of context on each side of a region or tile: more than the diameter of a nucleus, and than
# the receptive field of the segmenters.
OVERLAP = 96


def load_region_set(task: ImageTask) -> RegionSet | None:
    """Read the task's `include` and `exclude` files. Return None if it has neither."""
    paths = task.get_companion("include"), task.get_companion("exclude")
    return read_regions(*paths, task.annotated_image) if any(paths) else None


def measure_regions(
    field: Field, regions: Mapping[str, PixelRuns], grid: SamplingGrid, steps: Sequence[BoundStep]
) -> dict[str, dict[str, float]]:
    """Apply the measurement `steps` to each region of the segmented `field`.

    An object is measured whole, in every region that contains its centroid. `grid` maps
    the field's pixels to those of `regions`.

    Returns:
        `region_area`, the features and `region_objects` of each region that is not entirely
        excluded.
    """
    if not regions:
        return {}
    # Each crop numbers its own objects, so a mask needn't become a label image first.
    labels = field.found() if field.has_drawn_objects else field.labels
    rows = {}
    for name, pixels in regions.items():
        if not (region := pixels.rasterize(grid)):
            continue
        window, inner_window = expand_window(region.box, OVERLAP, labels.shape)
        crop = field.cut_to(window, labels)
        mask = np.zeros(crop.labels.shape, bool)
        mask[inner_window] = region.mask
        if crop.region is not None:
            mask &= crop.region
        if mask.any():
            crop.keep_centred_in(mask)
            apply_steps(crop, steps)
            crop.measured_labels()  # creates the rows of `objects`, if no step has
            object_count = len(crop.objects)
            origin = (window[1].start, window[0].start)
            translate_field_features(crop, [step.kinds for step in steps], origin)
            features = {str(key): float(value) for key, value in crop.features.items()}
            rows[name] = {
                "region_area": float(mask.sum() * field.scale**2),
                **features,
                "region_objects": object_count,
            }
    return rows


def assign_regions(
    field: Field, regions: Mapping[str, PixelRuns], grid: SamplingGrid
) -> pd.Categorical:
    """Return, for each object, the name of the smallest region that contains its centroid."""
    field.measured_labels()
    columns, rows = field.compute_centroids().astype(int).T
    points = np.c_[grid.columns[columns], grid.rows[rows]]
    codes = np.full(len(points), -1)
    for code, pixels in sorted(enumerate(regions.values()), key=lambda item: -item[1].area):
        codes[pixels.contains(points)] = code
    return pd.Categorical.from_codes(codes, list(regions))
