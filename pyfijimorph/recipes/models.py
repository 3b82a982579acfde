"""The trained models that steps read: the bundled ones, or a user's files."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyfijimorph.core.errors import InputError, create_unknown_name_error, format_list
from pyfijimorph.core.storage import get_file_signature, hash_file, read_bytes
from pyfijimorph.recipes.registry import get_step

if TYPE_CHECKING:
    from pyfijimorph.embedded.pixel_classifier import PixelClassifier

_MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
BUNDLED_MODELS = {
    "tws": _MODEL_DIRECTORY / "nuclei.model.gz",
    "network": _MODEL_DIRECTORY / "nuclei-network.npz",
}


def load_model(step_name: str, path: Path | str | None) -> Any:
    """Load the model of a step. The two most recently used models are cached.

    Args:
        step_name: "tws", "network" or "cells".
        path: The model's file, or None for the step's bundled model.

    Returns:
        A `PixelClassifier` for "tws", a `NucleiNetwork` for "network", or a `CellModel`.

    Raises:
        InputError: If the file is not a model of that type.
    """
    model_path = Path(path or BUNDLED_MODELS[step_name])
    return _load_cached_model(step_name, model_path, get_file_signature(model_path))


@lru_cache(2)
def _load_cached_model(step_name: str, path: Path, _signature: object) -> Any:
    """Read the model at `path`. `_signature` only invalidates the cache if the file changes."""
    if step_name == "tws":
        from pyfijimorph.embedded.pixel_classifier import PixelClassifier

        return PixelClassifier.load(path)
    if step_name == "cells":
        from pyfijimorph.segment.cells.model import CellModel

        return CellModel.from_bytes(read_bytes(path), path.name)
    from pyfijimorph.segment.nuclei.network import NucleiNetwork

    return NucleiNetwork(read_bytes(path), path.name)


def get_class_index(model: "PixelClassifier", name_or_index: int | str) -> int:
    """Return the index in `model.classes` of a class given by its name or zero-based index.

    Raises:
        InputError: If the model has no such class.
    """
    if name_or_index in model.classes:
        return model.classes.index(str(name_or_index))
    if name_or_index in range(len(model.classes)):
        return int(name_or_index)
    raise create_unknown_name_error(
        f"class in {model.name} called or numbered", name_or_index, model.classes
    )


def replace_paths_with_hashes(steps: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return copies of `steps` in which each file parameter is the hash of its file."""
    copies = [dict(step_config) for step_config in steps]
    for step_config in copies:
        for parameter in get_step(step_config["step"]).list_file_parameters(step_config):
            step_config[parameter] = hash_file(Path(step_config[parameter]))
    return copies


def check_same_enhancements(model: "PixelClassifier", steps: Iterable[Mapping[str, Any]]) -> None:
    """Raise InputError if `model` was trained with other enhancements than `steps`.

    A model saved by the Fiji plugin, or trained from an ARFF, records none and always passes.
    """
    trained_steps = model.enhancements
    if trained_steps is None:
        return
    if difference := _describe_difference(trained_steps, replace_paths_with_hashes(steps)):
        raise InputError(
            f"{model.name} was trained with {difference}; use the recipe that trained it, or "
            "train it again with this one."
        )


def _describe_difference(
    trained_steps: list[dict[str, Any]], recipe_steps: list[dict[str, Any]]
) -> str | None:
    """Describe the first difference between two lists of steps, or return None if equal."""
    trained_names = format_list((step["step"] for step in trained_steps), 20)
    recipe_names = format_list((step["step"] for step in recipe_steps), 20)
    if trained_names != recipe_names:
        return f"the enhancements {trained_names}, and this recipe has {recipe_names}"
    for trained_step, recipe_step in zip(trained_steps, recipe_steps, strict=True):
        for parameter in recipe_step | trained_step:
            trained_value = trained_step.get(parameter)
            recipe_value = recipe_step.get(parameter)
            if trained_value != recipe_value:
                setting = f"{trained_step['step']}.{parameter}"
                return f"{setting}={trained_value}, and this recipe has {recipe_value}"
    return None
