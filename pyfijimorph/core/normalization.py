"""Normalization of class names and patient IDs, so that spelling variants compare equal."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile
from unicodedata import normalize

import pandas as pd

PATIENT_WORDS = "patient|case|subject|donor|participant|animal|mouse"
_PATIENT_ABBREVIATION_PATTERN = r"^(p|pt|pat) (?=\d)"
MISSING_VALUES = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null"})
MISSING_CLASS_VALUES = MISSING_VALUES - {"null"}  # which is also a genotype
_MAX_SERIAL_NUMBER = 99
_MAX_SERIAL_TOKENS = 4  # as in "cage 1 mouse 2"
_COUNTER_PATTERN = r"\d+|[a-z]|[ivx]{2,4}"


def normalize_name(text: str) -> str:
    """Fold the case, whitespace and Unicode form of `text`."""
    return " ".join(normalize("NFKC", text).casefold().split())


def merge_spellings(
    values: Iterable[object],
    key: Callable[[str], str] | None = None,
    missing_values: Collection[str] = MISSING_VALUES,
) -> list[str | None]:
    """Replace variants such as `Benign`, `benign ` and `BENIGN` by one spelling.

    Args:
        values: The cells of one column.
        key: Maps further variants to a common key.
        missing_values: The normalized spellings of a missing value.

    Returns:
        The merged spelling of each value, or None for a missing value. `-` is not missing if
        some value contains `+`, which shows that it is a test result.
    """
    texts = [
        "" if pd.isna(value) else " ".join(normalize("NFC", str(value)).split()) for value in values
    ]
    normalized = {
        text: re.sub(r"^0*(\d+)(\.0)?$|\.+$", r"\1", normalize_name(text)) for text in set(texts)
    }
    if any("+" in text for text in normalized):
        missing_values = set(missing_values) - {"-"}
    variants_by_key = defaultdict(set)
    for text, normalized_text in normalized.items():
        if normalized_text not in missing_values:
            variants_by_key[(key and key(text)) or normalized_text].add(text)
    spellings = {
        text: text if len(variants) == 1 else min(normalized[variant] for variant in variants)
        for variants in variants_by_key.values()
        for text in variants
    }
    return [spellings.get(text) for text in texts]


def normalize_id(text: str) -> str:
    """Return a key that is equal for IDs such as `Patient 007`, `patient_7` and `P7`."""
    words = re.findall(r"\d+|[^\W\d_]+", normalize_name(text).removesuffix(".0"))
    normalized = " ".join(word.lstrip("0") or "0" for word in words)
    return re.sub(_PATIENT_ABBREVIATION_PATTERN, "patient ", normalized)


def strip_id_prefix(text: str) -> str:
    """Return `normalize_id(text)` without a patient prefix, so that `7` also equals `P7`.

    Use it in leakage checks, where an ambiguous pair must count as a match.
    """
    return re.sub(rf"^({PATIENT_WORDS}) (?=\d)", "", normalize_id(text))


def find_common_prefix(sequences: Iterable[Sequence[str]]) -> list[str]:
    """Return the leading elements that all `sequences` have in common."""
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def find_serial_ids(ids: Collection[str]) -> set[str]:
    """Return the `ids` that only count, so that independent series would reuse them.

    >>> sorted(find_serial_ids(["mouse1", "mouse B", "2041", "ytma10_010704", "Smith"]))
    ['mouse B', 'mouse1']
    """
    tokens = {name: normalize_id(name).split() for name in ids}
    # A prefix that all have, such as the strain or the year, distinguishes none of them.
    prefix_length = len(find_common_prefix(words[:-1] for words in tokens.values()))
    return {name for name, words in tokens.items() if _is_serial(words, prefix_length)}


def _is_serial(tokens: list[str], prefix_length: int) -> bool:
    numbers = [token for token in tokens if token.isdecimal()]
    if len(numbers) == 1 and re.fullmatch("10+1", numbers[0]):  # a series from 101 or 1001
        return True
    varying = tokens[prefix_length:]
    return (
        len(varying) <= _MAX_SERIAL_TOKENS
        and any(re.fullmatch(_COUNTER_PATTERN, token) for token in varying)
        and all(int(token) <= _MAX_SERIAL_NUMBER for token in varying if token.isdecimal())
    )
