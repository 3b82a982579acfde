"""Texture descriptors of objects in one image plane. The formulas are in docs/features.md."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.depth import IntensityRange, scale_to_8_bit_range
from pyfijimorph.measure.object_pixels import ObjectPixels, iter_object_batches

TextureFamily = Literal["histogram", "cooccurrence", "edge", "laws", "run_length", "fractal"]
Columns = dict[str, Array]  # one value per object, by descriptor name

_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (dy, dx)
_LAWS_VECTORS = {
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "R5": (1, -4, 6, -4, 1),
}
# L5L5 is omitted, because it measures only brightness.
_LAWS_PAIRS = list(combinations_with_replacement(_LAWS_VECTORS, 2))[1:]


def measure_textures(
    plane: Array,
    labels: Array,
    families: Sequence[TextureFamily],
    levels: int = 32,
    distance: int = 1,
    limits: IntensityRange = (0, 255),
) -> pd.DataFrame:
    """Compute the texture descriptors of `families` for every object.

    Args:
        plane: (H, W) intensities of any depth. Descriptors without bins use these values unscaled.
        labels: (H, W) label image with consecutive labels.
        families: The descriptor families, in column order.
        levels: Number of grey levels of the co-occurrence and run-length descriptors.
        distance: Pixel offset of the co-occurrence matrix.
        limits: The intensity range that the bins cover.

    Returns:
        A float64 table whose row i describes label i + 1. Undefined values are NaN.
    """
    scaled = scale_to_8_bit_range(plane, limits)
    binned = (scaled * np.uint16(levels) // 256).astype(np.uint8)
    plane_uint8 = scaled.astype(np.uint8)
    value_range = limits[1] - limits[0]
    functions: dict[TextureFamily, Callable[[ObjectPixels], Columns]] = {
        "histogram": lambda pixels: _measure_histogram(pixels, plane, plane_uint8, value_range),
        "cooccurrence": lambda pixels: _measure_cooccurrence(pixels, binned, levels, distance),
        "edge": lambda pixels: {"edge_sd": _compute_boundary_std(pixels, plane)},
        "laws": lambda pixels: _measure_laws_energies(pixels, plane),
        "run_length": lambda pixels: _measure_run_lengths(pixels, binned),
        "fractal": lambda pixels: {"fractal_dimension": _compute_fractal_dimension(pixels, plane)},
    }
    tables = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for pixels in iter_object_batches(labels):
            columns: Columns = {}
            for family in families:
                columns |= functions[family](pixels)
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).astype(float)


def _compute_distributions(
    object_indices: Array, values: Array, object_count: int, weights: Array | None = None
) -> Array:
    """Return the (objects, bins) normalised histograms of the non-negative integers `values`."""
    bin_count = int(values.max(initial=0)) + 1
    counts = np.bincount(object_indices * bin_count + values, weights, object_count * bin_count)
    counts = counts.reshape(object_count, bin_count)
    return counts / counts.sum(axis=1, keepdims=True)


def _compute_entropy(probabilities: Array) -> Array:
    """Return the entropy in bits along the last axis of `probabilities`."""
    return scipy.special.entr(probabilities).sum(axis=-1) / np.log(2)


def _measure_histogram(
    pixels: ObjectPixels, plane: Array, plane_uint8: Array, value_range: float
) -> Columns:
    """Compute first-order statistics: moments of `plane`, and the histogram of `plane_uint8`."""
    values = pixels.get_values(plane)
    mean = pixels.average_by_object(values)
    probabilities = _compute_distributions(
        pixels.object_indices, pixels.get_values(plane_uint8), pixels.count
    )
    deviations = values - mean[pixels.object_indices]
    variance = pixels.average_by_object(deviations * deviations)
    third_moment = pixels.average_by_object(deviations * deviations * deviations)
    return {
        "mean": mean,
        "sd": np.sqrt(variance),
        "smoothness": 1 - 1 / (1 + variance / value_range**2),
        "uniformity": (probabilities**2).sum(axis=1),
        "third_moment": third_moment / value_range**2,
        "entropy": _compute_entropy(probabilities),
    }


def _measure_cooccurrence(
    pixels: ObjectPixels, binned: Array, levels: int, distance: int
) -> Columns:
    """Compute Haralick's features of one symmetric co-occurrence matrix over four directions.

    The matrices are sparse, so only the non-zero cells of their upper triangles are stored.
    """
    values = pixels.get_values(binned)
    matrix_offsets = (pixels.object_indices * levels**2).astype(np.int32)
    pair_cells = []
    for dy, dx in distance * np.array(_DIRECTIONS):
        neighbours = pixels.get_neighbour_values(binned, dy, dx)
        row_offsets = np.minimum(values, neighbours) * np.int32(levels)
        cells = matrix_offsets + row_offsets + np.maximum(values, neighbours)
        pair_cells.append(cells[pixels.has_neighbour(dy, dx)])
    unique_cells, counts = np.unique(np.concatenate(pair_cells), return_counts=True)
    object_indices, cell_indices = np.divmod(unique_cells, levels**2)
    i, j = np.divmod(cell_indices, levels)
    pair_counts = np.bincount(object_indices, counts, pixels.count)
    multiplicity = 1 + (i != j)  # an off-diagonal cell also represents its mirror image
    probability = counts / pair_counts[object_indices] / multiplicity

    def compute_expectation(cell_values: Array) -> Array:
        return np.bincount(object_indices, counts * cell_values, pixels.count) / pair_counts

    mean = compute_expectation(i + j) / 2
    centred_i, centred_j = i - mean[object_indices], j - mean[object_indices]
    variance = compute_expectation(centred_i**2 + centred_j**2) / 2
    covariance = compute_expectation(centred_i * centred_j)
    joint_entropy = compute_expectation(-np.log2(probability))
    marginals = _compute_distributions(
        np.tile(object_indices, 2), np.r_[i, j], pixels.count, np.tile(counts, 2)
    )
    marginal_entropy = _compute_entropy(marginals)
    mutual_information = 2 * marginal_entropy - joint_entropy
    sum_distributions = _compute_distributions(object_indices, i + j, pixels.count, counts)
    return {
        "energy": compute_expectation(probability),
        "contrast": compute_expectation((i - j) ** 2),
        "homogeneity": compute_expectation(1 / (1 + (i - j) ** 2)),
        "correlation": np.where(variance == 0, 1, covariance / variance),
        "sum_variance": compute_expectation((centred_i + centred_j) ** 2),
        "sum_entropy": _compute_entropy(sum_distributions),
        "information_correlation_1": np.where(
            marginal_entropy == 0, 0, (joint_entropy - 2 * marginal_entropy) / marginal_entropy
        ),
        "information_correlation_2": np.sqrt(np.maximum(1 - np.exp(-2 * mutual_information), 0)),
    }


def _compute_boundary_std(pixels: ObjectPixels, plane: Array) -> Array:
    """Return the standard deviation of `plane` over every object's boundary pixels."""
    has_neighbours = [pixels.has_neighbour(dy, dx) for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0))]
    is_boundary = ~np.all(has_neighbours, axis=0)
    values = pixels.get_values(plane)
    boundary_sizes = pixels.sum_by_object(is_boundary)
    mean = pixels.sum_by_object(is_boundary * values) / boundary_sizes
    squared_deviations = (values - mean[pixels.object_indices]) ** 2
    return np.sqrt(pixels.sum_by_object(is_boundary * squared_deviations) / boundary_sizes)


def _measure_laws_energies(pixels: ObjectPixels, plane: Array) -> Columns:
    """Compute the mean absolute response to every 5×5 Laws mask, averaged with its transpose."""
    masks = np.array(
        [np.outer(_LAWS_VECTORS[a], _LAWS_VECTORS[b]) for a, b in _LAWS_PAIRS], np.float32
    )
    kernels = np.concatenate([masks, masks.mT]).reshape(-1, 25)
    sums = np.zeros((len(kernels), pixels.count))
    for object_indices, patches in pixels.iter_patches(plane, 5):
        for total, response in zip(sums, np.abs(kernels @ patches), strict=True):
            total += np.bincount(object_indices, response, pixels.count)
    energies = sums.reshape(2, len(masks), -1).mean(axis=0) / pixels.sizes
    return {f"laws_{a}{b}": energy for (a, b), energy in zip(_LAWS_PAIRS, energies, strict=True)}


def _measure_run_lengths(pixels: ObjectPixels, binned: Array) -> Columns:
    """Compute Galloway's run-length features, pooling the runs of all four directions."""
    values = pixels.get_values(binned)
    runs = []
    for dy, dx in _DIRECTIONS:
        line_ids = pixels.rows * dx - pixels.columns * dy
        positions = pixels.rows if dy else pixels.columns
        # When sorted by line, the nth run start and the nth run end belong to the same run.
        endpoints = []
        for offset in ((-dy, -dx), (dy, dx)):
            is_equal = pixels.get_neighbour_values(binned, *offset) == values
            indices = np.flatnonzero(~(pixels.has_neighbour(*offset) & is_equal))
            endpoints.append(indices[np.argsort(line_ids[indices], kind="stable")])
        starts, ends = endpoints
        runs.append(
            (pixels.object_indices[starts], values[starts], positions[ends] - positions[starts] + 1)
        )
    object_indices, run_levels, run_lengths = map(np.concatenate, zip(*runs, strict=True))
    level_distributions = _compute_distributions(object_indices, run_levels, pixels.count)
    length_distributions = _compute_distributions(object_indices, run_lengths - 1, pixels.count)
    lengths = np.arange(length_distributions.shape[1]) + 1.0
    return {
        "short_run_emphasis": length_distributions @ lengths**-2,
        "long_run_emphasis": length_distributions @ lengths**2,
        "level_nonuniformity": (level_distributions**2).sum(axis=1),
        "run_nonuniformity": (length_distributions**2).sum(axis=1),
        "run_percentage": 1 / (length_distributions @ lengths),
    }


def _compute_fractal_dimension(pixels: ObjectPixels, plane: Array) -> Array:
    """Return 3 - H, where the mean absolute difference grows as lag**H: 2 is smooth, 3 is noise."""
    lags = np.arange(1, 5)
    values = pixels.get_values(plane).astype(float)
    mean_differences = []
    for lag in lags.tolist():
        offsets = (lag, 0), (0, lag)
        is_valid = np.array([pixels.has_neighbour(*offset) for offset in offsets])
        differences = np.abs(
            [pixels.get_neighbour_values(plane, *offset) - values for offset in offsets]
        )
        totals = pixels.sum_by_object((differences * is_valid).sum(axis=0))
        mean_differences.append(totals / pixels.sum_by_object(is_valid.sum(axis=0)))
    centred_log_lags = np.log(lags) - np.log(lags).mean()
    slopes = centred_log_lags @ np.log(mean_differences) / (centred_log_lags @ centred_log_lags)
    return np.where(np.min(mean_differences, axis=0) > 0, 3 - slopes, np.nan)
