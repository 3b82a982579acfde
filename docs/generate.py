"""Write the pages in docs/reference from the code. A test fails if they are out of date."""

import inspect
import json
import re
from collections.abc import Iterator
from dataclasses import MISSING
from pathlib import Path
from typing import Literal, get_args, get_origin

import pyfijimorph as pfm
from pyfijimorph.options.declaration import get_flag, iter_options
from pyfijimorph.options.jobs import JOB_OPTIONS
from pyfijimorph.recipes.registry import Stage, get_all_steps

FOLDER = Path(__file__).parent / "reference"
_STAGES = {
    Stage.ENHANCE: "Enhancing: these change the image",
    Stage.SEGMENT: "Segmenting: one of these finds the objects",
    Stage.REFINE: "Refining: these change the objects",
    Stage.MEASURE: "Measuring: these give numbers",
}


def commands() -> Iterator[str]:
    yield "# Commands\n"
    yield (
        "Each command is also a [Python function](../api.md), with the keywords shown here. "
        "`pyfijimorph COMMAND --help` prints the same, and `pyfijimorph recipes` "
        "[lists the recipes](../recipes.md).\n"
    )
    for name, options in JOB_OPTIONS.items():
        yield f"## `{name.replace('_', '-')}`\n\n{inspect.getdoc(options)}\n"
        rows = []
        for field, about in iter_options(options):
            flags = about.flags or [get_flag(options, field.name)]
            typed = [field.name.upper()] if about.is_argument else flags
            shown = "" if about.flags is None else ", ".join(f"`{each}`" for each in typed)
            usual = "required" if field.default is MISSING else _value(field.default or None)
            rows.append((shown, f"`{field.name}`", usual, _text(about.help)))
        yield _table(("Command line", "Python", "Default", "Meaning"), rows)


def steps() -> Iterator[str]:
    yield "# Steps\n"
    yield (
        "A [recipe](../recipes.md) is a list of these steps. Change a setting with "
        "`--set STEP.SETTING=VALUE`. Lengths are in pixels, unless the step has a unit to choose.\n"
    )
    for stage, title in _STAGES.items():
        yield f"## {title}\n"
        for name, step in get_all_steps().items():
            if step.stage != stage or not step.is_builtin:
                continue
            yield f"### `{name}`\n\n{step.summary}\n"
            rows = [
                (
                    f"`{key}`",
                    "required" if each.is_required() else _value(each.default),
                    ", ".join(f"`{choice}`" for choice in _choices(each.annotation)),
                )
                for key, each in step.parameters.model_fields.items()
            ]
            if rows:
                yield _table(("Setting", "Default", "Choices"), rows)


def python() -> Iterator[str]:
    yield "# Python functions and classes\n"
    yield (
        "These are the names in `pyfijimorph`, beside those of the [commands](commands.md). "
        "[The Python API](../api.md) shows them at work.\n"
    )
    for name in sorted(set(pfm.__all__) - set(JOB_OPTIONS), key=str.casefold):
        public = getattr(pfm, name)
        yield f"## `{name}`\n"
        yield from _described(f"pfm.{name}", public)
        for method, member in vars(public).items() if inspect.isclass(public) else ():
            is_method = inspect.isroutine(member) and not method.startswith("_")
            # scikit-learn adds methods of its own to an estimator, which vary with its version.
            if is_method and member.__doc__ and not method.endswith("_request"):
                yield from _described(f"{name}.{method}", getattr(public, method))


def _described(name: str, public: object) -> Iterator[str]:
    if not (inspect.isclass(public) and issubclass(public, Exception)):
        given = [
            each.replace(annotation=each.empty, default=_shown(each.default))
            for each in inspect.signature(public).parameters.values()
            if each.name != "self"
        ]
        yield f"`{name}{str(inspect.Signature(given)).replace('Ellipsis', '...')}`\n"
    text = re.sub(r"\n {8}", " ", inspect.getdoc(public) or "")
    text = re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", text)
    yield re.sub(r"(?m)^(Args|Attributes):", r"\1:\n", text).replace("Args:", "It takes:") + "\n"


def _shown(default: object) -> object:
    is_plain = default is inspect.Parameter.empty or isinstance(default, int | float | str | None)
    return default if is_plain else ...


def _choices(annotation: object) -> list[object]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for each in get_args(annotation) for choice in _choices(each)]


def _value(value: object) -> str:
    return "" if value in (None, "") else f"`{json.dumps(value)}`"


def _text(plain: str) -> str:
    return plain.replace("<", "&lt;")


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def pages() -> dict[Path, str]:
    note = "<!-- Made by docs/generate.py. Change the code, and run that. -->\n"
    return {
        FOLDER / f"{page.__name__}.md": "\n".join([*page(), note])
        for page in (commands, steps, python)
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, "utf-8")
