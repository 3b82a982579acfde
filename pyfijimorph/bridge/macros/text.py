"""Static analysis of ImageJ macro source code."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyfijimorph.core.errors import InputError, create_unknown_name_error
from pyfijimorph.core.storage import read_text

_OTHER_LANGUAGE_SUFFIXES = (".py", ".groovy", ".js", ".bsh", ".java", ".rb", ".clj", ".r")
STRING_PATTERN = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT_PATTERN = r"//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#@[^\n]*"
_BLOCK_PATTERN = r"\b(?:function\s+(\w+)\s*\([^)]*\)|macro\s*(\"[^\"]*\"|'[^']*'))\s*\{"
# getDirectory shows no dialog for these arguments.
_BUILT_IN_DIRECTORIES = (
    "plugins|macros|luts|home|downloads|startup|imagej|current|default|preferences|temp|image|"
    "file|cwd"
)
_DIRECTORY_PROMPT_PATTERN = (
    rf"""\bgetDir(ectory)?\s*\(\s*(?!\s|["'](?i:{_BUILT_IN_DIRECTORIES})["'])"""
    r"|\bDialog\.addDirectory"
)
_FILE_PROMPT_PATTERN = r"\bFile\.openDialog|\bDialog\.addFile"
_OPEN_DIALOG_PATTERN = r"""(?<![.\w])open\s*(\(\s*(""|'')?\s*\)|;)"""
_OPEN_DIALOG_PATTERN += r"""|\brun\s*\(\s*"(Open\.\.\.|Bio-Formats( Importer)?)"\s*\)"""
_OPEN_PATTERN = r"""(?<![.\w])open\s*\(|File\.openSequence|Ext\.(openImagePlus|setId)"""
_OPEN_PATTERN += r"""|"(Bio-Formats(?! (Macro|Exp))|Image Sequence)"""


@dataclass(frozen=True)
class MacroText:
    """The source code of a macro file, with properties derived without running it."""

    code: str

    @classmethod
    def from_file(cls, file: Path) -> "MacroText":
        """Read `file`, raising `InputError` if it is in another language or has no code."""
        if file.suffix.lower() in _OTHER_LANGUAGE_SUFFIXES:
            raise InputError(
                f"{file.name} is not in ImageJ's macro language; only that can be run."
            )
        text = cls(read_text(file).replace("\r\n", "\n").replace("\r", "\n"))
        if not text.uncommented_code.strip():
            raise InputError(f"{file.name} contains no macro code.")
        return text

    @cached_property
    def uncommented_code(self) -> str:
        """`code` with comments replaced by spaces, so that offsets are unchanged."""
        return re.sub(
            f"({STRING_PATTERN})|{_COMMENT_PATTERN}",
            lambda match: match[1] or _mask_with_spaces(match[0]),
            self.code,
            flags=re.S | re.M,
        )

    @cached_property
    def masked_code(self) -> str:
        """`uncommented_code` with the contents of strings also replaced by spaces."""
        return re.sub(
            STRING_PATTERN,
            lambda match: match[0][0] + _mask_with_spaces(match[0][1:-1]) + match[0][0],
            self.uncommented_code,
        )

    @cached_property
    def string_literals(self) -> list[str]:
        """The contents of all string literals."""
        return [literal[1:-1] for literal in re.findall(STRING_PATTERN, self.uncommented_code)]

    @cached_property
    def _blocks(self) -> list[tuple[bool, str, slice]]:
        """`(is_macro, name, span)` for each function and each named macro."""
        blocks = []
        for header in re.finditer(_BLOCK_PATTERN, self.masked_code):
            depth = 1
            end = len(self.masked_code)
            for brace in re.compile("[{}]").finditer(self.masked_code, header.end()):
                depth += 1 if brace[0] == "{" else -1
                if not depth:
                    end = brace.end()
                    break
            name = header[1] or self.uncommented_code[header.start(2) + 1 : header.end(2) - 1]
            blocks.append((not header[1], name, slice(header.start(), end)))
        return blocks

    @property
    def macro_names(self) -> list[str]:
        """The names of the macros, without keyboard shortcuts. ImageJ runs the first."""
        return [re.sub(r"\s*\[.*\]$", "", name) for is_macro, name, _ in self._blocks if is_macro]

    def select_macro(self, name: str) -> "MacroText":
        """Return a copy that runs the macro `name`: earlier macros become unused functions."""
        if name not in self.macro_names:
            raise create_unknown_name_error("macro in this file called", name, self.macro_names)
        code = self.code
        macro_spans = [span for is_macro, _, span in self._blocks if is_macro]
        for index, span in reversed(list(enumerate(macro_spans[: self.macro_names.index(name)]))):
            brace = self.masked_code.index("{", span.start)
            newlines = "\n" * code.count("\n", span.start, brace)
            code = f"{code[: span.start]}function unused{index}(){newlines}{code[brace:]}"
        return MacroText(code)

    @cached_property
    def reachable_code(self) -> str:
        """The top-level code, the first macro, and the functions that they call."""
        macro_spans = [span for is_macro, _, span in self._blocks if is_macro]
        function_spans = {name: span for is_macro, name, span in self._blocks if not is_macro}
        code = self.uncommented_code
        for span in [*macro_spans[1:], *function_spans.values()]:
            code = code[: span.start] + _mask_with_spaces(code[span]) + code[span.stop :]
        while called_functions := [
            name for name in function_spans if re.search(rf"\b{name}\b", code)
        ]:
            code += "\n".join(
                self.uncommented_code[function_spans.pop(name)] for name in called_functions
            )
        return code

    @property
    def has_directory_prompt(self) -> bool:
        return bool(re.search(_DIRECTORY_PROMPT_PATTERN, self.reachable_code))

    @property
    def has_file_prompt(self) -> bool:
        return bool(re.search(_FILE_PROMPT_PATTERN, self.reachable_code))

    @property
    def has_open_dialog(self) -> bool:
        """Whether a reachable command shows a file dialog and opens the chosen file."""
        return bool(re.search(_OPEN_DIALOG_PATTERN, self.reachable_code))

    @property
    def has_open_call(self) -> bool:
        return bool(re.search(_OPEN_PATTERN, self.reachable_code))

    @property
    def has_file_listing(self) -> bool:
        return bool(
            re.search(r"\bgetFileList\b|File\.openSequence|\"Image Sequence", self.reachable_code)
        )

    def is_conditional_exit(self, line: int) -> bool:
        """Return whether the `exit` in the one-based `line` is inside a branch or a loop."""
        lines = self.masked_code.split("\n")
        prefix = "\n".join(lines[:line]).rpartition("exit")[0]
        while (
            collapsed := re.sub(
                r"\([^()]*\)|\{[^{}]*\}", lambda match: ";" if match[0][0] == "{" else "", prefix
            )
        ) != prefix:
            prefix = collapsed
        block_headers = [part.rpartition(";")[2] for part in prefix.split("{")]
        return any(re.search(r"\b(if|else|for|while|do)\b", header) for header in block_headers)


def read_macro_library(fiji: str | None) -> str:
    """Return the functions that `fiji` adds to every macro (macros/Library.txt), or ""."""
    file = Path(fiji, "macros", "Library.txt") if fiji else None
    return read_text(file) if file and file.is_file() else ""


def quote_string(text: str) -> str:
    """Return `text` as an escaped macro string literal."""
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    return f'"{text.translate(str.maketrans(escapes))}"'


def unquote_string(literal: str) -> str:
    """Return the value of the macro string `literal`."""
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), literal[1:-1])


def _mask_with_spaces(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
