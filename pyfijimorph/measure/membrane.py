"""Measurement of a membrane stain, which is a ridge of optical density around each nucleus."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.objects import compute_centroids, find_nearest_objects

_SECTOR_COUNT = 24
_NUCLEUS_MARGIN = 1.5  # px into which a nuclear stain is blurred


def measure_membranes(
    labels: Array,
    get_densities: Callable[[Array], pd.DataFrame],
    min_search_distance: float,
    threshold: float,
) -> pd.DataFrame:
    """Locate the membrane in each direction from each nucleus, and measure it.

    In each sector, the membrane is the 1 px arc with the highest mean density of the second stain.
    The search ends at the nucleus's diameter from its outline, or halfway to another nucleus.

    Args:
        labels: (H, W) consecutive labels of the nuclei. -1 marks neighbours that aren't measured.
        get_densities: Takes an (H, W) mask, and returns a row for each of its pixels with a
            column for each stain.
        min_search_distance: The least extent of the search, in pixels.
        threshold: The density from which a sector is stained.

    Returns:
        A row for each label, with the mean of each stain over the sectors, and `completeness`,
        the fraction of the sectors that are stained. They are NaN for an enclosed nucleus.
    """
    nuclei = labels.clip(0)
    diameters = 2 * np.sqrt(np.bincount(nuclei.ravel()) / np.pi)
    nearest, distances = find_nearest_objects(labels)
    search_distances = np.maximum(diameters, min_search_distance).astype(np.float32)
    mask = (nearest > 0) & (distances > _NUCLEUS_MARGIN)
    mask &= distances <= search_distances[nearest.clip(0)]
    owners = nearest[mask]
    x, y = (np.argwhere(mask)[:, ::-1] + 0.5 - compute_centroids(nuclei)[owners - 1]).T
    sectors = np.floor(np.arctan2(y, x) / (2 * np.pi) * _SECTOR_COUNT).astype(int) % _SECTOR_COUNT
    arcs = get_densities(mask).groupby([owners, sectors, distances[mask].round()]).mean()
    marker = arcs.columns[1]
    peaks = arcs.sort_values(marker, kind="stable").groupby(level=[0, 1]).last()
    peaks["completeness"] = (peaks[marker] >= threshold).astype(float)
    return peaks.groupby(level=0).mean().reindex(range(1, len(diameters)))
