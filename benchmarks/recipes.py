"""`tissue` beside `nuclei`, and `nuclei`'s measurements beside scikit-image's, on the same fields.

python benchmarks/recipes.py IMAGES PIXEL_SIZE
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from harness import time_call, time_command
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops_table

import pyfijimorph as pfm

SHAPES = "area perimeter axis_major_length axis_minor_length eccentricity solidity".split()


def measure_with_skimage(labels: np.ndarray, rgb: np.ndarray) -> dict:
    """Compute the subset of our measures that scikit-image has."""

    def compute_haralick(mask: np.ndarray, levels: np.ndarray) -> np.ndarray:
        angles = np.arange(4) * np.pi / 4
        masked = np.where(mask, levels, 32).astype(np.uint8)
        matrix = graycomatrix(masked, [1], angles, 33, symmetric=True)
        inside = matrix[:32, :32].sum(axis=3, keepdims=True)
        names = "ASM", "contrast", "homogeneity", "correlation"
        return np.array([graycoprops(inside, name).item() for name in names])

    return regionprops_table(
        labels, pfm.to_grey(rgb) // 8, SHAPES, extra_properties=[compute_haralick]
    )


if __name__ == "__main__":
    images = Path(sys.argv[1]).resolve()
    pixel_size = float(sys.argv[2])
    rgb = pfm.read_image(max(images.iterdir())).pixels
    labels = pfm.find_nuclei(rgb, pixel_size)
    steps = ["shape", {"step": "texture", "families": ["cooccurrence"]}]
    pfm_seconds, skimage_seconds = (
        min(timeit.repeat(function, number=1, repeat=3))
        for function in (
            lambda: pfm.measure_objects(labels, rgb, steps),
            lambda: measure_with_skimage(labels, rgb),
        )
    )
    print(
        f"Measuring {labels.max()} nuclei: {pfm_seconds:.3f} s, "
        f"and {skimage_seconds:.3f} s by scikit-image"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for recipe in ("nuclei", "tissue"):
            out = Path(scratch, recipe)
            cold = time_command(
                "run", images, "-o", out, "--recipe", recipe, "--pixel-size", pixel_size
            )
            job = {"recipe": recipe, "pixel_size": pixel_size}
            pfm.run(sorted(images.iterdir())[:4], f"{out} first", **job)
            warm = time_call(lambda job=job, out=out: pfm.run(images, f"{out} again", **job))
            seconds = f"{cold.seconds:.1f} s cold, {warm.seconds:.1f} s warm"
            print(f"{recipe}: {seconds}, {cold.largest_mb:.0f} MB")
