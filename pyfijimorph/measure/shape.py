"""Size and shape descriptors of objects. The formulas are in docs/features.md."""

import numpy as np
import pandas as pd
import shapely

from pyfijimorph.core.arrays import Array
from pyfijimorph.measure.contours import smooth_contours, trace_outer_contours
from pyfijimorph.measure.object_pixels import ObjectPixels, iter_object_batches


def measure_shapes(labels: Array, pixel_size: float = 1.0) -> pd.DataFrame:
    """Compute 16 size and shape descriptors for every object.

    Args:
        labels: (H, W) label image with consecutive labels.
        pixel_size: Side of a pixel, in the output unit.

    Returns:
        A float64 table whose row i describes label i + 1.
    """
    geometry = np.hstack([_measure_batch(pixels) for pixels in iter_object_batches(labels)])
    area, perimeter, major, minor, hull_area, hull_perimeter = geometry[:6]
    min_radius, max_radius, radial_sd = geometry[6:]
    return pd.DataFrame(
        {
            "area": area * pixel_size**2,
            "perimeter": perimeter * pixel_size,
            "major_axis": major * pixel_size,
            "minor_axis": minor * pixel_size,
            "axis_ratio": minor / major,
            "eccentricity": np.sqrt(1 - (minor / major) ** 2),
            "circularity": 4 * np.pi * area / perimeter**2,
            "compactness": 2 * np.sqrt(np.pi * area) / perimeter,
            "perimeter_compactness": perimeter**2 / area,
            "roundness": 4 * area / (np.pi * major**2),
            "elongatedness": area / (np.pi * max_radius**2),
            "dispersion": max_radius / np.maximum(min_radius, 0.5),
            "solidity": np.minimum(area / hull_area, 1),
            "convexity": hull_perimeter / perimeter,
            "shape_index": perimeter / (2 * max_radius),
            "radial_sd": radial_sd,
        }
    )


def _measure_batch(pixels: ObjectPixels) -> Array:
    """Return the (9, objects) base quantities, in pixels, that `measure_shapes` unpacks."""
    positions = pixels.columns + 1j * pixels.rows
    centroids = pixels.average_by_object(pixels.columns) + 1j * pixels.average_by_object(
        pixels.rows
    )
    major, minor = _compute_ellipse_axes(pixels, positions - centroids[pixels.object_indices])

    object_indices, points, successors = smooth_contours(trace_outer_contours(pixels))
    points = points - centroids[object_indices]

    def sum_by_contour(values: Array) -> Array:
        return np.bincount(object_indices, values, pixels.count)

    perimeter = sum_by_contour(np.abs(points[successors] - points))
    contour_area = sum_by_contour((points.conj() * points[successors]).imag) / 2  # shoelace formula

    radii = np.abs(points)
    vertex_counts = np.bincount(object_indices, minlength=pixels.count)
    mean_radius = sum_by_contour(radii) / vertex_counts
    radial_variance = sum_by_contour((radii - mean_radius[object_indices]) ** 2) / vertex_counts
    min_radius, max_radius = np.full(pixels.count, np.inf), np.zeros(pixels.count)
    np.minimum.at(min_radius, object_indices, radii)
    np.maximum.at(max_radius, object_indices, radii)

    hulls = _compute_convex_hulls(object_indices, points, successors)
    # Smoothing shrinks a contour and its hull equally, so the lost area is added to the hull.
    hull_area = shapely.area(hulls) - contour_area + np.maximum(pixels.sizes, contour_area)
    return np.array(
        [
            pixels.sizes,
            perimeter,
            major,
            minor,
            hull_area,
            shapely.length(hulls),
            min_radius,
            max_radius,
            np.sqrt(radial_variance) / mean_radius,
        ]
    )


def _compute_ellipse_axes(pixels: ObjectPixels, offsets: Array) -> Array:
    """Return the (2, objects) major and minor axes of the ellipses with equal second moments.

    `offsets` holds every pixel's complex offset from its object's centroid.
    """
    x, y = offsets.real, offsets.imag
    xx, xy, yy = (pixels.average_by_object(product) for product in (x * x, x * y, y * y))
    half_difference = np.hypot((xx - yy) / 2, xy)  # of the two eigenvalues
    # A pixel is a unit square, which adds 1/12 to each variance and gives a line a non-zero width.
    return 4 * np.sqrt((xx + yy) / 2 + np.array([half_difference, -half_difference]) + 1 / 12)


def _compute_convex_hulls(object_indices: Array, points: Array, successors: Array) -> Array:
    """Return one Shapely geometry per contour. Only convex vertices can lie on a hull."""
    edges = points[successors] - points
    convex = successors[(edges.conj() * edges[successors]).imag > 1e-9]
    convex = convex[np.argsort(object_indices[convex], kind="stable")]
    xy = np.c_[points.real, points.imag][convex]
    return shapely.convex_hull(shapely.linestrings(xy, indices=object_indices[convex]))
