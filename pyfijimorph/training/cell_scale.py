"""Estimation of a cell model's scale from the nuclei under the annotated points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.cells.model import CellScale
from pyfijimorph.segment.nuclei.network import NucleiNetwork
from pyfijimorph.segment.nuclei.zoom import estimate_zoom, probe_zooms
from pyfijimorph.training.cell_crops import NUCLEUS_RADIUS

_OUTLINE_RADIUS = 11.0  # px; the nuclei network is most accurate at about this size
_SAMPLE_SIZE = 384  # px, after zooming
_MAX_ZOOM = 4


class ScaleSample(NamedTuple):
    """An (H, W, 3) uint8 network input, and the (N, 2) x and y of its annotated cells."""

    rgb: Array
    positions: Array


def estimate_cell_scale(
    network: NucleiNetwork, samples: Sequence[ScaleSample], pixel_size: float | None
) -> CellScale:
    """Measure the median radius of the annotated nuclei, and derive both networks' zooms.

    Args:
        network: Segments the nuclei.
        samples: Images of one scale, each with at least one point.
        pixel_size: Their µm per pixel, if known.
    """
    zoom = estimate_zoom([probe_zooms(network, sample.rgb) for sample in samples])
    areas = np.concatenate([_measure_areas(network, sample, zoom) for sample in samples])
    radius = float(np.sqrt(np.median(areas) / np.pi)) if len(areas) else _OUTLINE_RADIUS / zoom
    return CellScale(
        pixel_size=pixel_size,
        radius=round(radius, 1),
        detector_zoom=round(min(NUCLEUS_RADIUS / radius, _MAX_ZOOM), 2),
        outline_zoom=round(min(_OUTLINE_RADIUS / radius, _MAX_ZOOM), 2),
    )


def _measure_areas(network: NucleiNetwork, sample: ScaleSample, zoom: float) -> Array:
    """Return the areas of the nuclei under the points, in a window around the most central one."""
    positions = sample.positions
    centre = positions[np.abs(positions - np.median(positions, axis=0)).sum(axis=1).argmin()]
    size = int(_SAMPLE_SIZE / zoom)
    left, top = (centre - size / 2).clip(0).astype(int)
    labels = network.segment_nuclei(sample.rgb[top : top + size, left : left + size], zoom)
    pixels = np.floor(positions - [left, top]).astype(int)
    columns, rows = pixels[((pixels >= 0) & (pixels < labels.shape[::-1])).all(axis=1)].T
    point_labels = labels[rows, columns]
    return np.bincount(labels.ravel())[point_labels[point_labels > 0]]
