"""Selection of the zoom that brings nuclei to the sizes on which the network was trained."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array, rescale_image
from pyfijimorph.segment.nuclei import instances

if TYPE_CHECKING:
    from pyfijimorph.segment.nuclei.network import NucleiNetwork

ZOOMS = (1, 2, 0.5, 4, 0.25)  # in order of preference
_OPTIMAL_DIAMETERS = (15, 32)  # px; where the network is most accurate
_UNZOOMED_DIAMETERS = (12, 48)  # px; a zoom of 1 is kept within this range
_BRIGHT_FIELD_PIXEL_SIZES = (0.2, 0.4)  # µm
_FLUORESCENCE_PIXEL_SIZES = (0.35, 0.55)  # µm; cultured cells have larger nuclei
_PROBE_SIZE = 256  # px, after zooming
_CONFIDENT_DISTANCE_LOGIT = 0.85
_MIN_CONFIDENCE = 0.002

# For each of `ZOOMS`: the counts of all, foreground and confident pixels, and the nuclei's areas.
ZoomProbe = list[tuple[int, int, int, list[int]]]


def compute_zoom_from_pixel_size(pixel_size: float, is_fluorescence: bool) -> float:
    """Return the zoom, from 0.1 to 4, that brings `pixel_size` (µm) into the trained range."""
    limits = _FLUORESCENCE_PIXEL_SIZES if is_fluorescence else _BRIGHT_FIELD_PIXEL_SIZES
    return float(np.clip(pixel_size / np.clip(pixel_size, *limits), 0.1, 4))


def select_zoom_for_areas(areas: Array) -> float:
    """Return the best of `ZOOMS` for annotated nuclei with these (N,) `areas`, in pixels."""
    diameter = _compute_diameter(areas)
    return _select_zoom({zoom: zoom * diameter for zoom in ZOOMS})


def probe_zooms(network: "NucleiNetwork", rgb: Array) -> ZoomProbe:
    """Run `network` at each zoom on the most stained patch of the (H, W, 3) uint8 image."""
    brightness = scipy.ndimage.uniform_filter(rgb[::8, ::8, 0].astype(np.float32), 16)
    centre = 8 * np.array(np.unravel_index(brightness.argmin(), brightness.shape))
    probe = []
    for zoom in ZOOMS:
        size = int(_PROBE_SIZE / zoom)
        top, left = (centre - size // 2).clip(0, np.maximum(np.array(rgb.shape[:2]) - size, 0))
        maps = network.predict_maps(rescale_image(rgb[top : top + size, left : left + size], zoom))
        # The zoom of a legacy network depends on its confidence alone.
        labels = np.zeros(0, int) if network.is_legacy else instances.label_from_offsets(maps)
        areas = np.unique_counts(labels[labels > 0]).counts.tolist()
        foreground_count = int((maps[0] > 0).sum())
        confident_count = int((maps[1] > _CONFIDENT_DISTANCE_LOGIT).sum())
        probe.append((maps[0].size, foreground_count, confident_count, areas))
    return probe


def estimate_zoom(probes: Sequence[ZoomProbe]) -> float:
    """Return the best of `ZOOMS` for a study, given `probe_zooms` of a sample of its images.

    Only zooms with at least half the best confidence are considered: the confidence falls when
    nuclei are too small or too large for the network, and the predicted sizes are then unreliable.
    """
    confidences = {}
    diameters = {}
    for zoom, results in zip(ZOOMS, zip(*probes, strict=True), strict=False):
        pixel_count, foreground_count, confident_count = np.sum(
            [result[:3] for result in results], axis=0
        )
        # The second term keeps a single artefact in an empty field from scoring highly.
        confidences[zoom] = confident_count / (foreground_count + 0.02 * pixel_count)
        # Images have equal weight, or a few with large nuclei would outweigh many with small ones.
        image_diameters = [_compute_diameter(np.array(areas)) for *_, areas in results if areas]
        diameters[zoom] = float(np.median(image_diameters or _OPTIMAL_DIAMETERS))
    max_confidence = max(confidences.values(), default=0)
    if max_confidence < _MIN_CONFIDENCE:
        return 1
    return _select_zoom(
        {zoom: diameters[zoom] for zoom in ZOOMS if confidences[zoom] >= max_confidence / 2}
    )


def _select_zoom(diameters: Mapping[float, float]) -> float:
    """Select from the nuclei's diameter at each candidate zoom, in order of preference.

    The wide range for a zoom of 1 puts the usual magnifications far from any decision boundary, so
    that the result does not depend on which images were sampled.
    """
    if 1 in diameters and _UNZOOMED_DIAMETERS[0] <= diameters[1] <= _UNZOOMED_DIAMETERS[1]:
        return 1
    errors = {
        zoom: abs(np.log(diameter / np.clip(diameter, *_OPTIMAL_DIAMETERS)))
        for zoom, diameter in diameters.items()
    }
    return min(errors, key=lambda zoom: errors[zoom])


def _compute_diameter(areas: Array) -> float:
    """Return the equivalent diameter of the area-weighted median of `areas`."""
    return float(2 * np.sqrt(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf") / np.pi))
