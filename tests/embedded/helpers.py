"""A synthetic image, and training data for pixel classifiers derived from it."""

import numpy as np

import pyfijimorph as pfm
from pyfijimorph.core.engine import TrainingPixels
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.embedded.feature_names import list_default_features
from pyfijimorph.segment.synthetic import generate_tissue_field

RGB, LABELS = generate_tissue_field(3, shape=(90, 110))
GREY = pfm.to_grey(RGB)
FEATURE_SUBSET = [
    name
    for name in list_default_features(False)
    if name.startswith(("original", "Gaussian", "Membrane"))
]


def compute_all_features(image, engine=EMBEDDED):
    """Return the default features of every pixel of `image`."""
    return engine.compute_pixel_features(image, np.ones(image.shape[:2], bool))


def make_training_pixels(image, feature_names):
    """Return the `feature_names` columns for `image`, which is RGB or GREY, with three classes."""
    default_names = list_default_features(image.ndim == 3)
    values = compute_all_features(image)[:, [default_names.index(name) for name in feature_names]]
    classes = np.where(LABELS > 0, 0, 1 + (GREY > 200)).ravel()
    return TrainingPixels(feature_names, ["nuclei", "stroma", "background"], np.c_[values, classes])
