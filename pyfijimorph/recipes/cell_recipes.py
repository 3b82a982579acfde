"""Recipes that use a cell model."""

from pathlib import Path

from pyfijimorph.core.errors import InputError
from pyfijimorph.recipes.registry import Stage
from pyfijimorph.recipes.schema import InputConfig, Recipe, get_stage

_SEGMENTER = "cells"
_COUNTER = "cell_types"


def insert_cell_model(recipe: Recipe, model: object) -> Recipe:
    """Return a copy of `recipe` that segments with the file `model`, and counts its classes.

    Raises:
        InputError: If the recipe's objects are given by files or positions.
    """
    segmenter = recipe.segmenter
    if recipe.get_traits(segmenter).annotation_role:
        raise InputError(
            f"--cell-model finds the cells itself, and this job's step {segmenter['step']} reads "
            "them from files or positions; leave out one of them."
        )
    parameters = segmenter if segmenter["step"] == _SEGMENTER else {"step": _SEGMENTER}
    steps = [{**parameters, "model": model} if step is segmenter else step for step in recipe.steps]
    if not recipe.accepts_setting(_COUNTER):
        # A step that selects objects must remain the first measurement.
        index = sum(
            get_stage(step) < Stage.MEASURE or recipe.get_traits(step).selects_objects
            for step in steps
        )
        steps.insert(index, {"step": _COUNTER})
    return recipe.with_steps(steps)


def create_cell_recipe(model: Path, input_config: InputConfig) -> Recipe:
    """Return the recipe that only finds and counts the cells of `model`."""
    steps = [{"step": _SEGMENTER, "model": model}, {"step": _COUNTER}]
    return Recipe.from_dict({"name": "cells", "input": input_config.model_dump(), "steps": steps})
