"""Application of a job's options to the recipe that it names."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from pyfijimorph.core.errors import InputError
from pyfijimorph.learn.sklearn_learner import SklearnLearner, format_estimator_name
from pyfijimorph.options.declaration import iter_options
from pyfijimorph.options.types import RecipeLike
from pyfijimorph.recipes import (
    CELL_MODEL_SETTING,
    DEFAULT_RECIPE,
    NETWORK_SETTING,
    PIXEL_MODEL_SETTING,
    RAW_PIXEL_MODEL_RECIPE,
)
from pyfijimorph.recipes.cell_recipes import insert_cell_model
from pyfijimorph.recipes.models import load_model
from pyfijimorph.recipes.registry import MODEL_PARAMETER
from pyfijimorph.recipes.schema import Recipe

_RECIPE_SECTIONS = ("input", "steps", "learn")


def collect_settings(options: Any) -> dict[str, Any]:
    """Return `options.settings`, overridden by the options that are shortcuts for a setting."""
    shortcuts = {
        info.setting: value
        for field, info in iter_options(options)
        if info.setting and (value := getattr(options, field.name)) is not None
    }
    return {**(getattr(options, "settings", None) or {}), **shortcuts}


def resolve_recipe(
    options: Any, source: "RecipeLike | None", sections: Collection[str] = _RECIPE_SECTIONS
) -> Recipe:
    """Load the recipe `source` and apply `options` to it.

    Args:
        options: The job's options.
        source: A recipe, its name or its file. None selects the default recipe.
        sections: The sections of the recipe that the job uses: "input", "steps" or "learn".

    Returns:
        The recipe with all settings applied.

    Raises:
        InputError: A setting is invalid or outside `sections`, or no step uses an option; or
            `source` is None, and the pixel model doesn't record its enhancements.
    """
    recipe = Recipe.load(DEFAULT_RECIPE if source is None else source)
    settings = collect_settings(options)
    _check_sections(settings, sections)
    if getattr(options, "masks", None) is not None:
        recipe = recipe.with_objects_from("masks", {"refine_shapes": False})
    if CELL_MODEL_SETTING in settings:
        recipe = insert_cell_model(recipe, settings[CELL_MODEL_SETTING])
    for flag, setting in (("--pixel-model", PIXEL_MODEL_SETTING), ("--network", NETWORK_SETTING)):
        if setting in settings and not recipe.accepts_setting(setting):
            raise InputError(f"{flag} is for a segmenter that this job doesn't run.")
    if getattr(options, "seeds", None) is not None and not recipe.uses_annotation("seeds"):
        raise InputError(
            "--seeds is for a segmenter that takes seeds or positions; this recipe has none."
        )
    estimators: dict[str, Any] = {}
    if "learn.classifiers" in settings:
        settings["learn.classifiers"], estimators = _parse_classifiers(
            settings["learn.classifiers"]
        )
    recipe = recipe.with_settings(settings)
    if source is None and settings.get(PIXEL_MODEL_SETTING):
        _require_recorded_enhancements(recipe)
    if estimators:
        recipe.learn.estimators = estimators
    return recipe


def resolve_recipes(options: Any, sources: Sequence[RecipeLike]) -> list[Recipe]:
    """Load each of `sources`, with those settings in `options` that it accepts.

    Raises:
        InputError: A setting is invalid, is a `learn` setting, or is accepted by no recipe.
    """
    recipes = [Recipe.load(source) for source in sources]
    settings = collect_settings(options)
    _check_sections(settings, ("input", "steps"))
    if CELL_MODEL_SETTING in settings:
        recipes = [insert_cell_model(recipe, settings[CELL_MODEL_SETTING]) for recipe in recipes]
    for key in settings:
        if not (key.startswith("input.") or any(recipe.accepts_setting(key) for recipe in recipes)):
            raise InputError(f"No recipe here has the setting {key}.")
    return [
        recipe.with_settings(
            {key: value for key, value in settings.items() if recipe.accepts_setting(key)}
        )
        for recipe in recipes
    ]


def _require_recorded_enhancements(recipe: Recipe) -> None:
    """Raise `InputError` unless the segmenter's model says which images it was trained on."""
    model = load_model(recipe.segmenter["step"], recipe.segmenter[MODEL_PARAMETER])
    if model.enhancements is None:
        step_names = " and ".join(step["step"] for step in recipe.enhancements)
        raise InputError(
            f"{model.name} doesn't record how its training images were enhanced; pass --recipe "
            f"{RAW_PIXEL_MODEL_RECIPE} if they were raw, or --recipe {recipe.name} if they had "
            f"{step_names}."
        )


def _check_sections(settings: dict[str, Any], sections: Collection[str]) -> None:
    for key in settings:
        prefix = key.partition(".")[0]
        section = prefix if prefix in _RECIPE_SECTIONS else "steps"
        if section not in sections:
            raise InputError(f"This job has no use for the setting {key}; leave it out.")


def _parse_classifiers(classifiers: Any) -> tuple[list[str], dict[str, Any]]:
    """Return the names of one or more `classifiers`, and the scikit-learn estimators by name."""
    # An ensemble estimator is iterable too.
    is_single = isinstance(classifiers, str) or hasattr(classifiers, "fit")
    if is_single or not isinstance(classifiers, Iterable):
        classifiers = [classifiers]
    names: list[str] = []
    estimators = {}
    for classifier in classifiers:
        name = getattr(classifier, "specification", classifier)  # a WekaClassifier has one
        if not isinstance(name, str):
            SklearnLearner(classifier).check_ready()
            name = format_estimator_name(classifier)
            if name in estimators:
                name = f"{name} {len(names) + 1}"
            estimators[name] = classifier
        names.append(name)
    return names, estimators
