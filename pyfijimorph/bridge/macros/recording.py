"""Applying a recorded macro to other images.

ImageJ's recorder writes the path and the title of the image that it was used on, the *subject*, as
literals. Each run gets a copy of the code in which they name the current image.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pyfijimorph.bridge.macros.calls import Argument, Call, find_calls
from pyfijimorph.bridge.macros.text import STRING_PATTERN, MacroText, quote_string, unquote_string
from pyfijimorph.core.errors import SetupError, create_unknown_name_error, format_list
from pyfijimorph.io.images.formats import IMAGE_SUFFIXES

_TITLE_FUNCTIONS = ("selectImage", "selectWindow", "imageCalculator")
# The prefixes that ImageJ's commands add to a title, as in "MAX_C1-a.tif".
_TITLE_PREFIX_PATTERN = r"(?:C\d+-|(?:AVG|MAX|MIN|SUM|STD|MED|DUP)_|[A-Z]\w+(?: \w+)? of )*"
# With one of these, a macro can return to the image that was open at its start.
_IMAGE_HANDLE_PATTERN = r"\b(getTitle|getImageID|getInfo|rename)\b|\"Duplicate"
_IMAGE_INDEX_PATTERN = r"\bselectImage\s*\(\s*\d|\"image\.titles\""
_OPTION_VALUE_PATTERN = r"(\[[^\]]*\]|\S+)"


class Subject(NamedTuple):
    """The image that a macro was recorded on.

    Attributes:
        name: Its file name.
        path: The path at which the macro opens it, or None if it was open before the recording.
    """

    name: str
    path: str | None = None


class _FileArgument(NamedTuple):
    """A constant `argument` that is `path`, or is a command's options that contain it."""

    argument: Argument
    path: str
    is_saved: bool

    @property
    def name(self) -> str:
        return PureWindowsPath(self.path).name  # accepts both separators


def find_subject(
    text: MacroText, images: Collection[Path] = (), name: str | None = None
) -> Subject | None:
    """Return the image that `text` was recorded on, or None if it names no such image.

    Args:
        text: The macro.
        images: The job's input images.
        name: The subject's file name, if the user has chosen it.

    Raises:
        SetupError: If several images could be the subject.
        InputError: If the macro has no image called `name`.
    """
    calls = find_calls(text)
    files = list(_iter_file_arguments(calls))
    first_uses = {file.path: file for file in reversed(files)}
    opened_images = [
        file
        for file in files
        if first_uses[file.path] is file and not file.is_saved and _has_image_suffix(file.name)
    ]
    titled = [Subject(title) for title in _find_initial_titles(calls, files, images)]
    opened = [Subject(file.name, file.path) for file in opened_images]
    if name is not None:
        matches = [subject for subject in (*titled, *opened) if name in subject]
        if not matches:
            names = [subject.name for subject in (*titled, *opened)]
            raise create_unknown_name_error("image in the macro called", name, names)
        return matches[0]
    if titled or not opened:
        return _choose_subject(titled, calls, images)
    leading_code = text.uncommented_code[: opened_images[0].argument.start]
    if re.search(_IMAGE_HANDLE_PATTERN, MacroText(leading_code).reachable_code):
        return None
    subject = _choose_subject(opened, calls, images)
    is_auxiliary = (
        subject and subject.name in _list_second_operands(calls) - _list_first_operands(calls)
    ) or (len(opened) == 1 and re.search(_IMAGE_INDEX_PATTERN, text.uncommented_code))
    is_other_file = subject and Path(subject.path or "").resolve() not in map(Path.resolve, images)
    return None if is_auxiliary and is_other_file and _exists(subject) else subject


def retarget_code(
    text: MacroText, subject: Subject, image_path: Path, title: str, output_directory: Path
) -> str:
    """Return the code of `text` for another image, with the same line numbers.

    Args:
        text: The macro.
        subject: The image that it was recorded on.
        image_path: The file that replaces the subject's.
        title: The window title that replaces the subject's.
        output_directory: Receives the files that the macro saves at a constant path.
    """
    calls = find_calls(text)
    files = list(_iter_file_arguments(calls))
    saved_paths = {file.path for file in files if file.is_saved}
    names = _map_names(calls, files, subject, title)
    targets = _map_saved_paths(saved_paths, names, output_directory)
    for target in targets.values():
        target.parent.mkdir(parents=True, exist_ok=True)

    replacements: dict[tuple[int, int], str] = {}
    for file in files:
        is_subject = file.path == subject.path and not file.is_saved
        path = str(image_path if is_subject else targets.get(file.path, file.path))
        start, end, value = file.argument
        if value and value != file.path:  # a command's options
            pattern = rf"=(\[{re.escape(file.path)}\]|{re.escape(file.path)})"
            path = re.sub(pattern, f"=[{path}]".replace("\\", r"\\"), value)
        replacements[start, end] = path
    file_spans = list(replacements)
    for literal in re.finditer(STRING_PATTERN, text.uncommented_code):
        value = unquote_string(literal[0])
        is_file = any(start <= literal.start() < end for start, end in file_spans)
        if not is_file and (new_value := _replace_names(value, names)) != value:
            replacements[literal.span()] = new_value
    code = text.code
    for (start, end), value in sorted(replacements.items(), reverse=True):
        code = code[:start] + quote_string(value) + "\n" * code.count("\n", start, end) + code[end:]
    return code


def has_computed_open(text: MacroText) -> bool:
    """Return whether `text` opens a file whose path is known only at run time."""
    return any(
        call.arguments[-1 if call.name == "run" else 0].value is None
        for call in find_calls(text)
        if call.arguments and (call.name == "open" or call.get_value(0).startswith("Bio-Formats"))
    )


def _iter_file_arguments(calls: list[Call]) -> Iterator[_FileArgument]:
    for call in calls:
        command = call.get_value(0).lower()
        if call.name == "run" and call.get_value(1):
            pattern = rf"\b(open|save|outfile)={_OPTION_VALUE_PATTERN}"
            if match := re.search(pattern, call.get_value(1)):
                path = match[2].removeprefix("[").removesuffix("]")
                if re.search(r"[/\\]", path):
                    yield _FileArgument(call.arguments[1], path, match[1] != "open")
        elif call.name in ("open", "save", "Table.save", "Table.open") and command:
            yield _FileArgument(call.arguments[0], call.get_value(0), call.name.endswith("save"))
        elif call.name == "saveAs" and (path := call.get_value(1)):
            yield _FileArgument(call.arguments[1], path, True)
        elif call.name == "roiManager" and re.match("open|save", command) and call.get_value(1):
            yield _FileArgument(call.arguments[1], call.get_value(1), command != "open")


def _list_titles(calls: list[Call]) -> list[str]:
    """Return the constant window titles that `calls` refer to, and that none of them assigns."""
    assigned = {call.get_value(0) for call in calls if call.name in ("rename", "newImage")}
    assigned |= {call.get_value(0) for call in calls if call.name == "Table.create"}
    for call in calls:
        values = re.findall(rf"\b(?:title|name)={_OPTION_VALUE_PATTERN}", call.get_value(1))
        assigned |= {value.strip("[]") for value in values}
    titles = (
        argument.value
        for call in calls
        if call.name in _TITLE_FUNCTIONS
        for argument in call.arguments[call.name == "imageCalculator" :]
    )
    return [
        title
        for title in titles
        if title and not any(name and re.search(_match_token(name), title) for name in assigned)
    ]


def _find_initial_titles(
    calls: list[Call], files: list[_FileArgument], images: Collection[Path]
) -> list[str]:
    """Return the file names in window titles that the macro doesn't open, save or assign."""
    suffixes = "|".join(map(re.escape, IMAGE_SUFFIXES))
    pattern = rf"{_TITLE_PREFIX_PATTERN}(.+(?i:{suffixes}))(?!\w)"
    image_names = {path.name for path in images}
    names = [
        title if title in image_names else match[1]
        for title in _list_titles(calls)
        if (match := re.match(pattern, title))
    ]
    known_stems = {PureWindowsPath(file.name).stem for file in files if not file.is_saved}
    known_stems |= {PureWindowsPath(name).stem for name in names}
    initial_names = []
    for name in dict.fromkeys(names):
        stem = PureWindowsPath(name).stem
        is_duplicate = (copy := re.fullmatch(r"(.+)-\d", stem)) and copy[1] in known_stems
        is_opened = any(
            not file.is_saved
            and _has_image_suffix(file.name)
            and re.search(_match_token(PureWindowsPath(file.name).stem), stem)
            for file in files
        )
        is_saved = name not in image_names and any(
            file.is_saved and PureWindowsPath(file.name).stem == stem for file in files
        )
        if not (is_duplicate or is_opened or is_saved):
            initial_names.append(name)
    return initial_names


def _choose_subject(
    candidates: list[Subject], calls: list[Call], images: Collection[Path]
) -> Subject | None:
    """Narrow `candidates` to one: an auxiliary image exists, and is applied to another image."""
    image_names = {path.name for path in images}
    operands = _list_second_operands(calls) - _list_first_operands(calls)
    for is_preferred in (
        lambda subject: subject.name not in operands,
        lambda subject: not _exists(subject),
        lambda subject: subject.name in image_names,
    ):
        candidates = list(filter(is_preferred, candidates)) or candidates
    if len(candidates) > 1:
        raise SetupError(
            f"The macro names the images {format_list(subject.name for subject in candidates)}, "
            "and only one can stand for each input image; choose it with --subject."
        )
    return next(iter(candidates), None)


def _list_first_operands(calls: list[Call]) -> set[str]:
    return {call.get_value(1) for call in calls if call.name == "imageCalculator"}


def _list_second_operands(calls: list[Call]) -> set[str]:
    return {call.get_value(2) for call in calls if call.name == "imageCalculator"}


def _map_names(
    calls: list[Call], files: list[_FileArgument], subject: Subject, title: str
) -> dict[str, str]:
    """Map each name that is derived from the subject's to the one derived from `title`."""
    old = PureWindowsPath(subject.name)
    new = PureWindowsPath(title)
    names = {file.name: file.name for file in files if not file.is_saved}  # auxiliary files
    names[subject.name] = title
    for name in (*_list_titles(calls), *(file.name for file in files if file.is_saved)):
        if not any(re.search(_match_token(known_name), name) for known_name in list(names)):
            new_name = re.sub(_match_token(old.stem), new.stem.replace("\\", r"\\"), name, count=1)
            if re.fullmatch(rf"{re.escape(old.stem)}-\d+{re.escape(old.suffix)}", name):
                new_name = new_name.removesuffix(old.suffix) + new.suffix  # from Duplicate
            if new_name != name:
                names[name] = new_name
    return names


def _map_saved_paths(
    paths: Collection[str], names: Mapping[str, str], output_directory: Path
) -> dict[str, Path]:
    """Map `paths` into `output_directory`, below their common directory and with new names."""
    parents = {
        path: re.sub(r"\.\.|:", "_", PureWindowsPath(path).parent.as_posix()) for path in paths
    }
    parents = {
        path: posixpath.normpath(f"/{parent.lstrip('/')}") for path, parent in parents.items()
    }
    root = posixpath.commonpath(list(parents.values())) if paths else ""
    return {
        path: output_directory
        / posixpath.relpath(parent, root)
        / _replace_names(PureWindowsPath(path).name, names)
        for path, parent in parents.items()
    }


def _replace_names(text: str, names: Mapping[str, str]) -> str:
    """Replace `names` in a title or in a command's options. A path is left unchanged."""
    pattern = "|".join(map(_match_token, sorted(filter(None, names), key=len, reverse=True)))

    def replace_in_title(title: str) -> str:
        is_path = re.search(r"[/\\]", title)
        return title if is_path else re.sub(pattern, lambda match: names[match[0]], title)

    def replace_in_option(option: re.Match[str]) -> str:
        value = replace_in_title(option[1])
        return f"=[{value}]" if " " in value and not value.startswith("[") else f"={value}"

    if re.match(r"[\w ]*\w=", text):
        return re.sub(f"={_OPTION_VALUE_PATTERN}", replace_in_option, text)
    return replace_in_title(text)


def _match_token(name: str) -> str:
    """Return a pattern for `name` where it is not part of a longer run of letters and digits."""
    return rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"


def _has_image_suffix(name: str) -> bool:
    return PureWindowsPath(name).suffix.lower() in IMAGE_SUFFIXES


def _exists(subject: Subject | None) -> bool:
    # Path.exists raises an error for a string that is too long to be a file name.
    return bool(subject and subject.path and os.path.exists(subject.path))  # noqa: PTH110
