"""A macro with its parameters, answers and inputs, and how it receives its images.

A script parameter is `#@ Integer(label="Size", value=30) size`, or the older `// @` form.
"""

import math
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pyfijimorph.bridge.macros.prompts import Prompt, PromptKind, normalize_label
from pyfijimorph.bridge.macros.recording import Subject, find_subject, has_computed_open
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.errors import SetupError, format_list

_DECLARATION_PATTERN = (
    r"(?:(?i:input|both)\s+)?([\w.]+(?:\[\])?)\s*(\(.*\))?\s*(\w+)\s*(\(.*\))?\s*;?\s*(?://.*)?"
)
_ATTRIBUTE_PATTERN = r"""(\w+)\s*=\s*("(?:\\.|[^"\\])*"|'[^']*'|\{[^}]*\}|[^,)]+)"""
_INTEGER_TYPES = ("int", "integer", "long", "short", "byte", "biginteger")
_PROMPT_KINDS_BY_TYPE: dict[str, PromptKind] = {
    **dict.fromkeys((*_INTEGER_TYPES, "float", "double", "bigdecimal"), "number"),
    **dict.fromkeys("string char character colorrgb date".split(), "text"),
    **dict.fromkeys("imageplus dataset img imgplus".split(), "image"),
    **{"boolean": "yes or no", "file": "file", "file[]": "files"},
}


class ScriptParameter(NamedTuple):
    """A declared variable and the prompt that sets it."""

    variable: str
    prompt: Prompt | None  # None if the parameter only shows a message


def parse_parameters(text: MacroText) -> list[ScriptParameter]:
    """Return the script parameters that `text` declares, in order."""
    parameters = []
    in_header = True
    for line_number, line in enumerate(text.code.split("\n"), 1):
        # As in Fiji, the older form is recognised only in the leading comments.
        marker_pattern = r"\s*(?:#|//\s*)@\s*" if in_header else r"\s*#@\s*"
        declaration = re.fullmatch(marker_pattern + _DECLARATION_PATTERN, line)
        type_name = declaration[1].rpartition(".")[2].lower() if declaration else ""
        if declaration and type_name in _PROMPT_KINDS_BY_TYPE:
            attributes = dict(
                re.findall(_ATTRIBUTE_PATTERN, declaration[2] or declaration[4] or "")
            )
            parameters.append(
                _build_parameter(declaration[3], type_name, attributes, line_number, text)
            )
        in_header = (
            in_header
            and not text.uncommented_code.split("\n", line_number)[line_number - 1].strip()
        )
    return parameters


def strip_parameters(code: str) -> str:
    """Remove the `#@` declarations from `code`, preserving line numbers."""
    return re.sub(r"(?m)^[ \t]*#@.*", "", code)


def _build_parameter(
    variable: str, type_name: str, raw_attributes: dict[str, str], line: int, text: MacroText
) -> ScriptParameter:
    kind = _PROMPT_KINDS_BY_TYPE[type_name]
    attributes = {key.lower(): _strip_quotes(value) for key, value in raw_attributes.items()}
    if attributes.get("visibility", "").upper().endswith("MESSAGE"):
        return ScriptParameter(variable, None)
    choices = [
        _strip_quotes(choice)
        for choice in re.findall(r'"[^"]*"|[^,{}\s][^,{}]*', raw_attributes.get("choices", ""))
    ]
    default = attributes.get("value", attributes.get("default", next(iter(choices), None)))
    style = attributes.get("style", "").lower()
    if kind == "file" and (
        "directory" in style or (not style and _is_used_as_directory(variable, text))
    ):
        kind = "folder"
    elif kind == "file" and "save" in style:
        kind = "file to save"
        default = variable
    elif default is None and (kind == "yes or no" or attributes.get("required") == "false"):
        default = {"yes or no": "false", "number": "0"}.get(kind, "")
    label = attributes.get("label") or variable
    limits = (
        _parse_limit(attributes.get("min", ""), -math.inf),
        _parse_limit(attributes.get("max", ""), math.inf),
    )
    prompt = Prompt(label, kind, default, line, choices, alias=variable, limits=limits)
    return ScriptParameter(variable, prompt._replace(is_integer=type_name in _INTEGER_TYPES))


def _parse_limit(text: str, default: float) -> float:
    try:
        return float(text.rstrip("fdLFD"))  # Java's suffixes
    except ValueError:
        return default


def _is_used_as_directory(variable: str, text: MacroText) -> bool:
    """Detect old macros that declare a directory as a plain `@File`."""
    listing_pattern = rf"getFileList\s*\(\s*{variable}\s*\)"
    join_pattern = rf"""\b{variable}\s*\+\s*(File\.separator|["'][/\\])"""
    return bool(re.search(f"{listing_pattern}|{join_pattern}", text.uncommented_code))


def _strip_quotes(value: str) -> str:
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value


InputMode = Literal["open image", "file", "folder", "recorded"]  # the last opens its subject


class Script(NamedTuple):
    """A macro and everything that a run needs except the images."""

    text: MacroText
    input_mode: InputMode
    answers: Mapping[str, list[str]]
    argument: str = ""
    directory: Path = Path()  # the user's working directory, for relative paths in answers
    subject: Subject | None = None  # the image that the macro was recorded on

    @classmethod
    def from_text(
        cls, text: MacroText, answers: Mapping[str, object], argument: str = "", library: str = ""
    ) -> Self:
        """Create a script, inferring its input mode from `text` and Fiji's macro `library`."""
        return cls(
            text,
            _infer_input_mode(MacroText(f"{text.code}\n{library}")),
            _group_answers(answers),
            argument,
            Path.cwd(),
        )

    def resolve_subject(self, images: Collection[Path] = (), name: str | None = None) -> Self:
        """Return a copy in which the subject, if the macro has one, stands for the input image.

        See `find_subject` for `images`, `name` and the errors.
        """
        parameters = parse_parameters(self.text)
        has_image_parameter = any(prompt and prompt.kind == "image" for _, prompt in parameters)
        finds_own_images = self.input_mode != "open image" and (
            self.text.has_file_listing or self.text.has_open_dialog or has_computed_open(self.text)
        )
        if name is None and (has_image_parameter or finds_own_images):
            return self
        if not (subject := find_subject(self.text, images, name)):
            return self
        return self._replace(
            subject=subject, input_mode="recorded" if subject.path else "open image"
        )

    def reject_unused_answers(
        self, used: set[str], asked: list[str], *, allow_mentioned: bool = False
    ) -> None:
        """Raise `SetupError` if an answer matched no prompt.

        Args:
            used: The keys of the answers that matched a prompt.
            asked: The labels of the prompts, for the error message.
            allow_mentioned: Accept keys that occur in the source, which another image may use.
        """
        normalized_code = normalize_label(self.text.code)
        for key in self.answers:
            if key in used or (allow_mentioned and normalize_label(key) in normalized_code):
                continue
            labels = format_list(map(repr, dict.fromkeys(asked)), 12)
            hint = f"; it asked {labels}" if asked else ""
            raise SetupError(f"The answer '{key}' matches no prompt of the macro{hint}.")


class MacroInputs(NamedTuple):
    """The files that are copied into the workspace for one run."""

    root: Path  # their original directory, which replaces the copy's in tables and logs
    files: Mapping[str, Path]  # the source of each file, by its relative path in the copy
    image_paths: Mapping[str, str]  # the relative path of each image in the copy, by its name


def _infer_input_mode(text: MacroText) -> InputMode:
    kinds = {parameter.prompt.kind for parameter in parse_parameters(text) if parameter.prompt}
    has_directory_prompt = text.has_directory_prompt or "folder" in kinds
    has_file_prompt = text.has_file_prompt or "file" in kinds
    if "files" in kinds or (text.has_file_listing and (text.has_open_call or has_directory_prompt)):
        return "folder"
    if text.has_open_dialog or (has_file_prompt and text.has_open_call):
        return "file"
    # A macro that prompts for a directory but opens nothing uses it only for output.
    return "folder" if has_directory_prompt and text.has_open_call else "open image"


def _group_answers(answers: Mapping[str, object]) -> dict[str, list[str]]:
    """Return the values of each label, under its first spelling. A list is several values."""
    spellings: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for label, answer in answers.items():
        for value in answer if isinstance(answer, list | tuple) else [answer]:
            key = spellings.setdefault(normalize_label(label), label)
            groups.setdefault(key, []).append(_format_answer(value))
    return groups


def _format_answer(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
