"""The measurements of ImageJ's Analyze > Set Measurements, for all objects of a label image."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_kinds import (
    INTENSITY,
    LENGTH,
    X_COORDINATE,
    Y_COORDINATE,
    FeatureKind,
)
from pyfijimorph.segment.objects import compute_centroids

# The measurements' keywords in ImageJ's macro language.
Measurement = Literal[
    "area", "mean", "standard", "modal", "min", "centroid", "center", "perimeter", "bounding",
    "fit", "shape", "feret's", "integrated", "median", "skewness", "kurtosis", "area_fraction",
]  # fmt: skip
_OUTLINE_COLUMNS = {
    "perimeter": ["Perim."],
    "fit": ["Major", "Minor", "Angle"],
    "shape": ["Circ.", "AR", "Round", "Solidity"],
    "feret's": ["Feret", "FeretX", "FeretY", "FeretAngle", "MinFeret"],
}
_INTENSITY_COLUMNS = {
    "mean": ["Mean"],
    "standard": ["StdDev"],
    "modal": ["Mode"],
    "min": ["Min", "Max"],
    "center": ["XM", "YM"],
    "integrated": ["IntDen", "RawIntDen"],
    "median": ["Median"],
    "skewness": ["Skew"],
    "kurtosis": ["Kurt"],
    "area_fraction": ["%Area"],
}
_FLOAT_BIN_COUNT = 256

# The kinds of ImageJ's columns, other than the ratios.
COLUMN_KINDS = {
    **dict.fromkeys(("Area", "Width", "Height", "Perim.", "Major", "Minor"), LENGTH),
    **dict.fromkeys(("Feret", "MinFeret"), LENGTH),
    **dict.fromkeys(("Mean", "StdDev", "Mode", "Min", "Max", "Median"), INTENSITY),
    **dict.fromkeys(("IntDen", "RawIntDen"), INTENSITY),
    **dict.fromkeys(("X", "BX", "XM"), X_COORDINATE),
    **dict.fromkeys(("Y", "BY", "YM"), Y_COORDINATE),
    # ImageJ reports the start of the Feret diameter in pixels, even for a calibrated image.
    "FeretX": FeatureKind("coordinate", axis="x", in_pixels=True),
    "FeretY": FeatureKind("coordinate", axis="y", in_pixels=True),
}


def measure_geometry(
    labels: Array, measurements: Collection[str], scale: float, count: int
) -> pd.DataFrame:
    """Measure the size, position and shape of every object. ImageJ measures the outlines.

    Args:
        labels: (H, W) label image with labels 1 to `count`.
        measurements: `Measurement` keywords; those that depend on intensity are ignored.
        scale: Side of a pixel, in the output unit.
        count: Number of objects.

    Returns:
        A table indexed by label, with ImageJ's column names.
    """
    from pyfijimorph.measure.particles import measure_particles

    table = pd.DataFrame(index=pd.RangeIndex(1, count + 1))
    if "area" in measurements:
        table["Area"] = np.bincount(labels.ravel(), minlength=count + 1)[1:] * scale**2
    if "centroid" in measurements:
        table[["X", "Y"]] = compute_centroids(labels) * scale
    if "bounding" in measurements:
        boxes = [
            (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
            for rows, columns in scipy.ndimage.find_objects(labels)
        ]
        table[["BX", "BY", "Width", "Height"]] = np.reshape(boxes, (-1, 4)) * scale
    if column_names := _select_columns(_OUTLINE_COLUMNS, measurements):
        # A cell may have disconnected pixels, so its largest component is used.
        components = measure_particles(labels, None, scale).sort_values("Area", kind="stable")
        table[column_names] = components.groupby(level=0).last()[column_names]
    return table


def measure_intensities(
    labels: Array, plane: Array, measurements: Collection[str], count: int, scale: float
) -> pd.DataFrame:
    """Measure the intensity statistics of every object, with ImageJ's formulas.

    Args:
        labels: (H, W) label image with labels 1 to `count`.
        plane: (H, W) intensities: uint8, uint16 or float.
        measurements: `Measurement` keywords; those that don't depend on intensity are ignored.
        count: Number of objects.
        scale: Side of a pixel, in the output unit.

    Returns:
        A table indexed by label, with ImageJ's column names. A label without pixels has sums of 0,
        and NaN elsewhere.
    """
    rows, columns = np.nonzero(labels)
    object_indices = labels[rows, columns] - 1
    values = plane[rows, columns].astype(float)

    def sum_by_object(weights: Array) -> Array:
        return np.bincount(object_indices, weights, count)

    sizes = np.bincount(object_indices, minlength=count)
    sums = sum_by_object(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = {"Mean": sums / sizes, "RawIntDen": sums, "IntDen": sums * scale**2}
        if {"standard", "skewness", "kurtosis"} & set(measurements):
            deviations = values - statistics["Mean"][object_indices]
            variance = sum_by_object(deviations**2) / sizes
            statistics["StdDev"] = np.sqrt(variance * sizes / (sizes - 1).clip(1))
            statistics["Skew"] = sum_by_object(deviations**3) / sizes / variance**1.5
            statistics["Kurt"] = sum_by_object(deviations**4) / sizes / variance**2 - 3
        if "center" in measurements:
            for name, coordinates in (("XM", columns), ("YM", rows)):
                statistics[name] = (sum_by_object(values * coordinates) / sums + 0.5) * scale
        if "area_fraction" in measurements:
            statistics["%Area"] = 100 * sum_by_object(values != 0) / sizes
    table = pd.DataFrame(statistics)
    if {"min", "median", "modal"} & set(measurements):
        is_integer = plane.dtype in (np.uint8, np.uint16)
        table = table.join(_compute_order_statistics(pd.Series(values), object_indices, is_integer))
    return table[_select_columns(_INTENSITY_COLUMNS, measurements)].set_axis(range(1, count + 1))


def _compute_order_statistics(
    values: pd.Series, object_indices: Array, is_integer: bool
) -> pd.DataFrame:
    """Return `Min`, `Max`, `Median` and `Mode` per object.

    ImageJ takes these from a histogram with one bin per level, or with 256 bins for floats.
    """
    by_object = values.groupby(object_indices)
    low, high = by_object.min(), by_object.max()
    bin_widths = pd.Series(1.0, low.index) if is_integer else (high - low) / _FLOAT_BIN_COUNT
    offsets = values - low[object_indices].to_numpy()
    bins = (offsets / bin_widths[object_indices].to_numpy()).fillna(0)
    if not is_integer:
        bins = bins.clip(upper=_FLOAT_BIN_COUNT - 1).astype(int)
    counts = bins.groupby([object_indices, bins]).size().sort_values(ascending=False, kind="stable")
    modal_bins = counts.index.to_frame(name=["object", "bin"]).drop_duplicates("object")
    bin_centre = 0.0 if is_integer else 0.5
    mode = low + (modal_bins.set_index("object")["bin"] + bin_centre) * bin_widths
    median = by_object.quantile(0.5, interpolation="higher" if is_integer else "midpoint")
    return pd.DataFrame({"Min": low, "Max": high, "Median": median, "Mode": mode})


def _select_columns(columns: dict[str, list[str]], measurements: Collection[str]) -> list[str]:
    """Return the column names of the keywords in `measurements`, in the order of `columns`."""
    return [name for keyword, names in columns.items() if keyword in measurements for name in names]
