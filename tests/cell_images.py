"""Synthetic DAB sections with annotated tumour cells and unannotated stroma."""

import numpy as np
import pandas as pd
from scipy import ndimage

_COLOURS = {"negative": (110, 120, 185), "positive": (125, 80, 45), "stroma": (90, 95, 165)}


def generate_cell_image(seed, size=160):
    """Return (size, size, 3) uint8, and the `x`, `y` and `class` of its round nuclei."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((size, size)) + 0.5
    rgb = np.full((size, size, 3), 235.0)
    points = []
    for centre in np.mgrid[16:size:32, 16:size:32].reshape(2, -1).T:
        x, y = centre + rng.integers(-4, 5, 2)
        name = str(rng.choice(list(_COLOURS), p=[0.45, 0.3, 0.25]))
        width, height = (12, 3.5) if name == "stroma" else rng.uniform(7.5, 9.5, 2)
        rgb[np.hypot((columns - x) / width, (rows - y) / height) < 1] = _COLOURS[name]
        if name != "stroma":
            points.append((x, y, name))
    rgb = ndimage.gaussian_filter(rgb, (1, 1, 0)) + rng.normal(0, 3, rgb.shape)
    return rgb.clip(0, 255).astype(np.uint8), pd.DataFrame(points, columns=["x", "y", "class"])
