"""Inference of classes and groups from the directories that contain the images.

A `tree` is the table from `build_directory_tree`, and a `level` is one of its columns.
"""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from pyfijimorph.core.class_names import are_diagnoses, is_diagnosis
from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.core.normalization import (
    PATIENT_WORDS,
    find_serial_ids,
    merge_spellings,
    normalize_id,
    normalize_name,
)
from pyfijimorph.io.tables.header import SPECIMEN_WORDS

# Names that are neither class nor group: a data split or a magnification.
_ORGANIZATIONAL_PATTERN = (
    r"(train(ing)?|test(ing)?|val(id(ation)?)?)([-_ ]?(set|data|images))?|fold[-_ ]?\d+"
    r"|\d+ ?x|x ?\d+"
)
_DATE_PATTERN = r"(19|20)\d\d([-_. ]?\d\d?){0,2}"  # an ear tag may match too
_CASE_NUMBER_PATTERN = r"(\D*\d){3}.*"  # at least three digits
_MAX_CLASS_COUNT = 10
_MIN_GROUP_COUNT = 4


def build_directory_tree(image_names: list[str]) -> pd.DataFrame:
    """Return the directory names with a row for each image and a column for each depth."""
    parts = pd.DataFrame(
        [dict(enumerate(name.split("/")[:-1])) for name in image_names], image_names
    )
    levels = {depth: merge_spellings(level, missing_values={""}) for depth, level in parts.items()}
    return pd.DataFrame(levels, image_names, dtype=object)


def apply_layout(tree: pd.DataFrame, layout: str) -> pd.DataFrame:
    """Return the `class` and `group` columns that `layout`, such as `class/_/group`, assigns.

    Raises:
        InputError: `layout` is malformed, or has more levels than `tree`.
    """
    roles = [] if layout == "none" else layout.strip("/").split("/")
    is_valid = set(roles) <= {"class", "group", "_"} and roles.count("class") <= 1
    require_value(
        is_valid, "--folders", "none, or like class/_/group: a word for each level", layout
    )
    level_count = len(tree.columns)
    require_value(
        len(roles) <= level_count, "--folders", f"at most {level_count} levels deep", layout
    )
    labels = pd.DataFrame(index=tree.index)
    for role in ("class", "group"):
        if depths := [depth for depth, level_role in enumerate(roles) if level_role == role]:
            labels[role] = tree[depths].dropna().agg("/".join, axis=1).astype(object)
    return labels


def find_named_classes(tree: pd.DataFrame, known_classes: Sequence[str]) -> pd.Series | None:
    """Return each image's directory that is in `known_classes` or, without any, is a diagnosis."""
    if known_classes:
        allowed = set(map(normalize_name, known_classes))
        classes = _find_topmost(tree, lambda name: normalize_name(name) in allowed)
        return classes if classes.notna().any() else None
    for level in _list_informative_levels(tree):
        if are_diagnoses(set(level.dropna())):
            # Some images may be nested deeper, as in "new batch/benign".
            diagnoses = {name for name in level.dropna().unique() if is_diagnosis(name)}
            classes = _find_topmost(tree.loc[:, level.name :], diagnoses.__contains__)
            return classes.where(classes.notna(), level)
    return None


def infer_classes(tree: pd.DataFrame, known_classes: Sequence[str]) -> pd.Series | None:
    """Return `find_named_classes`, or else the only informative level that is not of IDs.

    Raises:
        InputError: Several levels could be the class, or one could be either class or group.
    """
    if (classes := find_named_classes(tree, known_classes)) is not None or known_classes:
        return classes
    levels = _list_informative_levels(tree)
    explicit_levels = [
        level for level in levels if _matches_all(level, r"(class|grade|stage) \w+", normalize_id)
    ]
    candidates = explicit_levels or [level for level in levels if not _contains_ids(level)]
    if len(candidates) > 1 and all(map(_is_numbered, candidates[1:])):  # treated/1, control/2
        candidates = candidates[:1]
    if len(candidates) > 1:
        raise _create_ambiguity_error("The classes", "class", tree, candidates[:2])
    if not candidates:
        return None
    level = candidates[0]
    if not explicit_levels and _is_numbered(level):
        raise InputError(
            f"The folders {_format_examples(level)} could be the classes (--folders "
            f"{_format_layout(tree, level, 'class')}) or the patients (--folders "
            f"{_format_layout(tree, level, 'group')}); specify which, or pass --folders none."
        )
    return level


def infer_groups(
    tree: pd.DataFrame, classes: pd.Series | None, *, has_class_directories: bool
) -> pd.Series | None:
    """Return each image's patient directory, or else the only remaining informative level.

    Args:
        tree: The directory names.
        classes: The class of each image, if known.
        has_class_directories: Whether `classes` were taken from `tree`.

    Raises:
        InputError: Several levels could be the group, a level may or may not be the group, or
            serial numbers recur in directories that may hold different subjects.
    """
    remaining = tree.mask(tree.eq(classes, axis=0)) if has_class_directories else tree
    patients = _find_topmost(remaining, is_patient_name)
    has_classes = classes is not None and classes.nunique() > 1
    if 2 * patients.count() >= len(patients) and (patients.nunique() > 1 or has_classes):
        if classes is not None:
            _check_unique_parents(tree, patients, classes)
        return patients
    if classes is None:  # no test depends on the groups
        levels = [level for level in _list_informative_levels(remaining) if not _is_dated(level)]
    else:
        levels = [
            level
            for _, level in remaining.items()
            if _could_be_unit(level, classes, has_class_directories=has_class_directories)
        ]
    if not levels:
        return None
    level = levels[0]
    # A top level of case numbers is the group, whatever is nested in it.
    if len(levels) > 1 and (_is_dated(level) or not _matches_all(level, _CASE_NUMBER_PATTERN)):
        raise _create_ambiguity_error("The patients", "group", tree, levels[:2], classes)
    if classes is not None and _is_doubtful_unit(level, classes, has_class_directories):
        raise InputError(
            f"The folders {_format_examples(level)} could be the animals or patients (--folders "
            f"{_format_layout(tree, level, 'group', classes)}), or only hold independent images "
            f"(--folders {_format_layout(tree, level, '_', classes) or 'none'}); specify which."
        )
    return level


def is_patient_name(name: str) -> bool:
    """Return whether `name` is like `Patient 7`, `case_12b` or `P3`.

    The marker `p16 high` and the stage `pT1` are not.
    """
    match = re.match(rf"({PATIENT_WORDS}) \d", normalize_id(name))
    return bool(match) and not re.match(r"pT\d|p\d+\W+[^\W\d]{2}", name)


def _list_informative_levels(tree: pd.DataFrame) -> list[pd.Series]:
    """List the levels that cover half of the images, vary, and are not merely organizational."""
    return [
        level
        for _, level in tree.items()
        if 2 * level.count() >= len(level) and level.nunique() > 1 and not _is_organizational(level)
    ]


def _is_organizational(level: pd.Series) -> bool:
    return level.nunique() <= _MAX_CLASS_COUNT and _matches_all(level, _ORGANIZATIONAL_PATTERN)


def _is_dated(level: pd.Series) -> bool:
    return level.nunique() <= _MAX_CLASS_COUNT and _matches_all(level, _DATE_PATTERN)


def _could_be_unit(level: pd.Series, classes: pd.Series, *, has_class_directories: bool) -> bool:
    """Return whether the directories of `level` could each be one subject."""
    names = set(level.dropna())
    if _is_organizational(level):
        return False
    if len(names) == 1:  # as in control/rat1 and treated/rat1, but not in batch1/control
        is_first = normalize_id(min(names)).endswith(" 1")
        return is_first and has_class_directories and level.name != 0 and classes.nunique() > 1
    if has_class_directories:
        return True
    # A level that restates the classes of a sheet or a pattern is no unit.
    pair_count = len(pd.concat([level, classes], axis=1).dropna().drop_duplicates())
    is_class = pair_count == len(names) == classes.nunique()
    return not (is_class or (len(names) <= _MAX_CLASS_COUNT and are_diagnoses(names)))


def _is_doubtful_unit(level: pd.Series, classes: pd.Series, has_class_directories: bool) -> bool:
    """Return whether `level` could equally be batches of independent images."""
    if level.nunique() == 1 or 2 * level.count() < len(level):
        return True
    if _is_dated(level):
        is_nested = classes.groupby(level).nunique().max() <= 1
        return not (is_nested and level.nunique() > classes.nunique())
    return not has_class_directories and level.nunique() < _MIN_GROUP_COUNT


def _check_unique_parents(tree: pd.DataFrame, patients: pd.Series, classes: pd.Series) -> None:
    """Raise `InputError` if a serial number recurs as in cohort1/mouse1 and cohort2/mouse1."""
    is_patient = tree.eq(patients, axis=0)
    depth = is_patient.sum().idxmax()
    is_serial = is_patient[depth] & patients.isin(find_serial_ids(patients.dropna().unique()))
    keys = [patients.map(normalize_id, na_action="ignore"), classes]
    for _, level in tree.loc[:, tree.columns < depth].items():
        if not _is_organizational(level) and level[is_serial].groupby(keys).nunique().max() > 1:
            same_layout = _format_layout(tree, tree[depth], "group", classes)
            roles = same_layout.split("/")
            roles[tree.columns.get_loc(level.name)] = "group"
            raise InputError(
                f"The names {_format_examples(patients)} recur under {_format_examples(level)}. "
                f"They could be the same animals or patients (--folders {same_layout}) or "
                f"different ones (--folders {'/'.join(roles)}); specify which."
            )


def _contains_ids(level: pd.Series) -> bool:
    return (
        level.nunique() > _MAX_CLASS_COUNT
        or all(map(is_patient_name, level.dropna().unique()))
        or _matches_all(level, rf"({SPECIMEN_WORDS})\b.*", normalize_id)
        or _matches_all(level, _CASE_NUMBER_PATTERN)
    )


def _is_numbered(level: pd.Series) -> bool:
    """Return whether the names in `level` differ only in their numbers."""
    return len({re.sub(r"\d+", "0", normalize_id(name)) for name in level.dropna().unique()}) == 1


def _matches_all(
    level: pd.Series, pattern: str, normalize: Callable[[str], str] = normalize_name
) -> bool:
    return all(re.fullmatch(pattern, normalize(name)) for name in level.dropna().unique())


def _find_topmost(tree: pd.DataFrame, predicate: Callable[[str], bool]) -> pd.Series:
    """Return each image's topmost directory that satisfies `predicate`, or None."""
    matches = set(filter(predicate, tree.stack().dropna().unique())) if tree.size else set()
    topmost = (next((name for name in row if name in matches), None) for row in tree.to_numpy())
    return pd.Series(topmost, tree.index, object)


def _create_ambiguity_error(
    subject: str,
    role: str,
    tree: pd.DataFrame,
    levels: list[pd.Series],
    classes: pd.Series | None = None,
) -> InputError:
    alternatives = [
        f"{_format_examples(level)} (--folders {_format_layout(tree, level, role, classes)})"
        for level in levels
    ]
    return InputError(
        f"{subject} could be the folders {' or '.join(alternatives)}; specify which, with class, "
        "group or _ for each level, or give a --pattern."
    )


def _format_layout(
    tree: pd.DataFrame, level: pd.Series, role: str, classes: pd.Series | None = None
) -> str:
    """Return the `--folders` value that assigns `role` to `level`."""
    roles = []
    for depth, names in tree.items():
        if depth == level.name:
            roles.append(role)
        elif classes is not None and 2 * (names == classes).sum() > len(names):
            roles.append("class")
        else:
            roles.append("_")
    return "/".join(roles).rstrip("_/")


def _format_examples(level: pd.Series) -> str:
    return format_list(level.dropna().unique(), 3)
