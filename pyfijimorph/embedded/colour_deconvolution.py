"""Ruifrok and Johnston's colour deconvolution, pixel-identical to Fiji's plugin."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pyfijimorph.core.arrays import Array, apply_by_bands
from pyfijimorph.core.errors import require_value

StainPreset = Literal["H&E", "H DAB"]
# A preset name, or the optical density of every stain in R, G and B.
StainVectors = StainPreset | tuple[tuple[float, float, float], ...]
STAIN_PRESETS: dict[str, Array] = {
    "H&E": np.array([[0.644211, 0.716556, 0.266844], [0.092789, 0.954111, 0.283111]]),
    "H DAB": np.array([[0.650, 0.704, 0.286], [0.268, 0.570, 0.776]]),
}
_LOG_255 = np.log(255)


def normalise_stain_vectors(vectors: str | Sequence[Sequence[float]] | Array) -> Array:
    """Resolve `vectors` to a matrix with one unit-length row per stain.

    Args:
        vectors: A key of `STAIN_PRESETS`, or two or three [R, G, B] rows. An all-zero third row,
            which is how the plugin's dialog shows a missing stain, is dropped.

    Returns:
        (2, 3) or (3, 3) float64.

    Raises:
        InputError: If there aren't two or three linearly independent rows.
    """
    if isinstance(vectors, str):
        matrix = STAIN_PRESETS[vectors]
    else:
        matrix = np.array(vectors, float).reshape(-1, 3)
    if len(matrix) == 3 and not matrix[2].any():
        matrix = matrix[:2]
    is_valid = len(matrix) in (2, 3) and np.linalg.matrix_rank(matrix) == len(matrix)
    require_value(is_valid, "vectors", "two or three different stains, each [R, G, B]", vectors)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def deconvolve_stain(rgb: Array, vectors: StainVectors, colour: int) -> Array:
    """Compute the plugin's output image "Colour_N" for N = `colour`.

    Args:
        rgb: (H, W, 3) uint8.
        vectors: The stains; see `normalise_stain_vectors`.
        colour: One-based index of the stain: 1, 2 or 3.

    Returns:
        (H, W) uint8 transmittance, which is 255 where the stain is absent.

    Raises:
        InputError: If `vectors` is invalid.
    """
    stains = normalise_stain_vectors(vectors)
    if len(stains) == 2:  # the plugin's third stain is the residual in each of R, G and B
        residual = np.sqrt((1 - (stains**2).sum(axis=0)).clip(0))
        stains = np.vstack([stains, residual / np.linalg.norm(residual)])
    weights = np.linalg.inv(np.where(stains == 0, 0.001, stains))[:, colour - 1]
    density_lut = -255 * np.log((np.arange(256) + 1) / 255) / _LOG_255

    def compute_transmittance(band: Array) -> Array:
        transmittance = np.exp((255 - density_lut[band] @ weights) * _LOG_255 / 255)
        return (transmittance.clip(max=255) + 0.5).astype(np.uint8)

    return apply_by_bands(compute_transmittance, rgb)
