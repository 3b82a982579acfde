"""Estimation and correction of the background colour (the white point) of bright-field images."""

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array, apply_by_bands, to_grey

White = tuple[float, ...]  # the background's stored value in each channel

_BLOCK_SIZE = 4  # px; averages out noise, and fits between crowded cells
_MAX_BLOCK_COUNT = 2**18
_WHITE_QUANTILE = 0.99
_MIN_PADDING_CONTRAST = 0.05
_MAX_PADDING_FRACTION = 0.6
_UNSCANNED_TRANSMITTANCE = 0.04
_MAX_TISSUE_TRANSMITTANCE = 0.9  # in the most absorbed channel
_MAX_FAINT_TRANSMITTANCE = 0.975
_BALANCED_LEVEL = 245  # leaves headroom for noise, as a scanner does


def estimate_white(pixels: Array, ignored: Array | None = None) -> White:
    """Estimate the value of unattenuated light in each channel.

    Stains only absorb, so it is a high quantile of the means of small blocks. In a field without
    an empty area, those are the clearest gaps between cells. Multiplying a channel by a factor
    multiplies its estimate by that factor.

    Args:
        pixels: (H, W) or (H, W, channels), of any numeric dtype.
        ignored: An (H, W) boolean mask of pixels that aren't the specimen's.

    Returns:
        One positive value per channel, on the scale of `pixels`.
    """
    blocks = _sample_blocks(np.atleast_3d(pixels))
    means = blocks.mean(axis=(1, 3), dtype=np.float64)
    is_valid = ~_find_padding(blocks, means)
    if ignored is not None:
        is_valid &= ~_sample_blocks(ignored[..., None]).any(axis=(1, 3, 4))
    white = np.quantile(means[is_valid if is_valid.any() else ~is_valid], _WHITE_QUANTILE, axis=0)
    return tuple(np.where(white > 0, white, 1.0).tolist())


def balance_white(pixels: Array, white: White) -> Array:
    """Scale each channel of `pixels` so that `white` becomes a neutral, light grey.

    Args:
        pixels: (H, W) or (H, W, 3), of any numeric dtype.
        white: The result of `estimate_white`.

    Returns:
        A new uint8 array of the same shape.
    """
    gains = (_BALANCED_LEVEL / np.array(white)).astype(np.float32)
    return apply_by_bands(lambda band: (band * gains + 0.5).clip(0, 255).astype(np.uint8), pixels)


def compress_contrast(image: Array) -> Array:
    """Darken pale stain and lighten dark stain in the uint8 result of `balance_white`.

    DAB can be ten times as dense as the counterstain, so a detector favours positive nuclei. The
    curve doubles low optical densities, and maps the highest to about 1.
    """
    densities = -np.log10((np.arange(256) / _BALANCED_LEVEL).clip(1 / 255, 1))
    lut = _BALANCED_LEVEL * 10 ** -(2 * densities / (1 + 1.5 * densities))
    return lut.round().astype(np.uint8)[image]


def is_bright_field(image: Array) -> bool:
    """Return whether the background of the uint8 grey or RGB `image` is its brightest part.

    Black pixels are ignored, since they may be the unscanned part of a slide.
    """
    grey = to_grey(image[::_BLOCK_SIZE, ::_BLOCK_SIZE])
    if not grey.any():
        return False
    median, maximum = np.quantile(grey[grey > 0], [0.5, _WHITE_QUANTILE])
    return bool(median >= max(maximum / 2, 64))


def compute_tissue_masks(overview: Array, white: White) -> tuple[Array, Array]:
    """Locate the tissue in a downsampled part of a bright-field slide.

    Args:
        overview: (H, W) or (H, W, 3), of any numeric dtype.
        white: The slide's background, on the scale of `overview`.

    Returns:
        Two (H, W) boolean masks: the pixels that are clearly stained, and those that are at least
        faintly stained, as sparse and pale nuclei are after downsampling.
    """
    transmittances = (np.atleast_3d(overview) / np.array(white)).clip(max=1)
    is_scanned = transmittances.max(axis=2) > _UNSCANNED_TRANSMITTANCE
    darkest = transmittances.min(axis=2)
    is_tissue = is_scanned & (darkest < _MAX_TISSUE_TRANSMITTANCE)
    return is_tissue, is_scanned & (darkest < _MAX_FAINT_TRANSMITTANCE)


def _sample_blocks(pixels: Array) -> Array:
    """Return evenly spaced blocks of `pixels` as (rows, height, columns, width, channels)."""
    height, width = (min(length, _BLOCK_SIZE) for length in pixels.shape[:2])
    row_count = pixels.shape[0] // height
    column_count = pixels.shape[1] // width
    cropped = pixels[: row_count * height, : column_count * width]
    stride = int(np.ceil(np.sqrt(row_count * column_count / _MAX_BLOCK_COUNT)))
    return cropped.reshape(row_count, height, column_count, width, -1)[::stride, :, ::stride]


def _find_padding(blocks: Array, means: Array) -> Array:
    """Return a (rows, columns) mask of the margins that software has filled with pure white.

    Unlike saturated glass, padding is solid, and much brighter than every other part of the image.
    """
    is_maximum = blocks == blocks.max()
    is_padding = is_maximum.all(axis=(1, 3, 4))
    if is_padding.any():
        is_padding = scipy.ndimage.maximum_filter(is_padding, 5)
        if is_padding.mean() < _MAX_PADDING_FRACTION:
            brightest = np.quantile(means[~is_padding], _WHITE_QUANTILE, axis=0)
            if brightest.min() < (1 - _MIN_PADDING_CONTRAST) * blocks.max():
                return is_padding
    return np.zeros(is_padding.shape, bool)
