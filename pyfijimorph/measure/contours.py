"""Vectorised tracing of the outer contours of many objects, with vertices on pixel edges."""

from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.measure.object_pixels import ObjectPixels

# The outward (dy, dx) normals of a pixel's four sides, clockwise from the top.
_SIDE_NORMALS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
# The vertex count that a contour needs for each smoothing pass; a tiny object would collapse.
_MIN_VERTICES_PER_PASS = (12, 24, 36)


class Contours(NamedTuple):
    """Closed contours, stored as circular linked lists of vertices in arbitrary order.

    Attributes:
        object_indices: (n,) zero-based index of every vertex's object.
        points: (n,) complex coordinates, x + yi.
        successors: (n,) index of the next vertex on the same contour.
    """

    object_indices: Array
    points: Array
    successors: Array


def trace_outer_contours(pixels: ObjectPixels) -> Contours:
    """Trace the outer contour of every object in `pixels`, with 8-connectivity, ignoring holes."""
    is_boundary = np.column_stack([~pixels.has_neighbour(*normal) for normal in _SIDE_NORMALS])
    pixel, side = np.divmod(np.flatnonzero(is_boundary), 4)
    object_indices = pixels.object_indices[pixel]
    positions = np.c_[pixels.rows[pixel], pixels.columns[pixel]]

    # With the object on its right, the contour turns left, goes straight or turns right.
    outward, forward = _SIDE_NORMALS[side], _SIDE_NORMALS[(side + 1) % 4]
    turns_left = pixels.get_object_indices(positions + forward + outward) == object_indices
    leaves_pixel = turns_left | ~is_boundary[pixel, (side + 1) % 4]
    next_positions = positions + forward * leaves_pixel[:, None] + outward * turns_left[:, None]
    next_side = (side + 1 - leaves_pixel - turns_left) % 4
    strides = np.array([4 * (pixels.columns.max(initial=0) + 1), 4])
    successors = np.searchsorted(positions @ strides + side, next_positions @ strides + next_side)

    # Pointer jumping identifies every ring by its smallest vertex index. An object's first vertex
    # is on its outer contour, so its ring with the smallest identifier is the outer one.
    ring_ids = np.arange(len(object_indices))
    jumps = successors
    while (ring_ids != ring_ids[successors]).any():
        ring_ids = np.minimum(ring_ids, ring_ids[jumps])
        jumps = jumps[jumps]
    outer_ring_ids = np.full(pixels.count, len(object_indices))
    np.minimum.at(outer_ring_ids, object_indices, ring_ids)
    is_outer = ring_ids == outer_ring_ids[object_indices]
    points = ((positions + outward / 2) @ [1j, 1])[is_outer]
    new_indices = np.cumsum(is_outer) - 1
    return Contours(object_indices[is_outer], points, new_indices[successors[is_outer]])


def smooth_contours(contours: Contours) -> Contours:
    """Smooth `contours` with a [1, 2, 1] / 4 kernel; unsmoothed they are about 5% too long."""
    object_indices, points, successors = contours
    vertex_counts = np.bincount(object_indices)[object_indices]
    predecessors = np.empty_like(successors)
    predecessors[successors] = np.arange(len(successors))
    for min_vertices in _MIN_VERTICES_PER_PASS:
        means = (points[predecessors] + 2 * points + points[successors]) / 4
        points = np.where(vertex_counts >= min_vertices, means, points)
    return contours._replace(points=points)
