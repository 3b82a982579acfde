"""Resolution of pixel sizes, which must agree among the images of one table."""

import math
from collections.abc import Mapping
from typing import Any

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Spacing, is_same_scale
from pyfijimorph.recipes.registry import get_step
from pyfijimorph.recipes.schema import InputConfig, Recipe
from pyfijimorph.study.magnification import check_single_magnification, find_stated_pixel_size


def resolve_pixel_sizes(
    spacings: dict[str, Spacing | None], config: InputConfig
) -> dict[str, float | None]:
    """Return the pixel size in µm, or None, of each image in `spacings`.

    Raises:
        InputError: An image has anisotropic pixels, or the sizes differ and `config.resample_to`
            is not set, or it is set and an image has no size, or images without a size of their own
            are named after different magnifications.
    """
    sizes: dict[str, float | None] = {}
    stated_sizes = {
        name: find_stated_pixel_size(name, config.pixel_sizes or {}) for name in spacings
    }
    if config.calibrated:
        check_single_magnification(
            name
            for name, spacing in spacings.items()
            if not stated_sizes[name] and (config.pixel_size or not spacing)
        )
    for name, spacing in spacings.items():
        if stated_sizes[name]:
            sizes[name] = stated_sizes[name]
        elif config.pixel_size or not (spacing and config.calibrated):
            sizes[name] = config.pixel_size or None
        elif is_same_scale(*spacing):
            sizes[name] = math.sqrt(spacing[0] * spacing[1])
        else:
            raise InputError(
                f"{name} has anisotropic pixels ({spacing[0]:.4g} by {spacing[1]:.4g} µm); "
                "resample it, or measure in pixels with --set input.calibrated=false."
            )
    names = sorted(sizes, key=lambda name: sizes[name] or 0)
    finest, coarsest = names[0], names[-1]
    if config.resample_to and not sizes[finest]:
        raise InputError(f"{finest} has no pixel size to resample from; give it with --pixel-size.")
    if not config.resample_to and not is_same_scale(sizes[finest], sizes[coarsest]):
        hint = "resample them with --resample-to" if sizes[finest] else "set one with --pixel-size"
        raise InputError(
            f"{finest} has {_format_pixel_size(sizes[finest])} and {coarsest} has "
            f"{_format_pixel_size(sizes[coarsest])}, so they can't share a table; {hint}, or run "
            "them separately."
        )
    return sizes


def compute_working_scale(
    name: str, pixel_size: float | None, recipe: Recipe
) -> tuple[float, float | None]:
    """Return the zoom that resamples the image `name` for `recipe`, and its pixel size after it.

    Raises:
        InputError: `pixel_size` is None, and a step has size limits in µm².
    """
    if not pixel_size and any(map(_requires_pixel_size, recipe.steps)):
        raise InputError(f"Size limits are in µm² and {name} has no scale; give --pixel-size.")
    target_size = recipe.input.resample_to
    if pixel_size and target_size and not is_same_scale(pixel_size, target_size):
        return pixel_size / target_size, target_size
    return 1, pixel_size


def _requires_pixel_size(step_config: Mapping[str, Any]) -> bool:
    predicate = get_step(step_config["step"]).traits.requires_pixel_size
    return bool(predicate and predicate(step_config))


def _format_pixel_size(pixel_size: float | None) -> str:
    return f"{pixel_size:.4g} µm pixels" if pixel_size else "no pixel size"
