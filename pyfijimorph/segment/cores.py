"""Finding the cores of a tissue microarray in an overview, and naming them by row and column."""

from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError

_MIN_CONTRAST = 6  # in 8-bit levels, between tissue and the background
_UNSCANNED_LEVEL = 10  # a bright-field scanner fills the area that it skipped with black
_MIN_WHITE_LEVEL = 150
# Fractions of a typical core's area.
_MIN_CORE_AREA = 0.05
_MIN_ANCHOR_AREA = 0.5
# Multiples of a typical core's diameter.
_MAX_CORE_EXTENT = 1.4
_MAX_NODE_DISTANCE = 0.65
_MIN_LINE_GAP = 0.4
_RADIUS_MARGIN = 1.1
_MIN_ANCHOR_COUNT = 2
_MIN_ANCHOR_FRACTION = 0.25  # of the tissue
_MIN_OCCUPANCY = 0.2  # the fraction of the grid's positions that have an anchor
_SMOOTHING_SIGMAS = (1, 2, 4, 8, 16)
_MIN_DIAMETER = 12  # pixels
_MIN_DIAMETER_IN_SIGMAS = 6
_OUTLINE_VERTEX_COUNT = 100


class Core(NamedTuple):
    """A position in the grid of a tissue microarray.

    Attributes:
        name: Its row and column as QuPath names them, such as "B-3".
        x: The column of its centre, in pixels from the image's edge.
        y: The row of its centre.
        radius: The radius of the circle around its tissue, in pixels.
        is_missing: Whether it has no tissue.
    """

    name: str
    x: float
    y: float
    radius: float
    is_missing: bool

    def compute_outline(self) -> Array:
        """Return its circle as a closed ring of (n, 2) x and y, rounded to two decimals."""
        angles = np.linspace(0, 2 * np.pi, _OUTLINE_VERTEX_COUNT + 1)
        return (np.c_[np.cos(angles), np.sin(angles)] * self.radius + [self.x, self.y]).round(2)


def find_cores(overview: Array) -> list[Core]:
    """Find the cores in the uint8 grey or RGB `overview` of a tissue microarray.

    The grid may be rotated or sheared. Rows and columns count from the first that has a core, and
    an empty one between two others keeps its letter or number.

    Returns:
        Every position in the grid, row by row.

    Raises:
        InputError: If the tissue isn't a grid of similar cores.
    """
    signal = _compute_signal(overview)
    # Sparse tissue, such as fluorescent nuclei, forms a core only after more smoothing.
    for sigma in _SMOOTHING_SIGMAS:
        min_diameter = max(_MIN_DIAMETER, _MIN_DIAMETER_IN_SIGMAS * sigma)
        if cores := _find_cores_in_mask(_find_tissue(signal, sigma), min_diameter):
            return cores
    raise InputError(
        "Its tissue is not a grid of round cores. Mark the cores in QuPath or ImageJ, and pass "
        "them with --include."
    )


def format_row_name(index: int) -> str:
    """Return "A" to "Z", and then "AA", for the zero-based row `index`."""
    quotient, remainder = divmod(index, len(ascii_uppercase))
    return (format_row_name(quotient - 1) if quotient else "") + ascii_uppercase[remainder]


def _find_cores_in_mask(tissue_mask: Array, min_diameter: float) -> list[Core]:
    """Return the cores in the (H, W) bool `tissue_mask`, or none if it isn't a grid of them."""
    labels, piece_count = scipy.ndimage.label(tissue_mask)
    if piece_count < _MIN_ANCHOR_COUNT:
        return []
    boxes = scipy.ndimage.find_objects(labels)
    bounds = np.array([[(span.start, span.stop) for span in box[::-1]] for box in boxes], float)
    areas = np.bincount(labels.ravel())[1:]
    centres = bounds.mean(axis=2)
    sizes = np.ptp(bounds, axis=2)
    # A disc fills 79% of its square. The typical core is the median of the pixels, not of the dust.
    round_indices = np.flatnonzero(areas > 0.55 * sizes.max(axis=1) ** 2)
    if not len(round_indices):
        return []
    order = round_indices[np.argsort(areas[round_indices])]
    typical = order[np.searchsorted(areas[order].cumsum(), areas[order].sum() / 2)]
    diameter = sizes[typical].mean()
    is_merged = sizes.max(axis=1) > _MAX_CORE_EXTENT * diameter
    # The anchors are the separate, nearly complete cores, to which the grid is fitted.
    is_anchor = (areas > _MIN_ANCHOR_AREA * areas[typical]) & ~is_merged
    if (
        diameter < min_diameter
        or is_anchor.sum() < _MIN_ANCHOR_COUNT
        or areas[is_anchor].sum() < _MIN_ANCHOR_FRACTION * areas.sum()
    ):
        return []
    fragment_centres = centres[(areas > 2 * _MIN_CORE_AREA * areas[typical]) & ~is_merged]
    nodes = _fit_grid(centres[is_anchor], fragment_centres, diameter)
    if is_anchor.sum() < _MIN_OCCUPANCY * nodes[..., 0].size or not nodes.size:
        return []

    # A piece of tissue belongs to its nearest node. Cores that touch are split pixel by pixel.
    rows, columns = np.nonzero(labels)
    pixels = np.c_[columns, rows] + 0.5
    pieces = labels[rows, columns] - 1
    distances, node_indices = scipy.spatial.KDTree(nodes.reshape(-1, 2)).query(
        np.where(is_merged[pieces, None], pixels, centres[pieces])
    )
    node_indices[distances > _MAX_NODE_DISTANCE * diameter] = -1
    cores = []
    for node_index, (row, column) in enumerate(np.ndindex(nodes.shape[:2])):
        name = f"{format_row_name(row)}-{column + 1}"
        tissue = pixels[node_indices == node_index]
        if len(tissue) < _MIN_CORE_AREA * areas[typical]:
            x, y = nodes[row, column].tolist()
            cores.append(Core(name, x, y, float(diameter / 2), is_missing=True))
            continue
        # A partial core's circle moves towards its node, as far as it still covers the tissue.
        centre = (tissue.min(axis=0) + tissue.max(axis=0)) / 2
        max_shift = np.maximum(diameter - np.ptp(tissue, axis=0), 0) / 2
        centre += np.clip(nodes[row, column] - centre, -max_shift, max_shift)
        radius = max(np.hypot(*(tissue - centre).T).max(), diameter / 2) * _RADIUS_MARGIN
        cores.append(Core(name, float(centre[0]), float(centre[1]), float(radius), False))
    return _separate_cores(cores)


def _compute_signal(overview: Array) -> Array:
    """Return each pixel's (H, W) float32 difference from the light or dark background."""
    pixels = np.atleast_3d(overview).astype(np.float32)
    is_scanned = pixels.max(axis=2) > _UNSCANNED_LEVEL
    # A bright-field slide is black where it wasn't scanned, but much of the rest is white.
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    is_white = pixels.min(axis=2) > _MIN_WHITE_LEVEL
    has_white_border = np.median(border) > _MIN_WHITE_LEVEL
    if has_white_border or (overview.ndim == 3 and is_white.sum() > 0.4 * is_scanned.sum()):
        background = np.percentile(pixels[is_scanned], 85, axis=0).astype(np.float32)
        return (background - pixels).max(axis=2) * is_scanned
    return (pixels - np.percentile(pixels, 15, axis=(0, 1)).astype(np.float32)).max(axis=2)


def _find_tissue(signal: Array, sigma: float) -> Array:
    """Return the (H, W) bool mask of where the smoothed `signal` is high, without holes."""
    signal = scipy.ndimage.gaussian_filter(signal, sigma)
    mask = signal > _MIN_CONTRAST
    if mask.any():  # the threshold is low enough for pale cores beside dark ones
        mask &= signal > np.median(signal[mask]) / 5
    # Smoothing widens a dark core, which would then touch its neighbours.
    mask &= signal > scipy.ndimage.maximum_filter(signal, round(4 * sigma) | 1) / 3
    return np.asarray(scipy.ndimage.binary_opening(scipy.ndimage.binary_fill_holes(mask)))


def _fit_grid(centres: Array, fragment_centres: Array, diameter: float) -> Array:
    """Return the (rows, columns, 2) x and y of the grid through the (n, 2) `centres`.

    `fragment_centres` add the outer rows and columns that have no complete core.
    """
    basis = _estimate_basis(centres)
    to_grid = np.linalg.inv(basis)
    line_positions = [
        _locate_lines(coordinates, fragment_coordinates, diameter)
        for coordinates, fragment_coordinates in zip(
            (centres @ to_grid).T, (fragment_centres @ to_grid).T, strict=True
        )
    ]
    return np.stack(np.meshgrid(*line_positions), axis=2) @ basis


def _estimate_basis(centres: Array) -> Array:
    """Return the unit vectors along a row and along a column, as the rows of a (2, 2) array."""
    neighbours = scipy.spatial.KDTree(centres).query(centres, min(len(centres), 5))[1][:, 1:]
    steps = ((centres[neighbours] - centres[:, None]) @ [1, 1j]).ravel()
    # The fourth power maps all four directions of a grid to one. Short steps aren't diagonal.
    angle = np.angle(((steps / abs(steps)) ** 4 / abs(steps) ** 6).sum()) / 4
    basis = []
    for axis_angle in (angle, angle + np.pi / 2):
        deviations = np.angle((steps * np.exp(-1j * axis_angle)) ** 2) / 2
        aligned = deviations[abs(deviations) < np.radians(15)]
        refined_angle = axis_angle + (aligned.mean() if len(aligned) else 0)
        basis.append([np.cos(refined_angle), np.sin(refined_angle)])
    return np.array(basis)


def _locate_lines(coordinates: Array, fragment_coordinates: Array, diameter: float) -> Array:
    """Return the positions of the rows or the columns, from their cores' `coordinates`.

    The result is empty if the coordinates don't form separate lines.
    """
    ordered = np.sort(coordinates)
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _MIN_LINE_GAP * diameter) + 1)
    positions = np.array([np.median(group) for group in groups])
    gaps = np.diff(positions)
    if max(map(np.ptp, groups)) > diameter or (gaps < 0.7 * diameter).any():
        return positions[:0]
    if not len(gaps):
        return positions
    pitch = np.median(gaps[gaps < 1.4 * gaps.min()])
    # A gap is an empty line only if it is nearly twice the pitch, and not a margin between blocks.
    indices = np.r_[0, np.maximum((gaps / pitch + 0.25).astype(int), 1).cumsum()]
    lines = np.interp(np.arange(indices[-1] + 1), indices, positions)
    while (abs(fragment_coordinates - (lines[0] - pitch)) < diameter / 3).any():
        lines = np.r_[lines[0] - pitch, lines]
    while (abs(fragment_coordinates - (lines[-1] + pitch)) < diameter / 3).any():
        lines = np.r_[lines, lines[-1] + pitch]
    return lines


def _separate_cores(cores: list[Core]) -> list[Core]:
    """Shrink the circles that would overlap, so that no object is in two cores."""
    centres = np.array([(core.x, core.y) for core in cores if not core.is_missing])
    if len(centres) < _MIN_ANCHOR_COUNT:
        return []
    tree = scipy.spatial.KDTree(centres)
    return [
        core
        if core.is_missing
        else core._replace(radius=min(core.radius, tree.query((core.x, core.y), 2)[0][1] / 2))
        for core in cores
    ]
