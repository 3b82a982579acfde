"""Image quality metrics, and flags for the images that a user should inspect."""

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array, to_grey

_CHANNELS = ("red", "green", "blue")
_BLOCK_SIZE = 16  # pixels
_MAX_FLAT_BLOCK_STD = 4  # grey levels
MIN_CONTENT = 0.1
# Without detail finer than 4 px, differences are proportional to the lag, so sharpness is 1/4.
_MIN_SHARPNESS = 0.28
_OUTLIER_Z_SCORE = 3.5  # robust standard deviations from the batch median
_MIN_BATCH_SIZE = 5  # smaller batches have no outliers


def measure_image_quality(image: Array) -> dict[str, float]:
    """Compute the quality metrics of the (H, W) or (H, W, 3) uint8 `image`.

    Returns:
        `content`: the fraction of 16 px blocks that aren't flat. `sharpness`: the ratio of the
        absolute differences at lags 1 and 4. `red`, `green` and `blue`: the stain colour, as the
        mean of the darker half of the pixels.
    """
    grey = to_grey(image).astype(np.int16)
    fine, coarse = (
        sum(np.abs(lines[lag:] - lines[:-lag]).sum() for lines in (grey, grey.T)) for lag in (1, 4)
    )
    is_dark = grey[::3, ::3] <= np.median(grey[::3, ::3])
    stain_colour = np.atleast_3d(image)[::3, ::3][is_dark].mean(axis=0) * np.ones(3)
    return {
        "content": _compute_content_fraction(grey),
        "sharpness": float(fine / coarse) if coarse else np.nan,
        **dict(zip(_CHANNELS, stain_colour.tolist(), strict=True)),
    }


def _compute_content_fraction(grey: Array) -> float:
    row_count, column_count = (length // _BLOCK_SIZE for length in grey.shape)
    cropped = grey[: row_count * _BLOCK_SIZE, : column_count * _BLOCK_SIZE]
    if not cropped.size:
        return 1.0
    blocks = cropped.reshape(row_count, _BLOCK_SIZE, column_count, _BLOCK_SIZE)
    return float((blocks.std(axis=(1, 3), dtype=np.float32) > _MAX_FLAT_BLOCK_STD).mean())


def flag_images(images: pd.DataFrame) -> pd.Series:
    """Flag the images that are empty, blurred, saturated or outliers within their batch.

    Args:
        images: One row per image, with the keys of `measure_image_quality` and the columns
            `objects`, `width`, `height` and `colour`, and optionally the count `saturated`.

    Returns:
        The comma-separated flags of every row, or "" if it has none.
    """
    is_empty = images["content"] < MIN_CONTENT
    non_empty = images[~is_empty]
    stain_scores = pd.concat(
        [_compute_robust_z_scores(non_empty[channel], 6).abs() for channel in _CHANNELS], axis=1
    )
    sharpness = non_empty["sharpness"]
    sharpness_scores = _compute_robust_z_scores(sharpness, 0.02)
    log_density = np.log1p(non_empty["objects"] / (non_empty["width"] * non_empty["height"]) * 1e6)
    conditions = {
        "no objects": images["objects"] == 0,
        "nearly empty": is_empty,
        "saturated": images.get("saturated", 0) > 0,
        "blurred": (sharpness < _MIN_SHARPNESS) | (sharpness_scores < -_OUTLIER_Z_SCORE),
        "outlying stain": (stain_scores.max(axis=1) > _OUTLIER_Z_SCORE) & non_empty["colour"],
        "outlying count": _compute_robust_z_scores(log_density, 0.2).abs() > _OUTLIER_Z_SCORE,
    }
    is_flagged = pd.DataFrame(conditions, images.index).eq(True)
    return is_flagged.apply(lambda row: ", ".join(row.index[row]), axis=1)


def _compute_robust_z_scores(values: pd.Series, min_std: float) -> pd.Series:
    """Standardise `values` by their median and scaled MAD, which is at least `min_std`."""
    if len(values) < _MIN_BATCH_SIZE:
        return values * 0
    deviations = values - values.median()
    return deviations / max(1.4826 * deviations.abs().median(), min_std)
