"""Random geometric and photometric transformations of annotated images, for fine-tuning."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage
from skimage import measure

from pyfijimorph.core.arrays import Array


def sample_random_crop(
    rgb: Array, labels: Array, size: int, zoom: float, rng: Generator
) -> tuple[Array, Array]:
    """Sample a randomly rotated, mirrored and stretched square.

    Args:
        rgb: (H, W, 3) uint8.
        labels: (H, W) integer labels.
        size: The crop's height and width.
        zoom: The mean magnification.
        rng: The random number generator.

    Returns:
        The (size, size, 3) uint8 crop, and its (size, size) consecutive labels.
    """
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = rotation * 2 ** rng.normal(0, 0.1, 2) * [rng.choice([-1, 1]), 1] / zoom
    shape = np.array(labels.shape)
    margin = np.minimum(size / zoom / 4, shape / 2)
    # Prefer a centre on a nucleus, since crops of pure background are uninformative.
    candidates = rng.uniform(margin, shape - margin, (4, 2)).astype(int)
    centre = candidates[np.argmax(labels[*candidates.T] > 0)]
    radius = int(np.abs(matrix).sum(axis=1).max() * size / 2) + 2
    rows, columns = (
        np.pad(np.arange(length), radius, "reflect")[start : start + 2 * radius]
        for length, start in zip(shape, centre, strict=True)
    )
    affine = np.c_[matrix, radius - matrix @ [size / 2, size / 2]].ravel().tolist()

    def warp_array(array: Array, resampling: Image.Resampling) -> Array:
        window = Image.fromarray(array.take(rows, 0).take(columns, 1))
        return np.array(window.transform((size, size), Image.Transform.AFFINE, affine, resampling))

    warped_labels = warp_array(labels.astype(np.int32, copy=False), Image.Resampling.NEAREST)
    # Relabel, so that a nucleus and its reflection are distinct objects.
    return warp_array(rgb, Image.Resampling.BILINEAR), measure.label(warped_labels)


def augment_camera(light: Array, rng: Generator) -> Array:
    """Apply random contrast, blur or sharpening, noise and JPEG compression.

    Args:
        light: (H, W, 3) floats; 0 is black and 1 is white.
        rng: The random number generator.

    Returns:
        (H, W, 3) uint8.
    """
    light = light.mean() + (light - light.mean()) * 2 ** rng.normal(0, 0.2)
    if rng.random() < 0.4:
        light = light + (_blur(light, rng.uniform(0.6, 1.6)) - light) * rng.uniform(-1.2, 1)
    if rng.random() < 0.5:
        light = light + rng.standard_normal(light.shape, np.float32) * rng.uniform(0, 0.03)
    rgb = (light * 255 + 0.5).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        buffer = io.BytesIO()
        Image.fromarray(rgb).save(buffer, "JPEG", quality=int(rng.integers(30, 90)))
        return np.array(Image.open(buffer))
    return rgb


def _blur(image: Array, sigma: float) -> Array:
    return ndimage.gaussian_filter(image.astype(np.float32), sigma, truncate=2.5, axes=(0, 1))
