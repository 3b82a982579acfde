"""Reading, validating, modifying and writing recipes."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

import pandas as pd
import tomli_w
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from pyfijimorph.bridge.commands import Projection
from pyfijimorph.core.errors import (
    InputError,
    check_format,
    create_unknown_name_error,
    format_list,
    require_value,
)
from pyfijimorph.core.storage import read_text
from pyfijimorph.io.discovery import PathLike, to_absolute_paths
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.recipes.bound_step import BoundStep, bind_step
from pyfijimorph.recipes.models import load_model
from pyfijimorph.recipes.registry import (
    MODEL_PARAMETER,
    RECIPE_SECTIONS,
    Stage,
    StepContext,
    StepTraits,
    get_all_steps,
    get_step,
)
from pyfijimorph.stats.t_tests import Pairing

RECIPE_FORMAT = 1
_RECIPE_DIRECTORY = Path(__file__).parent
ModelT = TypeVar("ModelT", bound=BaseModel)


class InputConfig(BaseModel):
    """A recipe's `[input]` section: which pixels of a file are read, and their scale.

    Attributes:
        plane: One plane of each file, from 1; or "all" for a sample of each slice.
        z_slice: The slice of each series and time point, from 1.
        z_project: The method that projects a Z stack onto one plane.
        z_slices: The first and last slice to project, from 1.
        project_time: Whether `z_project` projects a time series that has no z axis over time.
        channel: The channel to segment, by its number from 1 or its name.
        channel_names: The order in which named channels are numbered. By default, the order
            that most files have. If empty, each file keeps its own order.
        range: The pixel values that become 0 and 255 for the steps that need 8 bits.
        pixel_size: µm per pixel, which overrides the files' own.
        pixel_sizes: µm per pixel by file name, directory name or magnification, such as "20x".
            It overrides `pixel_size`.
        calibrated: False measures in pixels, even if the files have a scale.
        resample_to: The µm per pixel to which images are resampled.
        mask_background: The value of a mask's background, or "border" for the commonest value on
            its border.
        mask_orientation: Whether masks were drawn on the stored pixels of JPEG images with an EXIF
            rotation, or on their upright view.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    plane: PositiveInt | Literal["all"] | None = None
    z_slice: PositiveInt | None = None
    z_project: Projection | None = None
    z_slices: tuple[PositiveInt, PositiveInt] | None = None
    project_time: bool | None = None
    channel: PositiveInt | str | None = None
    channel_names: tuple[str, ...] | None = None
    range: tuple[float, float] | None = None
    pixel_size: PositiveFloat | None = None
    pixel_sizes: dict[str, PositiveFloat] | None = None
    calibrated: bool = True
    resample_to: PositiveFloat | None = None
    mask_background: NonNegativeInt | Literal["border"] | None = None
    mask_orientation: Literal["stored", "upright"] | None = None


class Recipe(BaseModel):
    """The steps that process each image, and the classifiers that learn from the features.

    `load` and `from_dict` validate the steps and fill in their defaults. A recipe that is
    constructed directly is validated when a job loads it.

    Args:
        format: The version of the recipe format.
        name: Its name in reports.
        description: What it is for.
        input: Which pixels of a file are read, and their scale.
        steps: Each as `{"step": name, parameter: value}`, in the order of their stages.
        learn: The classifiers, and how they are validated.

    Example:
        >>> recipe = pfm.Recipe.load("paper").with_settings({"clahe.block_size": 63})
    """

    model_config = ConfigDict(extra="forbid")

    format: int = RECIPE_FORMAT
    name: str = "custom"
    description: str = ""
    input: InputConfig = InputConfig()
    steps: list[dict[str, Any]]
    learn: ValidationConfig = ValidationConfig()

    @staticmethod
    def names() -> list[str]:
        """List the shipped recipes.

        Returns:
            Their names, sorted.
        """
        return sorted(path.stem for path in _RECIPE_DIRECTORY.glob("*.toml"))

    @classmethod
    def load(cls, source: "PathLike | Recipe") -> "Recipe":
        """Read and validate a recipe.

        Args:
            source: A shipped recipe's name, a TOML file, the `run.json` of an earlier run, or a
                `Recipe`.

        Returns:
            A new recipe with all defaults filled in.

        Raises:
            PyfijimorphError: If there is no such recipe, or it is invalid.
        """
        if isinstance(source, Recipe):
            return cls.from_dict(source.to_dict())
        if source in cls.names():
            path = _RECIPE_DIRECTORY / f"{source}.toml"
        else:
            path = to_absolute_paths(source)[0]
        if not path.is_file():
            raise create_unknown_name_error("recipe or recipe file", source, cls.names())
        return cls.from_dict({"name": path.stem, **_parse_recipe_file(path)}, path.parent)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], folder: Path | None = None) -> Self:
        """Validate a recipe that is given as a dict.

        Args:
            data: The keys of a recipe's TOML file.
            folder: The directory that file parameters are relative to. By default, the working
                directory.

        Returns:
            A new recipe with all defaults filled in.

        Raises:
            PyfijimorphError: If a step or setting is unknown or invalid, or out of order.
        """
        check_format("The recipe", data.get("format", RECIPE_FORMAT), RECIPE_FORMAT)
        sections = {
            "input": _validate_section(InputConfig, data.get("input", {}), "input"),
            "learn": _validate_section(ValidationConfig, data.get("learn", {}), "learn"),
        }
        recipe = _validate_section(cls, {**data, **sections}, "recipe")
        recipe.steps = [validate_step(step, folder) for step in recipe.steps]
        recipe._check_step_order()
        limits = recipe.input.range
        require_value(not limits or limits[0] < limits[1], "input.range", "[low, high]", limits)
        if recipe.input.z_slice and (recipe.input.plane or recipe.input.z_project):
            raise InputError("--z-slice can't be combined with --plane or --z-project.")
        if recipe.input.z_slices and not recipe.input.z_project:
            raise InputError("input.z_slices needs a projection; name one with --z-project.")
        return recipe

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Override some settings.

        Args:
            settings: Values by key, such as `{"clahe.block_size": 63, "learn.folds": 5}`. If a
                step occurs twice, its second occurrence is `texture#2`.

        Returns:
            A new, validated recipe.

        Raises:
            PyfijimorphError: If a key is unknown or ambiguous, or a value is invalid.
        """
        data = self.to_dict()
        for key, value in settings.items():
            target, _, parameter = key.partition(".")
            if target in RECIPE_SECTIONS:
                data[target][parameter] = value
            else:
                data["steps"][self._find_step_index(target)][parameter] = value
        # The headline names one of the classifiers that were replaced.
        if "learn.classifiers" in settings and "learn.headline" not in settings:
            data["learn"].pop("headline", None)
        return self.from_dict(data)

    def variants(self, setting: str, values: Sequence[Any] = ()) -> dict[str, Self]:
        """Return a copy for each value of one setting.

        Args:
            setting: A key as `with_settings` takes it.
            values: The values. By default, all choices of a boolean or enumerated parameter.

        Returns:
            The recipes by `str(value)`.

        Raises:
            PyfijimorphError: If a value is invalid, or there are neither `values` nor choices.
        """
        choices = self._list_choices(setting)
        if not (values or choices):
            raise InputError(f"{setting} has no fixed choices; list some, as in {setting}=[1,2].")
        return {str(value): self.with_settings({setting: value}) for value in values or choices}

    def with_steps(self, steps: list[dict[str, Any]]) -> Self:
        """Return a validated copy whose steps are `steps`."""
        return self.from_dict({**self.to_dict(), "steps": steps})

    def with_objects_from(self, role: str, parameters: Mapping[str, Any] | None = None) -> Self:
        """Replace the segmenter by the step that reads the user's annotation files.

        Args:
            role: The role of those files, such as "masks".
            parameters: That step's parameters, unless it is the segmenter already.

        Returns:
            A new recipe.
        """
        name = next(
            name for name, step in get_all_steps().items() if step.traits.annotation_role == role
        )
        segmenter = self.segmenter
        if segmenter["step"] == name:
            return self.with_steps(self.steps)
        return self.with_steps(
            [
                {"step": name, **(parameters or {})} if step is segmenter else step
                for step in self.steps
                if not self.get_traits(step).follows_segmenter
            ]
        )

    def accepts_setting(self, setting: str) -> bool:
        """Return whether the key `setting` refers to a section or a step of this recipe."""
        target = re.split("[.#]", setting)[0]
        return target in RECIPE_SECTIONS or any(step["step"] == target for step in self.steps)

    def uses_annotation(self, role: str) -> bool:
        """Return whether a step reads annotation files of `role`."""
        return any(self.get_traits(step).annotation_role == role for step in self.steps)

    @staticmethod
    def get_traits(step: Mapping[str, Any]) -> StepTraits:
        """Return the traits of `step`, an item of `steps`."""
        return get_step(step["step"]).traits

    def bind_steps(self) -> list[BoundStep]:
        """Return each step bound to its parameters, ready to send to a worker."""
        return [bind_step(step) for step in self.steps]

    def weights(self) -> list[str]:
        """List the pretrained weights that the steps read.

        Returns:
            Their hashes.
        """
        return [
            hash_weights(step)
            for step in self.steps
            if (hash_weights := self.get_traits(step).hash_weights)
        ]

    def check(self, means: StepContext, up_to: Stage = Stage.MEASURE) -> None:
        """Check for errors that would make every image fail, before any image is read.

        Args:
            means: The job's context: whether it has a Fiji, and which annotation files.
            up_to: The last stage whose steps are checked.

        Raises:
            PyfijimorphError: If a step can't run with its parameters in that context.
        """
        context = means._replace(
            enhancements=self.enhancements,
            has_cell_types=self.get_traits(self.segmenter).classifies_objects,
        )
        for step in self.steps:
            if get_stage(step) <= up_to and (check_step := self.get_traits(step).check):
                check_step(step, context)

    def check_produces_features(self) -> None:
        """Raise InputError if no step produces features of the whole sample."""
        measurements = self._select_steps(Stage.MEASURE)
        if not any(self.get_traits(step).produces_features for step in measurements):
            names = format_list(step["step"] for step in measurements)
            raise InputError(
                f"The recipe measures each object ({names}), but gives the sample no features; "
                "end it with the step summarise."
            )

    def load_segmenter_model(self) -> Any:
        """Load the model, bundled or the user's, of a segmenter that reads one."""
        return load_model(self.segmenter["step"], self.segmenter.get(MODEL_PARAMETER))

    def training_images(self) -> list[str]:
        """List the images that trained the segmenter.

        Returns:
            Their hashes; empty unless the segmenter's model records them.
        """
        traits = self.get_traits(self.segmenter)
        if not (traits.bundled_model or traits.classifies_objects):
            return []
        return self.load_segmenter_model().trained_on

    def further_tables(
        self, objects: Callable[[], pd.DataFrame], pairing: Pairing = "unpaired"
    ) -> dict[str, pd.DataFrame]:
        """Compute the tables that `learn` requests besides the classifiers': Pearson curves.

        Args:
            objects: Returns the table of all objects with their class and group. It is called
                only if a table is requested.
            pairing: Whether a group name in several classes denotes one subject.

        Returns:
            The tables by name.
        """
        if not self.learn.curves:
            return {}
        from pyfijimorph.stats.pearson_tables import build_pearson_tables

        return build_pearson_tables(objects(), self.learn.curves, pairing)

    @property
    def runs_user_code(self) -> bool:
        """Whether any step is a user-defined function or a macro."""
        steps = [get_step(step["step"]) for step in self.steps]
        return any(not step.is_builtin or step.traits.executes_code for step in steps)

    @property
    def has_subimage_samples(self) -> bool:
        """Whether a sample is a part of an image, such as one mass on a mammogram."""
        return self.get_traits(self.segmenter).list_samples is not None

    @property
    def enhancements(self) -> list[dict[str, Any]]:
        """The steps before the segmenter."""
        return self._select_steps(Stage.ENHANCE)

    @property
    def segmenter(self) -> dict[str, Any]:
        """The one segmenting step."""
        return self._select_steps(Stage.SEGMENT)[0]

    @property
    def bundled_model(self) -> Path | None:
        """The bundled model that the segmenter reads, or None if it has none or the user's."""
        if MODEL_PARAMETER in self.segmenter:
            return None
        return self.get_traits(self.segmenter).bundled_model

    @property
    def files(self) -> list[Path]:
        """The model and macro files that the steps' parameters name."""
        return [
            Path(step[parameter])
            for step in self.steps
            for parameter in get_step(step["step"]).list_file_parameters(step)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the recipe as JSON values, in the form that `from_dict` takes."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        """Serialize the recipe.

        Returns:
            The text of a TOML file.
        """
        data = self.to_dict()
        header = {key: data.pop(key) for key in ("format", "name", "description", "input")}
        step_tables = [f"[[steps]]\n{tomli_w.dumps(step)}" for step in data.pop("steps")]
        return "\n".join([tomli_w.dumps(header), *step_tables, tomli_w.dumps(data)])

    def _select_steps(self, stage: Stage) -> list[dict[str, Any]]:
        return [step for step in self.steps if get_stage(step) == stage]

    def _check_step_order(self) -> None:
        stages = [get_stage(step) for step in self.steps]
        require_value(
            stages == sorted(stages)
            and stages.count(Stage.SEGMENT) == 1
            and Stage.MEASURE in stages,
            "A recipe's steps",
            "any enhancements, one segmenter, any refinements and then measurements",
            format_list((step["step"] for step in self.steps), 20),
        )
        for step in self._select_steps(Stage.MEASURE)[1:]:
            if self.get_traits(step).selects_objects:
                raise InputError(
                    f"{step['step']} selects the objects, so it must be the first measurement."
                )

    def _find_step_index(self, target: str) -> int:
        """Return the index in `steps` of `target`, which is "NAME" or "NAME#OCCURRENCE"."""
        name, _, occurrence = target.partition("#")
        indices = [index for index, step in enumerate(self.steps) if step["step"] == name]
        if not indices:
            targets = [*RECIPE_SECTIONS, *(step["step"] for step in self.steps)]
            raise create_unknown_name_error(
                f"step or section of the recipe '{self.name}' called", name, targets
            )
        if not occurrence and len(indices) == 1:
            return indices[0]
        index_by_occurrence = {str(number): index for number, index in enumerate(indices, 1)}
        if occurrence not in index_by_occurrence:
            choices = " or ".join(f"{name}#{number}" for number in index_by_occurrence)
            raise InputError(
                f"The recipe has {len(indices)} of the step {name}; select one, as {choices}."
            )
        return index_by_occurrence[occurrence]

    def _list_choices(self, setting: str) -> tuple[Any, ...]:
        """Return all values of a step's boolean or enumerated `setting`, and none for any other."""
        target, _, parameter = setting.partition(".")
        if target in RECIPE_SECTIONS:
            return ()
        step = get_step(self.steps[self._find_step_index(target)]["step"])
        field = step.parameters.model_fields.get(parameter)
        annotation = field.annotation if field else None
        if get_origin(annotation) is Literal:
            return get_args(annotation)
        return (True, False) if annotation is bool else ()


def get_stage(step: Mapping[str, Any]) -> Stage:
    """Return the stage of `step`, an item of `Recipe.steps`."""
    return get_step(step["step"]).stage


def validate_step(step: Mapping[str, Any], directory: Path | None = None) -> dict[str, Any]:
    """Validate one step of a recipe.

    Args:
        step: `{"step": name, parameter: value}`. A value of None selects the default.
        directory: The base of relative paths. By default, the working directory.

    Returns:
        The step with its defaults filled in and its paths resolved, as JSON values.

    Raises:
        InputError: If the step or a parameter is unknown, or a value is missing or invalid.
    """
    parameters = {key: value for key, value in step.items() if value is not None}
    name = parameters.pop("step", None)
    if name is None:
        raise InputError(f'Each of [[steps]] needs a line such as step = "clahe"; one has {step}.')
    definition = get_step(name)

    def resolve_path(parameter: str) -> Path:
        return (directory or Path.cwd()) / Path(str(parameters[parameter])).expanduser()

    for parameter in definition.list_file_parameters(parameters):
        parameters[parameter] = resolve_path(parameter)
    if definition.traits.hash_weights and MODEL_PARAMETER in parameters:
        encoder_path = resolve_path(MODEL_PARAMETER)
        if encoder_path.is_dir():  # otherwise it is the name of a model on the hub
            parameters[MODEL_PARAMETER] = str(encoder_path.absolute())
    validated = _validate_section(definition.parameters, parameters, name)
    return {"step": name, **validated.model_dump(mode="json", exclude_none=True)}


def _parse_recipe_file(path: Path) -> dict[str, Any]:
    """Parse a TOML recipe, or the recipe in a `run.json`."""
    text = path.read_text("utf-8") if path.parent == _RECIPE_DIRECTORY else read_text(path)
    try:
        return json.loads(text)["recipe"] if path.suffix == ".json" else tomllib.loads(text)
    except (KeyError, TypeError):
        raise InputError(f"{path.name} holds no recipe.") from None
    except ValueError as error:
        hint = "; write paths with / or in 'single quotes'" if "\\" in text else ""
        raise InputError(f"{path.name} is not a valid recipe: {error}{hint}.") from None


def _validate_section(model: type[ModelT], values: Any, section: str) -> ModelT:
    """Validate `values` as `model`, and raise a one-line InputError that names `section`."""
    require_value(isinstance(values, Mapping), f"[{section}]", "a table of settings", values)
    for name in values:
        if name not in model.model_fields:
            raise create_unknown_name_error(f"{section} setting", name, model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _convert_validation_error(error, section) from None


def _convert_validation_error(error: ValidationError, section: str) -> InputError:
    """Summarise pydantic's errors for the first invalid setting of `section` in one sentence."""
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return cause
    setting = f"{section}.{first['loc'][0]}"
    if first["type"] == "missing":
        return InputError(f"{setting} is missing.")
    messages = [detail["msg"] for detail in error.errors() if detail["loc"][0] == first["loc"][0]]
    reason = " or ".join(message.removeprefix("Input should be ") for message in messages)
    verb = "must be" if first["msg"].startswith("Input should be") else "is invalid:"
    return InputError(f"{setting} {verb} {reason}; received {first['input']}.")
