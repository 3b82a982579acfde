"""User-facing exceptions and validation helpers. Each message states the cause and the fix."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class PyfijimorphError(Exception):
    """Base class of the errors that the command line reports without a traceback."""


class InputError(PyfijimorphError, ValueError):
    """A file, array or setting is invalid."""


class OptionError(InputError, TypeError):
    """A job received an option that it does not accept."""


class BatchError(InputError):
    """Every task of a batch failed. The job's log is kept, since it has the details."""


class SetupError(PyfijimorphError):
    """Java, a jar or Fiji is missing or broken, so no image can succeed."""


class RecipeError(SetupError):
    """A recipe error that appears only at run time, and would recur for every image."""


class StepError(PyfijimorphError):
    """A plugin, macro or classifier failed, timed out or crashed on this input."""


def create_unknown_name_error(kind: str, name: object, allowed: Iterable[str]) -> InputError:
    """Return the error for an unknown `name` of a `kind`, with the closest name in `allowed`."""
    choices = list(allowed)
    choices_by_folded_name = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(str(name).casefold(), choices_by_folded_name, n=1, cutoff=0.5)
    hint = (
        f"did you mean '{choices_by_folded_name[matches[0]]}'?"
        if matches
        else f"choose from {format_list(choices, 20)}."
    )
    return InputError(f"There is no {kind} '{name}'; {hint}")


def require_value(condition: object, name: str, allowed: str, received: object) -> None:
    """Check that the parameter `name` meets `condition`.

    Raises:
        InputError: "`name` must be `allowed`; received `received`", if `condition` is false.
    """
    if not condition:
        raise InputError(f"{name} must be {allowed}; received {received}.")


def require_pytorch(feature: str, *other_modules: str) -> None:
    """Check that PyTorch and `other_modules` are installed, as `feature` requires.

    Call this before importing PyTorch, which reads OMP_WAIT_POLICY on import.

    Raises:
        SetupError: If a module is missing.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spin-waiting is slow under CPU load
    if not all(map(find_spec, ("torch", *other_modules))):
        raise SetupError(
            f'{feature} needs the cnn extra; in the source directory, run: pip install ".[cnn]"'
        )


def check_format(name: str, version: object, max_version: int) -> None:
    """Check the format `version` of the stored file that `name` describes.

    Raises:
        InputError: If `version` is not an integer from 1 to `max_version`.
    """
    if str(version) not in map(str, range(1, max_version + 1)):
        raise InputError(
            f"{name} has format {version}, and this pyfijimorph reads up to {max_version}; "
            "upgrade it."
        )


def format_list(items: Iterable[object], max_items: int = 5) -> str:
    """Join up to `max_items` of `items`, as in "a, b and 4 more". With no items, return "none"."""
    names = [str(item) for item in items]
    suffix = f" and {len(names) - max_items} more" if len(names) > max_items else ""
    return ", ".join(names[:max_items]) + suffix if names else "none"
