"""Declare an option once, as a dataclass field that yields its keyword, flag and help text."""

from collections.abc import Callable, Iterator
from dataclasses import Field, field, fields
from numbers import Real
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_METADATA_KEY = "option"


class OptionInfo(NamedTuple):
    """The metadata of one option.

    Attributes:
        help: The text for `--help`, the docstring and the manual.
        flags: The command-line flags. Empty if the flag is derived from the option's name, and
            None if the option exists only in Python.
        setting: The recipe setting that the option overrides, such as "learn.folds".
        is_recorded: Whether run.json stores the value, because `repeat` needs it.
        is_argument: Whether it is a positional argument on the command line.
    """

    help: str
    flags: tuple[str, ...] | None = ()
    setting: str | None = None
    is_recorded: bool = False
    is_argument: bool = False


def describe_argument(help_text: str) -> dict[str, OptionInfo]:
    """Return the `field(metadata=...)` of a positional command-line argument."""
    return {_METADATA_KEY: OptionInfo(help_text, is_argument=True)}


def describe_flag(help_text: str, *flags: str) -> dict[str, OptionInfo]:
    """Return the `field(metadata=...)` of an option that the command line takes by `flags`."""
    return {_METADATA_KEY: OptionInfo(help_text, flags)}


def declare_option(
    default: T,
    help_text: str,
    *flags: str,
    setting: str | None = None,
    is_recorded: bool = False,
    is_python_only: bool = False,
) -> T:
    """Return a dataclass field with `default` and the metadata that `OptionInfo` describes."""
    info = OptionInfo(help_text, None if is_python_only else flags, setting, is_recorded)
    return field(default=default, metadata={_METADATA_KEY: info})


def iter_options(options: Any) -> Iterator[tuple[Field[Any], OptionInfo]]:
    """Yield each field of an options class or instance with its metadata, positional ones first."""
    for option in sorted(fields(options), key=lambda option: bool(option.kw_only)):
        yield option, option.metadata[_METADATA_KEY]


def get_explicit_options(
    options: Any, predicate: Callable[[OptionInfo], object] = bool
) -> dict[str, Any]:
    """Return, by name, the values in `options` that differ from their defaults.

    Args:
        options: An instance of an options class.
        predicate: Selects the options to consider.
    """
    explicit = {}
    for option, info in iter_options(options):
        if predicate(info):
            value = getattr(options, option.name)
            if not _equals_default(value, option.default):
                explicit[option.name] = value
    return explicit


def _equals_default(value: object, default: object) -> bool:
    """Compare by value, so that 600.0 equals 600, but never compare an array elementwise."""
    if isinstance(value, list):
        value = tuple(value)
    return value is default or (isinstance(value, Real | str | tuple) and value == default)


def get_flag(options: Any, name: str) -> str:
    """Return the long command-line flag of the option `name`, such as "--pixel-size"."""
    info = next(info for option, info in iter_options(options) if option.name == name)
    return info.flags[-1] if info.flags else f"--{name.replace('_', '-')}"
