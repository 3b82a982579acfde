"""Synthetic sections and smears with ground-truth nuclei, for the demo and the tests."""

import numpy as np
from scipy import ndimage

from pyfijimorph.core.arrays import Array, expand_window
from pyfijimorph.segment.channels import H_DAB_VECTORS, H_E_VECTORS


def generate_tissue_field(
    seed: int, *, atypia: float = 0, shape: tuple[int, int] = (320, 400)
) -> tuple[Array, Array]:
    """Generate an H&E field. Nuclei are larger and more varied as `atypia` goes from 0 to 1.

    Returns:
        The (H, W, 3) uint8 image and its (H, W) int32 label image.
    """
    rng = np.random.default_rng(seed)

    def generate_texture(sigma: float | tuple[float, float]) -> Array:
        noise = ndimage.gaussian_filter(rng.standard_normal(shape), sigma)
        return noise / noise.std()

    grade = atypia + rng.normal(0, 0.3)  # the classes overlap, as real ones do
    lumen = generate_texture(22) > 1.1
    labels = np.zeros(shape, np.int32)
    for _ in range(int(labels.size / 1500 * rng.uniform(0.8, 1.2))):
        radius = (7.5 + 2 * grade) * np.exp(rng.normal(0, 0.12 + 0.08 * max(grade, 0)))
        centre = rng.integers(shape)
        half_size = int(2 * radius)
        box = tuple(
            slice(max(coordinate - half_size, 0), coordinate + half_size) for coordinate in centre
        )
        y, x = np.indices(labels[box].shape) - np.minimum(centre, half_size)[:, None, None]
        rotated = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi))
        stretch = rng.uniform(1, 1.35)
        distance = np.hypot(rotated.real / stretch, rotated.imag * stretch)
        if not (labels[box] + lumen[box])[distance < radius + 2].any():
            labels[box][distance < radius] = labels.max() + 1

    nuclei, tissue = (ndimage.gaussian_filter(mask * 1.0, 1) for mask in (labels > 0, ~lumen))
    stain_strength = rng.uniform(1.2, 1.7, labels.max() + 1)[labels]
    haematoxylin = (
        0.14 + 0.04 * generate_texture(3) + nuclei * (stain_strength + 0.2 * generate_texture(1.2))
    )
    eosin = (0.45 + 0.09 * generate_texture((1.5, 6)) + 0.08 * generate_texture(12)) * (
        1 - 0.4 * nuclei
    )
    density = (np.dstack([haematoxylin, eosin]).clip(0) * tissue[..., None]) @ H_E_VECTORS
    rgb = 246 * np.exp(-density) + rng.normal(0, 2, (*shape, 3))
    return rgb.clip(0, 255).astype(np.uint8), labels


def generate_ihc_section(
    seed: int, *, positive: float = 0.3, shape: tuple[int, int] = (320, 400)
) -> tuple[Array, Array, Array]:
    """Generate a Ki-67 section in which the fraction `positive` of the nuclei has DAB.

    Returns:
        The (H, W, 3) uint8 image, its (H, W) int32 label image, and each nucleus's DAB optical
        density.
    """
    rng = np.random.default_rng(seed)
    labels = generate_tissue_field(seed, shape=shape)[1]
    nucleus_count = labels.max()
    is_positive = rng.permutation(nucleus_count) < round(positive * nucleus_count)
    dab = is_positive * rng.choice([0.3, 0.5, 0.85], nucleus_count)
    grain = 1 + 0.6 * ndimage.gaussian_filter(rng.standard_normal(shape), 1.2)
    haematoxylin = np.r_[0.04, rng.uniform(0.3, 0.6, nucleus_count) * np.where(is_positive, 0.5, 1)]
    stains = np.dstack([densities[labels] * grain for densities in (haematoxylin, np.r_[0, dab])])
    density = ndimage.gaussian_filter(stains, (0.7, 0.7, 0)) @ H_DAB_VECTORS
    rgb = 250 * 10**-density + rng.normal(0, 2, (*shape, 3))
    return rgb.clip(0, 255).astype(np.uint8), labels, dab


def generate_fluorescence_field(
    seed: int, *, marker: float = 1500, shape: tuple[int, int] = (320, 400)
) -> tuple[Array, Array]:
    """Generate an unevenly lit field of DAPI and a nuclear marker of mean intensity `marker`.

    Returns:
        The (H, W, 2) uint16 image with 12-bit values, and its (H, W) int32 label image.
    """
    rng, labels = (
        np.random.default_rng(seed),
        generate_tissue_field(seed, atypia=1, shape=shape)[1],
    )
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - rng.random((2, 1, 1))
    intensities = rng.uniform(0.7, 1.3, (labels.max() + 1, 2)) * [1800, marker]
    intensities[0] = 0
    emission = ndimage.gaussian_filter(intensities[labels], (0.5, 0.5, 0)) + 250
    illumination = np.exp(-(x**2 + y**2) / 1.5)[..., None]
    return rng.poisson(emission * illumination + 100).clip(0, 4095).astype(np.uint16), labels


def generate_smear(
    seed: int, *, radius: float = 11, shape: tuple[int, int] = (320, 400)
) -> tuple[Array, Array]:
    """Generate an unevenly lit aspirate with purple nuclei of about `radius` px among red cells.

    Returns:
        The (H, W, 3) uint8 image and the (H, W) int32 label image of the nuclei.
    """
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    labels = np.zeros(shape, np.int32)
    red_cells = np.zeros(shape, bool)
    for index in range(labels.size // 1600):
        centre = rng.integers(shape)
        is_nucleus = index % 2 == 0
        cell_radius = radius * rng.uniform(0.8, 1.2) if is_nucleus else 9
        box = expand_window(
            (slice(centre[0], centre[0]), slice(centre[1], centre[1])), int(2 * cell_radius), shape
        )[0]
        distance = np.hypot(y[box] - centre[0], (x[box] - centre[1]) * rng.uniform(0.85, 1.15))
        if not (labels[box] + red_cells[box])[distance < cell_radius + 2].any():
            labels[box][(distance < cell_radius) & is_nucleus] = labels.max() + 1
            red_cells[box] |= (distance < cell_radius) & (not is_nucleus)
    colours = np.array([(226, 218, 228), (205, 110, 115), (95, 65, 145)]) + rng.normal(0, 5, (3, 3))
    transmitted = (
        colours[np.where(labels > 0, 2, red_cells)]
        + 12 * rng.normal(size=(*shape, 1)) * (labels > 0)[..., None]
    )
    illumination = 1 - 0.15 * np.hypot(y / shape[0] - rng.random(), x / shape[1] - rng.random())
    rgb = ndimage.gaussian_filter(transmitted, (0.8, 0.8, 0)) * illumination[
        ..., None
    ] + rng.normal(0, 3, (*shape, 3))
    return rgb.clip(0, 255).astype(np.uint8), labels
