"""Tests of finding and naming the cores of a tissue microarray."""

import numpy as np
import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.cores import find_cores, format_row_name

RADIUS = 16


def generate_microarray(seed, missing=(), pitch=44, jitter=2):
    """Return the overview of a rotated 5 by 7 grid, and the centre of each core by name.

    Its cores vary from pale to dark. B-2 is split in two, D-5 is a half, and there is dust.
    """
    rng = np.random.default_rng(seed)
    rotation = np.exp(1j * np.radians(rng.uniform(-8, 8)))
    rows, columns = np.indices((330, 410)) + 0.5
    positions = columns + 1j * rows
    pixels = np.full(positions.shape, 240.0)
    centres = {}
    for row, column in np.ndindex(5, 7):
        name = f"{format_row_name(row)}-{column + 1}"
        if name in missing:
            continue
        centre = 205 + 165j + pitch * (column - 3 + 1j * (row - 2)) * rotation
        centre += rng.uniform(-jitter, jitter, 2) @ [1, 1j]
        offsets = positions - centre
        is_tissue = abs(offsets) < RADIUS
        if name == "B-2":
            is_tissue &= abs(offsets.real) > 4
        if name == "D-5":
            is_tissue &= offsets.imag > 0
        pixels[is_tissue] = rng.uniform(110, 215)
        centres[name] = centre
    pixels[8:12, 8:12] = 60
    return (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8), centres


@pytest.mark.parametrize("is_fluorescent", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_find_cores_names_cores_despite_missing_ones(seed, is_fluorescent):
    missing = {"A-1", "B-4", "E-7", *(f"C-{column}" for column in range(1, 8))}
    overview, centres = generate_microarray(seed, missing)
    cores = find_cores(~overview if is_fluorescent else overview)
    assert {core.name for core in cores if core.is_missing} == missing
    assert len(cores) == 35
    for core in cores:
        if not core.is_missing:
            assert abs(core.x + 1j * core.y - centres[core.name]) < 0.6 * RADIUS


def test_find_cores_splits_touching_cores():
    overview, centres = generate_microarray(0)
    middle = (centres["C-3"] + centres["C-4"]) / 2
    row, column = round(middle.imag), round(middle.real)
    overview[row - 3 : row + 3, column - 12 : column + 12] = 120
    assert [core.name for core in find_cores(overview) if not core.is_missing] == list(centres)


def test_find_cores_joins_sparse_fluorescent_nuclei():
    rows, columns = np.indices((450, 600))
    is_core = np.hypot(rows % 150 - 75, columns % 150 - 75) < 55
    is_nucleus = np.kron(np.random.default_rng(0).random((150, 200)) < 0.15, np.ones((3, 3), bool))
    cores = find_cores((is_core & is_nucleus) * np.uint8(220))
    assert [core.name for core in cores] == [
        f"{row}-{column}" for row in "ABC" for column in "1234"
    ]
    assert all(55 < core.radius < 75 and not core.is_missing for core in cores)


def test_find_cores_ignores_unscanned_black_area():
    overview, centres = generate_microarray(1)
    padded = np.pad(np.dstack([overview] * 3), ((200, 200), (200, 200), (0, 0)))
    assert [core.name for core in find_cores(padded)] == list(centres)


def test_find_cores_rejects_whole_section():
    overview = np.pad(np.full((100, 200), 120, np.uint8), 30, constant_values=240)
    with pytest.raises(InputError, match="--include"):
        find_cores(overview)


def test_format_row_name_continues_after_z():
    assert list(map(format_row_name, (0, 25, 26, 52))) == ["A", "Z", "AA", "BA"]
