"""Steps bound to their parameters and pickled, so a worker needn't import the user's script."""

import pickle
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pyfijimorph.core.errors import InputError, PyfijimorphError, SetupError, StepError
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.recipes.code_hash import compute_code_hash, is_installed, list_libraries
from pyfijimorph.recipes.column_kinds import KindDeclarations
from pyfijimorph.recipes.drawn_objects import apply_to_drawn_objects
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.read_tracing import TRACEABLE_LIBRARIES, trace_file_reads
from pyfijimorph.recipes.registry import Stage, Step, get_step


class BoundStep(NamedTuple):
    """A step with its parameter values, in a form that can be sent to a worker.

    Attributes:
        name: The step's name.
        stage: Its stage.
        parameters: Its parameter values, as the recipe has them.
        file_parameters: The keys of `parameters` whose values are paths.
        code_hash: The hash of a user-defined step's code. None for a built-in step, whose code is
            covered by the package's own hash.
        changes_objects: Whether it may change which objects there are.
        pickled_function: The pickle of a function that takes only the field.
        kinds: The kinds that it declares for its columns.
        weights_hash: The hash of the pretrained weights that it reads.
        is_traceable: Whether every file that it reads can be traced; see `trace_file_reads`.
    """

    name: str
    stage: Stage
    parameters: Mapping[str, Any]
    file_parameters: list[str]
    code_hash: str | None
    changes_objects: bool
    pickled_function: bytes
    kinds: KindDeclarations
    weights_hash: str | None = None
    is_traceable: bool = True

    def get_cache_identity(self, get_file_hash: Callable[[Path], str]) -> list[object]:
        """Return this step's part of a cache key.

        Each path is replaced by `get_file_hash(path)`, so that moving a file repeats no work.
        """
        hashes = {name: get_file_hash(Path(self.parameters[name])) for name in self.file_parameters}
        return [self.name, {**self.parameters, **hashes}, self.code_hash, self.weights_hash]


def bind_step(step_config: Mapping[str, Any]) -> BoundStep:
    """Bind a step to the parameters in `step_config`, which `validate_step` returned.

    Raises:
        InputError: If a user-defined step can't be pickled.
    """
    name = step_config["step"]
    step = get_step(name)
    parameters = {key: value for key, value in step_config.items() if key != "step"}
    function = partial(step.function, **dict(step.parameters(**parameters)))
    pickled = pickle.dumps(function) if step.is_builtin else _pickle_user_step(name, function)
    return BoundStep(
        name=name,
        stage=step.stage,
        parameters=parameters,
        file_parameters=step.list_file_parameters(parameters),
        code_hash=None if step.is_builtin else _hash_user_step(step),
        changes_objects=step.stage in (Stage.SEGMENT, Stage.REFINE) or step.traits.selects_objects,
        pickled_function=pickled,
        kinds=KindDeclarations.from_traits(step.traits, parameters),
        weights_hash=step.traits.hash_weights(parameters) if step.traits.hash_weights else None,
        is_traceable=step.is_builtin or list_libraries(step.function) <= TRACEABLE_LIBRARIES,
    )


def preload_steps(steps: Iterable[BoundStep]) -> None:
    """Start what the built-in `steps` will need, such as ImageJ, without waiting for it."""
    for step in steps:
        if not step.code_hash and (preload := get_step(step.name).traits.preload):
            preload()


def apply_steps(field: Field, steps: Iterable[BoundStep]) -> Field:
    """Run `steps` on `field` in order, and return `field`.

    Raises:
        PyfijimorphError: If a step rejects this image. The message names the step.
        StepError: If a user-defined step raises any other exception.
        SetupError: If a step returns a value, or a segmenter doesn't set `field.labels`.
    """
    for step in steps:
        tracing = trace_file_reads(is_traceable=step.is_traceable)
        try:
            function = _unpickle_function(step.pickled_function)
            traits = None if step.code_hash else get_step(step.name).traits
            with tracing if step.code_hash else nullcontext():
                return_value = apply_to_drawn_objects(field, function, step.stage, traits)
        except SetupError:
            raise
        except PyfijimorphError as error:
            raise type(error)(f"In step {step.name}: {error}") from error
        except Exception as error:
            if not step.code_hash:
                raise
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if Path(frame.filename).parent != Path(__file__).parent
            ]
            location = f", line {frames[0].lineno}" if frames else ""
            raise StepError(
                f"In step {step.name}{location}: {type(error).__name__}: {error}"
            ) from error
        if return_value is not None:
            raise SetupError(
                f"The step {step.name} returned a value; it must change `field` instead, as in "
                "field.labels = ..."
            )
        if step.stage == Stage.SEGMENT and not field.labels.size:
            raise SetupError(f"The step {step.name} must set field.labels.")
        field.runners.setdefault(step.name, "python" if step.code_hash else "embedded")
    return field


def apply_enhancements(field: Field, steps: Iterable[BoundStep]) -> BoundStep:
    """Run the enhancing steps of a recipe's `steps` on `field`, and return its segmenter."""
    *enhancements, segmenter = (step for step in steps if step.stage <= Stage.SEGMENT)
    apply_steps(field, enhancements)
    return segmenter


def _hash_user_step(step: Step) -> str:
    """Hash the code of `step`, together with the kinds that it declares if there are any."""
    code_hash = compute_code_hash(step.function)
    kinds = (step.traits.feature_kinds, step.traits.measure_kinds)
    return compute_hash(code_hash, repr(kinds)) if any(kinds) else code_hash


def _pickle_user_step(name: str, function: Callable[[Field], None]) -> bytes:
    """Pickle `function` with the code of the user's modules, which a cluster's machines lack."""
    import cloudpickle

    registered_names = cloudpickle.list_registry_pickle_by_value()
    user_modules = [
        module
        for module_name, module in list(sys.modules.items())
        if "." not in module_name
        and module_name == getattr(module, "__name__", None)
        and module_name not in registered_names
        and not is_installed(module)
    ]
    try:
        for module in user_modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(function)
    except Exception as error:
        raise InputError(
            f"The step {name} uses an object that can't be sent to a worker ({error}); "
            "create that object inside the step."
        ) from error
    finally:
        for module in user_modules:
            cloudpickle.unregister_pickle_by_value(module)


@lru_cache(32)
def _unpickle_function(pickled_function: bytes) -> Callable[[Field], object]:
    return pickle.loads(pickled_function)
