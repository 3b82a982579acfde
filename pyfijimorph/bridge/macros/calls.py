"""Finding the function calls in macro source code, and the values of constant arguments."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyfijimorph.bridge.macros.text import STRING_PATTERN, MacroText, unquote_string


class Argument(NamedTuple):
    """An argument's offsets in the source, and its value if it is a constant string."""

    start: int
    end: int
    value: str | None


class Call(NamedTuple):
    """A call of the function `name` at the offset `start`."""

    name: str
    start: int
    arguments: list[Argument]

    def get_value(self, index: int) -> str:
        """Return the argument at `index`, or "" if it is absent or not a constant string."""
        return (self.arguments[index].value or "") if index < len(self.arguments) else ""


def find_calls(text: MacroText) -> list[Call]:
    """Return the calls in `text`, in source order."""
    constants = _find_constants(text)
    calls = []
    for match in re.finditer(r"([A-Za-z_][\w.]*)\s*\(", text.masked_code):
        arguments = [
            Argument(start, end, _evaluate(text.uncommented_code[start:end], constants))
            for start, end in _split_arguments(text.masked_code, match.end())
        ]
        calls.append(Call(match[1], match.start(), arguments))
    return calls


def _split_arguments(masked_code: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the offsets of each argument of the list that begins at `start`."""
    depth = 0
    for match in re.compile(r"[(),]").finditer(masked_code, start):
        if not depth and match[0] != "(":
            yield start, match.start()
            start = match.end()
        depth += {"(": 1, ")": -1, ",": 0}[match[0]]
        if depth < 0:
            return


def _find_constants(text: MacroText) -> dict[str, str]:
    """Return the variables that are assigned once, with a constant string."""
    counts = Counter(re.findall(r"(\w+)\s*\+?=(?!=)", text.masked_code))
    constants = {"File.separator": "/"}
    for match in re.finditer(r"(\w+)\s*=(?!=)([^;\n]*)", text.masked_code):
        value = _evaluate(text.uncommented_code[slice(*match.span(2))], constants)
        if value is not None and counts[match[1]] == 1:
            constants[match[1]] = value
    return constants


def _evaluate(expression: str, constants: Mapping[str, str]) -> str | None:
    """Return the value of a concatenation of string literals and `constants`, or else None."""
    tokens = re.findall(rf"{STRING_PATTERN}|[\w.]+|\S", expression)
    if len(tokens) % 2 == 0 or set(tokens[1::2]) - {"+"}:
        return None
    parts = [
        unquote_string(token) if token[0] in "\"'" else constants.get(token)
        for token in tokens[::2]
    ]
    return None if None in parts else "".join(filter(None, parts))
