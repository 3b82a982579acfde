"""Stain and colour measurements. RGB input is uint8, or float on the scale 0 to 255."""

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.channels import compute_stain_densities


def measure_stains(rgb: Array, labels: Array) -> pd.DataFrame:
    """Measure the H&E optical densities of every object.

    Args:
        rgb: (H, W, 3) image.
        labels: (H, W) integer label image.

    Returns:
        A table indexed by label, with the means `haematoxylin` and `eosin`, and `haematoxylin_sd`,
        which indicates how coarse the chromatin is.
    """
    foreground = labels > 0
    densities = pd.DataFrame(
        compute_stain_densities(rgb[foreground]), columns=["haematoxylin", "eosin"], dtype=float
    )
    by_object = densities.groupby(labels[foreground])
    return by_object.mean().assign(haematoxylin_sd=by_object["haematoxylin"].std(ddof=0))


def measure_lab_colour(rgb: Array, labels: Array) -> pd.DataFrame:
    """Measure the mean CIE L*a*b* colour of every object, under D65.

    Args:
        rgb: (H, W, 3) image.
        labels: (H, W) integer label image.

    Returns:
        A table indexed by label, with the columns `lab_l`, `lab_a` and `lab_b`.
    """
    from skimage.color import rgb2lab

    foreground = labels > 0
    colours = rgb[foreground]
    if colours.dtype != np.uint8:  # scikit-image scales only integers to the range 0 to 1
        colours = colours / 255
    lab = rgb2lab(colours) if foreground.any() else np.empty((0, 3))
    return pd.DataFrame(lab, columns=["lab_l", "lab_a", "lab_b"]).groupby(labels[foreground]).mean()
