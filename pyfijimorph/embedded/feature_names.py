"""Parsing and generation of Trainable Weka Segmentation (TWS) feature names."""

import re
from functools import cache
from typing import NamedTuple

HSB_FAMILIES = ("Hue", "Saturation", "Brightness")
HESSIAN_FAMILIES = (
    "Hessian",
    "Hessian_Trace",
    "Hessian_Determinant",
    "Hessian_Eigenvalue_1",
    "Hessian_Eigenvalue_2",
    "Hessian_Orientation",
    "Hessian_Square_Eigenvalue_Difference",
    "Hessian_Normalized_Eigenvalue_Difference",
)
BLUR = "Gaussian_blur"
SOBEL = "Sobel_filter"
DIFFERENCE_OF_GAUSSIANS = "Difference_of_gaussians"
MEMBRANE = "Membrane_projections"

SIGMA_PER_SCALE = 0.4  # the Gaussian sigma is this multiple of the scale in the feature name
MAX_SCALE = 21  # above this ImageJ blurs a downsampled copy, which isn't implemented
_PARAMETER_COUNTS = {
    **dict.fromkeys(("original", *HSB_FAMILIES), 0),
    **dict.fromkeys((BLUR, SOBEL, *HESSIAN_FAMILIES), 1),
    DIFFERENCE_OF_GAUSSIANS: 2,
    MEMBRANE: 3,
}


class Feature(NamedTuple):
    """A parsed feature name.

    Attributes:
        family: The name without its numeric suffixes.
        parameters: The scales; for `MEMBRANE`, the projection index, patch size and thickness.
    """

    family: str
    parameters: tuple[float, ...]


@cache
def parse_feature_name(name: str) -> Feature | None:
    """Parse the TWS feature `name`, such as "Gaussian_blur_2.0".

    Returns:
        The feature, or None if the embedded engine can't compute it.
    """
    for family, parameter_count in _PARAMETER_COUNTS.items():
        suffix_pattern = r"_(\d+)" if family == MEMBRANE else r"_(\d+\.\d+)"
        if match := re.fullmatch(family + suffix_pattern * parameter_count, name):
            feature = Feature(family, tuple(map(float, match.groups())))
            return feature if _is_supported(feature) else None
    return None


def _is_supported(feature: Feature) -> bool:
    if feature.family == MEMBRANE:
        projection, size, thickness = feature.parameters
        return projection < 6 and size % 2 == 1 and thickness < size < 200
    return max(feature.parameters, default=0) <= MAX_SCALE


def is_legacy_relation(relation: str) -> bool:
    """Return whether the Weka `relation` name marks features from TWS before 3.2.35.

    That version corrected the Hessian eigenvalue formula. The plugin applies the same test.
    """
    return relation.startswith("segment")


def list_default_features(colour: bool) -> list[str]:
    """Return the plugin's default feature names in its order: 79 if `colour` is true, else 76."""
    scales = (1.0, 2.0, 4.0, 8.0, 16.0)
    names = ["original", *(HSB_FAMILIES if colour else ())]
    names += [f"{family}_0.0" for family in (SOBEL, *HESSIAN_FAMILIES)]
    for scale in scales:
        names += [f"{family}_{scale}" for family in (BLUR, SOBEL, *HESSIAN_FAMILIES)]
        names += [
            f"{DIFFERENCE_OF_GAUSSIANS}_{scale}_{smaller}" for smaller in scales if smaller < scale
        ]
    return names + [f"{MEMBRANE}_{projection}_19_1" for projection in range(6)]
