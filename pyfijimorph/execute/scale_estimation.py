"""Estimating the segmenter's scale once per study, when the pixel size is unknown."""

from collections.abc import Callable, Sequence
from typing import Any

from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.image_processing import load_field
from pyfijimorph.execute.tasks import ImageTask, TileTask
from pyfijimorph.execute.tile_processing import load_tile
from pyfijimorph.recipes.bound_step import BoundStep, apply_enhancements
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import get_step
from pyfijimorph.recipes.schema import Recipe

SCALE_SAMPLE_SIZE = 12  # The number of images or slide tiles to probe.


def estimate_scale_settings(
    recipe: Recipe, pixel_size: float | None, collect_probes: Callable[[], list[Any]]
) -> dict[str, float]:
    """Estimate the segmenter parameter that substitutes for a missing pixel size.

    Adds a notice for the estimate, and for each step that assumes a pixel size.

    Args:
        recipe: The recipe whose segmenter may declare an estimator.
        pixel_size: The study's pixel size in µm, or None if unknown.
        collect_probes: Returns the probes of a sample. It is called only if they are needed.

    Returns:
        `{"STEP.PARAMETER": value}`, or an empty dict if there is nothing to estimate.
    """
    if pixel_size:
        return {}
    for step in recipe.steps:
        if parameter := recipe.get_traits(step).fallback_pixel_size_parameter:
            add_notice(
                f"With no pixel size, {step['step']} takes it to be {step[parameter]:g} µm; give "
                "yours with --pixel-size."
            )
    segmenter = recipe.segmenter
    estimator = recipe.get_traits(segmenter).estimator
    if not estimator or estimator.parameter in segmenter:
        return {}
    setting = f"{segmenter['step']}.{estimator.parameter}"
    value = estimator.combine_probes(collect_probes())
    add_notice(
        "With no pixel size, the scale was estimated once for all the images; to measure any "
        f"image at this scale, pass --set {setting}={value:g}."
    )
    return {setting: value}


def probe_image_scale(task: ImageTask) -> Any:
    """Return the estimator's JSON-serializable probe of an image. Runs in a worker."""
    return _probe_field(load_field(task), task.steps)


def probe_tile_scale(task: TileTask) -> Any:
    """Return the estimator's probe of a tile, or None for background. Runs in a worker."""
    field = load_tile(task).field
    return None if field is None else _probe_field(field, task.steps)


def _probe_field(field: Field, steps: Sequence[BoundStep]) -> Any:
    segmenter = apply_enhancements(field, steps)
    estimator = get_step(segmenter.name).traits.estimator
    assert estimator
    return estimator.probe_image(field, segmenter.parameters)
