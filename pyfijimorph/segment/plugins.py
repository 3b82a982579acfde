"""Automatic inputs for Fiji's Mixture Modeling and SIOX, so that they segment nuclei unattended."""

import math

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import BACKGROUND, FOREGROUND, UNKNOWN, Engine

# Mixture Modeling rejects fits whose squared error, in pixel counts, exceeds a fixed limit.
_MAX_HISTOGRAM_PIXELS = 50_000


def segment_with_mixture_modeling(engine: Engine, plane: Array, tissue: Array) -> Array:
    """Select the tissue pixels at or below the Mixture Modeling threshold of the tissue.

    With the slide background in the histogram, the plugin would separate tissue from background.

    Args:
        engine: The engine that runs the plugin.
        plane: (H, W) uint8 in which nuclei are dark.
        tissue: (H, W) bool.

    Returns:
        (H, W) bool.

    Raises:
        StepError: If the plugin finds no fit.
    """
    if not tissue.any():
        return tissue
    levels = np.sort(plane[tissue], kind="stable")
    sample = levels[:: math.ceil(len(levels) / _MAX_HISTOGRAM_PIXELS)]
    is_bright = engine.mixture_modeling(sample[None])[0]
    return tissue & (plane <= sample[~is_bright].max())


def create_siox_seeds(plane: Array, nuclei_percent: float, background_percent: float) -> Array:
    """Mark the darkest pixels of `plane` as foreground seeds, and the brightest as background.

    Args:
        plane: (H, W) intensities in which nuclei are dark.
        nuclei_percent: Percentage of pixels to mark as foreground.
        background_percent: Percentage of pixels to mark as background.

    Returns:
        (H, W) uint8 with the values `UNKNOWN`, `FOREGROUND` and `BACKGROUND`.
    """
    dark, bright = np.percentile(plane, [nuclei_percent, 100 - background_percent])
    seeds = np.where(plane >= bright, BACKGROUND, UNKNOWN)
    return np.where((plane <= dark) & (plane < bright), FOREGROUND, seeds).astype(np.uint8)
