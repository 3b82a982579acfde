"""The stains of a bright-field image: their colours, and whether they are the expected ones."""

from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.colour_deconvolution import StainVectors, normalise_stain_vectors
from pyfijimorph.segment.illumination import White, estimate_white

_MAX_SAMPLE_COUNT = 2**16
_MIN_SAMPLE_COUNT = 20
# The length of an optical density vector. Below it noise dominates, and above it stray light.
_DENSITY_RANGE = (0.2, 1.6)
_MAX_RESIDUAL = 0.15  # the sine of the angle between a colour and the plane of the two stains
_MAX_RED_FRACTION = 0.25  # of the stained pixels
_PURE_STAIN_FRACTION = 0.1
_MAX_VECTOR_ANGLE = np.radians(15)  # from the reference; haematoxylin and DAB are 37° apart


class StainEstimate(NamedTuple):
    """The colours of one image, or of all tiles of one slide.

    Attributes:
        white: The background's stored value in each channel.
        vectors: The unit optical density vectors of haematoxylin and DAB.
    """

    white: White
    vectors: tuple[tuple[float, float, float], ...]


def estimate_stains(pixels: Array, ignored: Array | None = None) -> StainEstimate:
    """Estimate the background and the stain vectors of a bright-field image.

    A stain's vector is the mean colour of the pixels that have least of the other stain. A stain
    that is absent, or is never pure, keeps its reference vector.

    Args:
        pixels: (H, W) or (H, W, 3), of any numeric dtype.
        ignored: An (H, W) boolean mask of pixels that aren't the specimen's.
    """
    white = estimate_white(pixels, ignored)
    vectors = normalise_stain_vectors("H DAB")
    if pixels.ndim == 3:
        colours = _sample_colours(pixels, white)
        similarities = colours @ vectors.T
        for index in range(2):
            preference = similarities[:, index] - similarities[:, 1 - index]
            if (preference > 0).sum() >= _MIN_SAMPLE_COUNT:
                limit = np.quantile(preference[preference > 0], 1 - _PURE_STAIN_FRACTION)
                vector = colours[preference >= limit].mean(axis=0)
                vector /= np.linalg.norm(vector)
                if vector @ vectors[index] > np.cos(_MAX_VECTOR_ANGLE):
                    vectors[index] = vector
    return StainEstimate(white, tuple(map(tuple, vectors.round(4).tolist())))


def has_red_stain(rgb: Array, white: White) -> bool:
    """Return whether much of an image is redder than any mixture of haematoxylin and DAB.

    Eosin and the red chromogens absorb more green than such a mixture can.

    Args:
        rgb: (H, W, 3), of any numeric dtype.
        white: The background, on the scale of `rgb`.
    """
    colours = _sample_colours(rgb, white)
    haematoxylin, dab = normalise_stain_vectors("H DAB")
    normal = np.cross(dab, haematoxylin)
    is_red = colours @ normal > _MAX_RESIDUAL * np.linalg.norm(normal)
    return len(colours) >= _MIN_SAMPLE_COUNT and bool(is_red.mean() > _MAX_RED_FRACTION)


def compute_optical_densities(
    rgb: Array, vectors: StainVectors, white: White, black: float
) -> Array:
    """Unmix `rgb` into base-10 optical densities, as QuPath does.

    Args:
        rgb: (pixels, 3) values.
        vectors: The stains. If there are two, the third is orthogonal to both.
        white: The background, on the scale of `rgb`.
        black: The positive value to which darker values are raised.

    Returns:
        (pixels, 3) float64, with one column per stain.

    Raises:
        InputError: If `vectors` is invalid.
    """
    stains = normalise_stain_vectors(vectors)
    if len(stains) == 2:
        stains = normalise_stain_vectors(np.vstack([stains, np.cross(*stains)]))
    return _compute_absorbances(rgb, white, black) @ np.linalg.inv(stains)


def _compute_absorbances(rgb: Array, white: White, black: float) -> Array:
    """Return the base-10 optical density of each channel, after raising `rgb` to `black`."""
    return -np.log10(np.maximum(rgb, black) / np.array(white)).clip(max=0)


def _sample_colours(rgb: Array, white: White) -> Array:
    """Return the unit optical density vectors of a sample of stained pixels, as (pixels, 3)."""
    stride = int(np.ceil(np.sqrt(rgb[..., 0].size / _MAX_SAMPLE_COUNT)))
    densities = _compute_absorbances(
        rgb[::stride, ::stride].reshape(-1, 3), white, min(white) / 255
    )
    lengths = np.linalg.norm(densities, axis=1)
    is_stained = (lengths > _DENSITY_RANGE[0]) & (lengths < _DENSITY_RANGE[1])
    return densities[is_stained] / lengths[is_stained, None]
