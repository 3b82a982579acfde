"""Inference of the positive class and the class order, which affects Weka, from class names."""

import re
from collections.abc import Collection

import pandas as pd

from pyfijimorph.core.errors import InputError, create_unknown_name_error, format_list
from pyfijimorph.core.normalization import MISSING_VALUES, find_common_prefix, normalize_name

_NEGATIVE_PATTERN = (
    r"\b(b[eé]ni\w+|normal\w*|healthy)\b|^(controls?|neg(ative)?|no|not|other|false)\b|^non|^-$"
)
# In descending priority.
_POSITIVE_PATTERNS = (
    r"\bmali(n|gn\w*)\b",
    r"\binvasive\b",
    r"\b(cancer\w*|carcinomas?)\b",
    r"^(tumou?rs?|abnormal|pos(itive)?|yes|true|m|\+)$",
)
_REFERENCE_PATTERN = (
    r"\b(controls?|ctrl|untreated|vehicle|dmso|sham|mock|placebo"
    r"|wt|wild ?type|baseline|before|pre)\b"
)
_UNDECIDED_PATTERN = r".*\?|unknown|pending|tbd"
_NEUTRAL_RANK = len(_POSITIVE_PATTERNS)
_NEGATIVE_RANK = _NEUTRAL_RANK + 1


def _rank_class_name(name: str) -> int:
    """Rank `name` as a candidate for the positive class; a lower rank is more likely."""
    words = re.sub(r"(?<=\w)[-_]", " ", normalize_name(name))
    if re.search(_NEGATIVE_PATTERN, words):
        return _NEGATIVE_RANK
    for rank, pattern in enumerate(_POSITIVE_PATTERNS):
        if re.search(pattern, words):
            return rank
    return _NEUTRAL_RANK


def _rank_class_names(classes: Collection[str]) -> dict[str, int]:
    """Rank `classes`. If all tie, omit their common prefix, as in `tested_positive`."""
    ranks = {name: _rank_class_name(name) for name in classes}
    if len(set(ranks.values())) > 1:
        return ranks
    words = {name: re.findall(r"[^\W_]+|[+-]$", normalize_name(name)) for name in classes}
    prefix_length = len(find_common_prefix(words.values()))
    return {name: _rank_class_name(" ".join(words[name][prefix_length:])) for name in classes}


def is_diagnosis(name: str) -> bool:
    """Return whether `name` matches a pattern for a positive or a negative class."""
    return _rank_class_name(name) != _NEUTRAL_RANK


def are_diagnoses(names: Collection[str]) -> bool:
    """Return whether `names` are unambiguously class names: 0 and 1 are, 1 and 2 are not."""
    ranks = {_rank_class_name(name) for name in names if len(name) > 2}
    normalized_names = set(map(normalize_name, names))
    return len(ranks) > 1 or normalized_names in ({"0", "1"}, {"b", "m"}, {"+", "-"})


def mask_undecided_classes(classes: pd.Series, declared: Collection[str] = ()) -> pd.Series:
    """Return `classes` with placeholders such as "?" and "pending" replaced by NaN.

    Placeholders are masked only if the other names are diagnoses or `declared` is not empty.
    "null" and "NA" may be a genotype or a treatment, so they need a name such as "malignant"
    beside them. A name in `declared` is never masked.
    """
    names = set(classes.dropna()) - set(declared)
    undecided = {name for name in names if re.fullmatch(_UNDECIDED_PATTERN, normalize_name(name))}
    if declared or any(_rank_class_name(name) < _NEUTRAL_RANK for name in names - {"+"}):
        undecided |= {name for name in names if normalize_name(name) in MISSING_VALUES - {"-"}}
    if declared or are_diagnoses(names - undecided):
        return classes.mask(classes.isin(undecided))
    return classes


def list_positive_candidates(classes: Collection[str]) -> list[str]:
    """List the `classes` whose names suggest the positive class; several if they tie."""
    ranks = _rank_class_names(classes)
    best_rank = min(ranks.values())
    candidates = [name for name in classes if ranks[name] == best_rank]
    # Among names that differ only by a number, such as grades, the highest is positive.
    matches = [re.fullmatch(r"(\D*)(\d+)", normalize_name(name)) for name in candidates]
    if all(matches) and len({match[1] for match in matches if match}) == 1:
        return [max(candidates, key=lambda name: int(re.sub(r"\D", "", normalize_name(name))))]
    return candidates


def resolve_positive_class(
    classes: list[str], positive: str | None = None, *, strict: bool = False
) -> str:
    """Return the element of `classes` that is the positive class.

    Args:
        classes: The class names.
        positive: The requested class, matched after normalization. If None, it is inferred.
        strict: If the names are ambiguous, raise instead of returning the first candidate.

    Raises:
        InputError: `positive` is not in `classes`, or `strict` is set and the names are ambiguous.
    """
    if positive is not None:
        spellings = {normalize_name(name): name for name in classes}
        if normalize_name(positive) not in spellings:
            raise create_unknown_name_error("class", positive, classes)
        return spellings[normalize_name(positive)]
    candidates = list_positive_candidates(classes)
    # Single letters, such as a and b, carry no meaning, so either choice is valid.
    has_words = any(re.search(r"[^\W\d_]{2}", name) for name in candidates)
    if strict and len(candidates) > 1 and has_words:
        raise InputError(
            f"Any of {format_list(candidates)} could be the positive class, for which sensitivity "
            "is computed; choose with --positive, or only compare them with --classifier none."
        )
    return candidates[0]


def to_class_categorical(
    classes: pd.Series, positive: str | None = None, *, strict: bool = False
) -> pd.Series:
    """Convert `classes` to a categorical whose first category is the positive class.

    A series that is already categorical keeps its declared order.

    Raises:
        InputError: `resolve_positive_class` rejects `positive` or, with `strict`, the names.
    """
    if isinstance(classes.dtype, pd.CategoricalDtype):
        return classes.cat.rename_categories(str)
    names = sorted(classes.dropna().unique(), key=normalize_name)
    first = resolve_positive_class(names, positive, strict=strict) if names else None
    return classes.astype(pd.CategoricalDtype(sorted(names, key=lambda name: name != first)))


def get_positive_class(classes: pd.Series, positive: str | None) -> str:
    """Apply `resolve_positive_class` to the categories of the categorical `classes`."""
    return resolve_positive_class(list(classes.cat.categories), positive)


def sort_reference_first(classes: Collection[str], positive: str | None = None) -> list[str]:
    """Sort `classes` for comparison: controls first, then in natural order, `positive` last."""
    ranks = _rank_class_names(classes)

    def get_sort_key(name: str) -> tuple[object, ...]:
        words = re.sub(r"[-_]", " ", normalize_name(name))
        is_positive = positive is not None and normalize_name(name) == normalize_name(positive)
        is_reference = bool(re.search(_REFERENCE_PATTERN, words))
        zero_padded = re.sub(r"\d+", lambda match: match[0].zfill(12), words)
        return is_positive, not is_reference, -ranks[name], zero_padded

    return sorted(classes, key=get_sort_key)
