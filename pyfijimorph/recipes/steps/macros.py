"""Steps that run a user's ImageJ macro."""

from pathlib import Path

import numpy as np
from pydantic import FilePath, PositiveFloat

from pyfijimorph.bridge.fiji import Fiji
from pyfijimorph.bridge.macros.runner import get_default_runner
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import StepError, require_value
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import Stage, StepTraits, builtin_step

Answers = dict[str, bool | int | float | str] | None


@builtin_step(Stage.ENHANCE, StepTraits(executes_code=True))
def macro(
    field: Field,
    *,
    file: FilePath,
    argument: str = "",
    answers: Answers = None,
    timeout: PositiveFloat = 300,
) -> None:
    """Run your ImageJ macro, which must leave the enhanced image active.

    Args:
        file: The macro's file.
        argument: The text that the macro reads with `getArgument()`.
        answers: The answers to the macro's dialogs and prompts, by their labels.
        timeout: The time limit for one image, in seconds.
    """
    image = field.for_imagej("macro")
    field.image = _run_macro(field, image, "macro", file, argument, answers, timeout)


@builtin_step(Stage.SEGMENT, StepTraits(executes_code=True))
def macro_mask(
    field: Field,
    *,
    file: FilePath,
    argument: str = "",
    answers: Answers = None,
    timeout: PositiveFloat = 300,
) -> None:
    """Run your ImageJ macro, which must leave a mask (objects 255) or a label image active.

    Args:
        file: The macro's file.
        argument: The text that the macro reads with `getArgument()`.
        answers: The answers to the macro's dialogs and prompts, by their labels.
        timeout: The time limit for one image, in seconds.
    """
    image = field.for_imagej("macro_mask")
    result = _run_macro(field, image, "macro_mask", file, argument, answers, timeout)
    if not _is_segmentation(result, image):
        raise StepError(
            f"{file.name} left no mask: the image that is active at its end is neither binary nor "
            'a label image. End it with run("Convert to Mask"), or run it with `pyfijimorph macro`.'
        )
    field.labels = result


def _run_macro(
    field: Field,
    image: Array,
    step_name: str,
    file: Path,
    argument: str,
    answers: Answers,
    timeout: float,
) -> Array:
    """Run `file` on `image` in the job's Fiji or else in ImageJ, and return the active image."""
    engine = field.get_engine(step_name)
    if isinstance(engine, Fiji):
        runner = engine.macros
    else:
        runner = get_default_runner()
        field.runners[step_name] = "imagej"
    code = MacroText.from_file(file).code
    result = runner.run_on_array(
        image, code, argument, answers or {}, timeout, may_be_recorded=True
    )
    shape = field.image.shape[:2]
    require_value(
        result.shape[:2] == shape, "The macro's result", f"of size {shape}", result.shape[:2]
    )
    return result


def _is_segmentation(result: Array, input_image: Array) -> bool:
    """Return whether a macro's `result` is a mask or a label image.

    A label image has about one connected component for each value; an intensity image has many.
    """
    from skimage.measure import label

    values = np.unique(result)
    if result.ndim != 2 or (values < 0).any() or (values != np.round(values)).any():
        return False
    if np.count_nonzero(values) <= 1 and values[0] in (0, 255):
        return True
    if np.array_equal(result, input_image):
        return False
    component_count = label(result.astype(np.int64), return_num=True)[1]
    return component_count <= min(2 * len(values), np.count_nonzero(result) / 2)
