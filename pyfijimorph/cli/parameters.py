"""Convert a job's options to Typer parameters, and the parsed values back to keyword arguments."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field
from pathlib import Path
from typing import Annotated, Any

import typer

from pyfijimorph.core.errors import InputError
from pyfijimorph.options.declaration import OptionInfo, get_flag, iter_options

# The command-line type of each annotation in `options`. An annotation that is missing here raises
# KeyError when the commands are built.
_CLI_TYPES: dict[str, Any] = {
    "int": int,
    "float": float,
    "bool": bool,
    **dict.fromkeys(
        ("str", "RecipeLike", "Channel", "Plane", "Coverage", "FijiChoice", "Scheduler"), str
    ),
    **dict.fromkeys(("Pairing", "SharedIds"), str),
    **dict.fromkeys(("PathLike", "Table", "OneImage", "Masks", "Labels"), Path),
    **dict.fromkeys(("Images", "ImagesOrTable"), list[Path]),
    **dict.fromkeys(("Names", "Recipes", "Classifiers", "Settings", "Answers"), list[str]),
}


def build_parameters(options_class: type) -> list[inspect.Parameter]:
    """Return a Typer parameter for each option of `options_class` that has a command-line form."""
    return [
        _build_parameter(option, info, info.flags or (get_flag(options_class, option.name),))
        for option, info in iter_options(options_class)
        if info.flags is not None
    ]


def _build_parameter(
    option: Field[Any], info: OptionInfo, flags: tuple[str, ...]
) -> inspect.Parameter:
    cli_type = _CLI_TYPES[_get_type_name(option)]
    # Python may omit `output` and use the returned value, but a command's results would be lost.
    if option.default is MISSING or (option.name == "output" and option.default is None):
        default: Any = inspect.Parameter.empty
    else:
        default = None if option.default == () else option.default
        if cli_type is not bool:
            cli_type = cli_type | None
    if info.is_argument:
        declaration = typer.Argument(help=info.help)
    else:
        declaration = typer.Option(*flags, help=info.help)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[cli_type, declaration],
    )


def _get_type_name(option: Field[Any]) -> str:
    return str(option.type).removesuffix(" | None")


def parse_arguments(options_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the `values` that Typer parsed to keyword arguments of the job's function.

    Raises:
        InputError: If a `NAME=VALUE` argument is malformed.
    """
    arguments = {name: value for name, value in values.items() if value not in (None, [])}
    for option, _ in iter_options(options_class):
        parser = _PARSERS.get(_get_type_name(option))
        if parser and option.name in arguments:
            arguments[option.name] = parser(arguments[option.name])
    if "=" in arguments.get("vary", ""):  # `--vary NAME=[1,2]` carries two options
        arguments["vary"], choices = _parse_setting(arguments["vary"])
        if not isinstance(choices, list):
            choices = str(choices).strip("[]").split(",")
        arguments["values"] = choices
    return arguments


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `STEP.NAME=VALUE` strings. A value is TOML, or a plain string if it isn't valid TOML.

    Raises:
        InputError: If a string doesn't have that form.
    """
    return dict(map(_parse_setting, assignments))


def _parse_setting(assignment: str) -> tuple[str, Any]:
    key, separator, value = (part.strip() for part in assignment.partition("="))
    if not separator or "." not in key:
        raise InputError(
            f"--set takes STEP.NAME=VALUE, such as learn.folds=5; received {assignment}."
        )
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _parse_answers(assignments: Iterable[str]) -> dict[str, list[str]]:
    answers: dict[str, list[str]] = {}
    for assignment in assignments:
        label, separator, value = assignment.partition("=")
        if not separator or not label.strip():
            raise InputError(
                f"--answer takes LABEL=VALUE, such as Smallest=30; received {assignment}."
            )
        answers.setdefault(label.strip(), []).append(value.strip())
    return answers


def _parse_number_or_name(value: str) -> int | str:
    return int(value) if value.isdecimal() else value


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "Settings": parse_settings,
    "Answers": _parse_answers,
    "Channel": _parse_number_or_name,
    "Plane": _parse_number_or_name,
}
