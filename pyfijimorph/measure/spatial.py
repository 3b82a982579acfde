"""Spatial statistics of object centroids: neighbour distances, clustering and hot spots."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array

HOT_SPOT_NUCLEUS_COUNT = 500
HOT_SPOT_COLUMNS = ["Hot spot percent positive", "Hot spot X", "Hot spot Y", "Hot spot radius"]
_CANDIDATES_PER_HOT_SPOT = 20  # circle centres evaluated per HOT_SPOT_NUCLEUS_COUNT nuclei
_QUERY_BATCH_SIZE = 2000
_NO_POINTS = np.empty((0, 2))


class HotSpot(NamedTuple):
    """A circle and its percentage of positive nuclei, in the order of `HOT_SPOT_COLUMNS`."""

    percent: float
    x: float
    y: float
    radius: float

    @property
    def description(self) -> str:
        """The definition of a hot spot, for a caption."""
        return f"the {HOT_SPOT_NUCLEUS_COUNT} neighbouring nuclei with most positives"


def measure_neighbours(
    centroids: Array, neighbour_count: int, context_centroids: Array = _NO_POINTS
) -> pd.DataFrame:
    """Measure every object's distance to its nearest neighbours, and their alignment.

    Args:
        centroids: (n, 2) x and y.
        neighbour_count: Number of neighbours per object.
        context_centroids: (m, 2) objects that count as neighbours but get no row.

    Returns:
        n rows with `nearest_distance`, the mean `neighbour_distance`, and `alignment`, which is 1
        for collinear and 0 for isotropic neighbours. All are NaN with fewer than two objects.
    """
    columns = ["nearest_distance", "neighbour_distance", "alignment"]
    points = np.vstack([centroids, context_centroids])
    if len(points) < 2:
        return pd.DataFrame(np.nan, range(len(centroids)), columns)
    tree = scipy.spatial.KDTree(points)
    distances, indices = tree.query(centroids, min(neighbour_count + 1, len(points)))
    offsets = points[indices] - points[indices].mean(axis=1, keepdims=True)
    minor, major = np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets).clip(0).T
    alignment = 1 - np.sqrt(minor / major.clip(1e-12))
    values = np.column_stack([distances[:, 1], distances[:, 1:].mean(axis=1), alignment])
    return pd.DataFrame(values, columns=columns)


def measure_architecture(
    centroids: Array, covered_area: float, area: float, context_centroids: Array = _NO_POINTS
) -> dict[str, float]:
    """Measure the spatial arrangement of all objects in a field.

    Args:
        centroids: (n, 2) x and y.
        covered_area: Total area of the objects, in the squared unit of `centroids`.
        area: Area of the field, in the same unit.
        context_centroids: (m, 2) objects that count only as neighbours.

    Returns:
        `density` per 10,000 units of area, `area_fraction`, and `clustering`: the Clark-Evans
        ratio, which is 1 for a random arrangement and lower for a clustered one.
    """
    density = len(centroids) / area
    mean_distance = measure_neighbours(centroids, 1, context_centroids)["nearest_distance"].mean()
    return {
        "density": 10_000 * density,
        "area_fraction": covered_area / area,
        "clustering": 2 * mean_distance * np.sqrt(density),
    }


def find_hot_spot(centroids: Array, is_positive: Array) -> HotSpot | None:
    """Find the circle of `HOT_SPOT_NUCLEUS_COUNT` nuclei with the highest positive percentage.

    Args:
        centroids: (n, 2) x and y.
        is_positive: (n,) bool, or 0 and 1.

    Returns:
        The circle, or None if there are fewer than `HOT_SPOT_NUCLEUS_COUNT` nuclei.
    """
    if len(centroids) < HOT_SPOT_NUCLEUS_COUNT:
        return None
    tree = scipy.spatial.KDTree(centroids)
    # The tree's index order preserves locality, so a fixed stride samples the tissue evenly.
    candidates = centroids[tree.indices[:: HOT_SPOT_NUCLEUS_COUNT // _CANDIDATES_PER_HOT_SPOT]]
    best = HotSpot(-1, 0, 0, 0)
    for start in range(0, len(candidates), _QUERY_BATCH_SIZE):
        batch = candidates[start : start + _QUERY_BATCH_SIZE]
        distances, members = tree.query(batch, HOT_SPOT_NUCLEUS_COUNT)
        percentages = 100 * is_positive[members].mean(axis=1)
        index = percentages.argmax()
        x, y = batch[index]
        best = max(best, HotSpot(percentages[index], x, y, distances[index, -1]))
    return best
