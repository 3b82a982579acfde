"""The registry of steps. A step is a function whose keyword parameters a recipe can set."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar, get_args

import pydantic

from pyfijimorph.core.errors import InputError, SetupError, create_unknown_name_error, require_value
from pyfijimorph.core.feature_kinds import FeatureKind, Quantity

if TYPE_CHECKING:
    from pyfijimorph.recipes.field import Field
    from pyfijimorph.recipes.masses import SampleDefinitions, SampleInputs

StepFunction = TypeVar("StepFunction", bound=Callable[..., None])
GreyLevel = Annotated[int, pydantic.Field(ge=1, le=255)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]

PLUGIN_GROUP = "pyfijimorph.steps"
MODEL_PARAMETER = "model"  # of each step that declares `bundled_model` or `hash_weights`
RECIPE_SECTIONS = ("input", "learn")  # these share a namespace with step names in settings
_SETTING_TYPES = (bool, int, float, str, Path, tuple, list, dict, type(None))


class Stage(IntEnum):
    """The stages of a recipe, in the order in which their steps run."""

    ENHANCE = 1
    SEGMENT = 2
    REFINE = 3
    MEASURE = 4


class StepContext(NamedTuple):
    """The properties of a job against which a step checks its parameters.

    Attributes:
        has_fiji: Whether the job runs in a user's Fiji.
        annotation_roles: The roles, such as "masks", for which annotation files were given.
        enhancements: The recipe's steps before the segmenter.
        has_cell_types: Whether the segmenter classifies the objects.
    """

    has_fiji: bool
    annotation_roles: Collection[str]
    enhancements: Sequence[Mapping[str, Any]] = ()
    has_cell_types: bool = False


class ParameterEstimator(NamedTuple):
    """Estimates a segmenter's parameter for a whole study that has no pixel size.

    Attributes:
        parameter: The parameter's name.
        probe_image: Takes one field and the step's parameters, and returns plain data.
        combine_probes: Takes the probes of several images, and returns the parameter's value.
    """

    parameter: str
    probe_image: "Callable[[Field, Mapping[str, Any]], Any]"
    combine_probes: Callable[[list[Any]], float]


@dataclass(frozen=True)
class StepTraits:
    """What a step declares about itself and its columns, so that general code needn't name it.

    Attributes:
        check: Validates the step's parameters before any image is read, and raises InputError.
        annotation_role: The role of the annotation files that the step reads.
        bundled_model: The file that it uses when `model` is not given.
        estimator: Estimates one of its parameters when there is no pixel size.
        hash_weights: Returns the hash of the pretrained weights that `model` names, which are too
            large to store in a classifier.
        fallback_pixel_size_parameter: The parameter that replaces a missing pixel size.
        preload: Starts what the step needs, so that it loads while earlier steps run.
        executes_code: Whether its file parameter is a program.
        produces_features: False for a measuring step that only adds columns to the objects.
        selects_objects: Whether it filters the objects. Such a measuring step must come first, and
            such a refining step also applies to outlines that a user drew.
        summarise_objects: Recomputes its features from `field.objects`, after it has selected
            overlapping objects layer by layer.
        compares_objects: Whether an object's measures depend on those of the other objects.
        follows_segmenter: Whether it corrects a segmenter's bias, and is replaced with that.
        classifies_objects: Whether a segmenter sets `field.class_image`, from its `model`.
        list_samples: Defines the samples, for a segmenter whose sample is a part of an image.
        requires_pixel_size: Returns whether its parameters set a size limit in µm².
        feature_kinds: The kinds of its features, by name or by a pattern with one `*`. A `*` in a
            denominator stands for the text that the pattern's `*` matched.
        measure_kinds: Likewise, the kinds of its object measurements. The default is "ratio".
        thresholds_intensity: Whether it compares stored pixel values with fixed limits, so that
            every feature depends on their scale.
        summarises_measures: Whether its features are statistics of the object measurements, and
            therefore have their kinds.
        thresholded_measure_parameter: The parameter that names the object measurement to which
            it applies thresholds.
        summary_features: Its features that the terminal summary of a slide shows.
    """

    check: Callable[[Mapping[str, Any], StepContext], None] | None = None
    annotation_role: str | None = None
    bundled_model: Path | None = None
    estimator: ParameterEstimator | None = None
    hash_weights: Callable[[Mapping[str, Any]], str] | None = None
    fallback_pixel_size_parameter: str | None = None
    preload: Callable[[], None] | None = None
    executes_code: bool = False
    produces_features: bool = True
    selects_objects: bool = False
    summarise_objects: "Callable[[Field], None] | None" = None
    compares_objects: bool = False
    follows_segmenter: bool = False
    classifies_objects: bool = False
    list_samples: "Callable[[SampleInputs], SampleDefinitions] | None" = None
    requires_pixel_size: Callable[[Mapping[str, Any]], bool] | None = None
    feature_kinds: Mapping[str, FeatureKind] = field(default_factory=dict)
    measure_kinds: Mapping[str, FeatureKind] = field(default_factory=dict)
    thresholds_intensity: bool = False
    summarises_measures: bool = False
    thresholded_measure_parameter: str | None = None
    summary_features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """A registered step function, with its stage and traits."""

    function: Callable[..., None]
    stage: Stage
    traits: StepTraits = StepTraits()

    @property
    def is_builtin(self) -> bool:
        return self.function.__module__.startswith(f"{__package__}.")

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @cached_property
    def parameters(self) -> type[pydantic.BaseModel]:
        """The pydantic model of the parameters that a recipe can set.

        A parameter whose default a recipe can't express, such as an array, keeps that default.
        """
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {}
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if parameter.default is parameter.empty:
                fields[parameter.name] = (self._resolve_type(parameter), ...)
            elif isinstance(parameter.default, _SETTING_TYPES):
                fields[parameter.name] = (self._resolve_type(parameter), parameter.default)
        config = pydantic.ConfigDict(
            extra="forbid",
            allow_inf_nan=not self.is_builtin,
            arbitrary_types_allowed=True,
            protected_namespaces=(),
        )
        return pydantic.create_model(self.function.__name__, __config__=config, **fields)

    @cached_property
    def file_parameters(self) -> list[str]:
        """The names of the parameters that are paths. The files' content is in the cache key."""
        fields = self.parameters.model_fields
        return [name for name, field in fields.items() if _contains_path_type(field.annotation)]

    def list_file_parameters(self, step_config: Mapping[str, Any]) -> list[str]:
        """Return those of `file_parameters` that `step_config` sets."""
        return [name for name in self.file_parameters if name in step_config]

    def _resolve_type(self, parameter: inspect.Parameter) -> Any:
        if parameter.annotation is parameter.empty:
            return Path if isinstance(parameter.default, Path) else Any
        if isinstance(parameter.annotation, str):  # from __future__ import annotations
            return eval(parameter.annotation, inspect.unwrap(self.function).__globals__)
        return parameter.annotation


_STEPS: dict[str, Step] = {}


def step(
    stage: Literal["enhance", "segment", "refine", "measure"],
    *,
    features: Mapping[str, FeatureKind | Quantity] | None = None,
    measures: Mapping[str, FeatureKind | Quantity] | None = None,
) -> Callable[[StepFunction], StepFunction]:
    """Register a function as a step that recipes can name.

    The function takes a `Field`, which it modifies, and keyword parameters, which a recipe may
    set. It returns None.

    Args:
        stage: "enhance" replaces `field.image`, "segment" sets `field.labels`, "refine" changes
            them, and "measure" adds to `field.features` or calls `field.add_measures`.
        features: The kind of each of its features, by name or by a pattern with one `*`: a
            `FeatureKind`, or only its quantity, such as "count".
        measures: Likewise, the kinds of the columns that it adds to the objects.

    Returns:
        A decorator that registers the function under its own name, and returns it unchanged.

    Raises:
        PyfijimorphError: If `stage` or a kind is unknown, the function has no parameter, or its
            name is that of a built-in step, `input` or `learn`.

    Example:
        >>> @pfm.step("segment")
        ... def bright(field, *, level=100):
        ...     field.labels = field.image > level
    """
    stage_names = [member.name.lower() for member in Stage]
    require_value(isinstance(stage, str), "A step's stage", 'given, as in @step("segment")', stage)
    if stage not in stage_names:
        raise create_unknown_name_error("stage", stage, stage_names)
    traits = StepTraits(
        feature_kinds=_parse_kinds("features", features),
        measure_kinds=_parse_kinds("measures", measures),
    )

    def register_step(function: StepFunction) -> StepFunction:
        name = function.__name__
        parameters = inspect.signature(function).parameters
        require_value(parameters, f"{name}'s parameters", "(field, ...)", "()")
        if name in RECIPE_SECTIONS or (name in get_all_steps() and _STEPS[name].is_builtin):
            raise InputError(f"The name '{name}' is reserved by pyfijimorph; rename your step.")
        _STEPS[name] = Step(function, Stage[stage.upper()], traits)
        return function

    return register_step


def builtin_step(
    stage: Stage, traits: StepTraits = StepTraits()
) -> Callable[[StepFunction], StepFunction]:
    """Return a decorator that registers a built-in step of `stage` with these `traits`."""

    def register_step(function: StepFunction) -> StepFunction:
        _STEPS[function.__name__] = Step(function, stage, traits)
        return function

    return register_step


def get_all_steps() -> Mapping[str, Step]:
    """Return the built-in steps, and the user-defined ones registered so far, by name."""
    import_module(f"{__package__}.steps")  # importing registers the built-in steps
    return _STEPS


def get_step(name: object) -> Step:
    """Return the step called `name`, loading the installed plugins if it isn't registered.

    Raises:
        InputError: If there is no such step.
        SetupError: If a plugin fails to load.
    """
    if isinstance(name, str) and name not in get_all_steps():
        _load_plugins()
    if not isinstance(name, str) or name not in _STEPS:
        raise create_unknown_name_error("step", name, _STEPS)
    return _STEPS[name]


def get_encoder_settings() -> set[str]:
    """Return the keys of the settings that name a pretrained encoder, as "embedding.model" does."""
    steps = get_all_steps()
    return {f"{name}.{MODEL_PARAMETER}" for name in steps if steps[name].traits.hash_weights}


def has_calibrated_size_limits(parameters: Mapping[str, Any]) -> bool:
    """Implement `requires_pixel_size` for a step that has the parameter `size_unit`."""
    return parameters.get("size_unit") == "um2"


def _parse_kinds(
    parameter: str, kinds: Mapping[str, FeatureKind | Quantity] | None
) -> dict[str, FeatureKind]:
    kinds = kinds or {}
    is_valid = isinstance(kinds, Mapping) and all(isinstance(name, str) for name in kinds)
    require_value(is_valid, parameter, 'a mapping such as {"Spots": "count"}', kinds)
    return {
        name: kind if isinstance(kind, FeatureKind) else FeatureKind(kind)
        for name, kind in kinds.items()
    }


def _contains_path_type(annotation: Any) -> bool:
    return annotation is Path or any(map(_contains_path_type, get_args(annotation)))


@cache
def _load_plugins() -> None:
    for plugin in metadata.entry_points(group=PLUGIN_GROUP):
        try:
            plugin.load()
        except Exception as error:
            raise SetupError(
                f"The plugin {plugin.name} ({plugin.value}) failed to load: {error!r}."
            ) from error
