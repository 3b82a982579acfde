"""The design of a study: its unit, its pairing, and the role of each directory level."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.core.normalization import find_common_prefix, find_serial_ids, normalize_id
from pyfijimorph.stats.t_tests import Pairing
from pyfijimorph.study.labels.directories import build_directory_tree

_MAX_LEVEL_EXAMPLES = 3


class DirectoryLevel(BaseModel):
    """One depth of the directory tree: its role, and its first few names."""

    model_config = ConfigDict(frozen=True)

    role: Literal["class", "group", "ignored"]
    examples: tuple[str, ...]


class Design(BaseModel):
    """What counts as one observation when classes are compared.

    Attributes:
        unit: "group" if the samples have groups, and otherwise "sample".
        pairing: Whether a group name in several classes denotes one subject.
        is_pairing_explicit: Whether `pairing` is from `--design`.
        shared_groups: The group names that occur in several classes.
        levels: The directory levels, from the top.
    """

    model_config = ConfigDict(frozen=True)

    unit: Literal["group", "sample"] = "sample"
    pairing: Pairing = "unpaired"
    is_pairing_explicit: bool = False
    shared_groups: tuple[str, ...] = ()
    levels: tuple[DirectoryLevel, ...] = ()

    def format_summary(self) -> str:
        """Return the design as sentences for the terminal."""
        shared = format_list(self.shared_groups, _MAX_LEVEL_EXAMPLES)
        pairing = {
            "paired": f"paired by {shared}",
            "unpaired": "unpaired",
            "undecided": (
                f"{shared} may or may not be the same in each class, so there is no p-value "
                "without --design paired or --design unpaired"
            ),
        }[self.pairing]
        summary = f"Design: the unit is the {self.unit}; {pairing}."
        if not self.levels:
            return summary
        levels = " / ".join(f"{level.role} ({', '.join(level.examples)})" for level in self.levels)
        return f"{summary} Directories: {levels}."


def resolve_design(table: pd.DataFrame, pairing: str | None = None) -> tuple[pd.DataFrame, Design]:
    """Determine the design of `table`, which has `image` and, where known, `class` and `group`.

    Args:
        table: One row per sample.
        pairing: "paired", "unpaired", or None to infer it where the names have one reading.

    Returns:
        `(table, design)`. If `pairing` is "unpaired" and names recur, the groups are renamed to
        `CLASS/NAME`, so that every later step sees different subjects.

    Raises:
        InputError: `pairing` is invalid, or is "paired" although no group is in two classes.
    """
    is_valid = pairing in (None, "paired", "unpaired")
    require_value(is_valid, "--design", "paired or unpaired", pairing)
    labels = table.reindex(columns=["image", "class", "group"]).astype(object)
    class_counts = labels.groupby("group", sort=False)["class"].nunique()
    shared_groups = tuple(map(str, class_counts.index[class_counts > 1]))
    if pairing == "paired" and not shared_groups and labels["class"].nunique() > 1:
        raise InputError(
            "--design paired needs a group (animal or patient) that is in two classes, and there "
            "is none; give each subject one name in all classes, with --labels, --pattern, "
            "--folders or --group-column."
        )
    resolved: Pairing = "paired"
    if pairing == "unpaired" or not shared_groups:
        resolved = "unpaired"
    elif pairing is None and _is_pairing_ambiguous(labels, shared_groups):
        resolved = "undecided"
    design = Design(
        unit="group" if labels["group"].notna().any() else "sample",
        pairing=resolved,
        is_pairing_explicit=pairing is not None,
        shared_groups=shared_groups,
        levels=_describe_levels(labels),
    )
    if shared_groups and resolved == "unpaired":
        table = table.assign(group=qualify_groups(labels))
    return table, design


def qualify_groups(labels: pd.DataFrame) -> pd.Series:
    """Return `CLASS/GROUP` for each row of `labels`, or its group if either is missing."""
    qualified = labels["class"].astype(str) + "/" + labels["group"].astype(str)
    return qualified.where(labels[["class", "group"]].notna().all(axis=1), labels["group"])


def _is_pairing_ambiguous(labels: pd.DataFrame, shared_groups: Collection[str]) -> bool:
    """Return whether a shared name is serial, and is not one directory or file in all classes."""
    serial_ids = find_serial_ids(labels["group"].dropna().unique()) & set(shared_groups)
    images_by_group = labels[labels["group"].isin(serial_ids)].groupby("group")["image"]
    return not all(_is_one_container(str(group), images) for group, images in images_by_group)


def _is_one_container(group: str, image_names: Iterable[str]) -> bool:
    """Return whether all `image_names` are in one directory or file that is named `group`."""
    common = find_common_prefix(re.split("[/#]", name)[:-1] for name in image_names)
    return set(map(normalize_id, group.split("/"))) <= set(map(normalize_id, common))


def _describe_levels(labels: pd.DataFrame) -> tuple[DirectoryLevel, ...]:
    """Give each directory level the role of the label that most of its names are part of."""
    if not labels["image"].str.contains("/", regex=False).any():
        return ()
    samples = labels.drop_duplicates("image").set_index("image")
    levels = []
    for _, level in build_directory_tree(list(samples.index)).items():
        names = level.dropna()
        role: Literal["class", "group", "ignored"] = "ignored"
        for column in ("group", "class"):
            pairs = pd.DataFrame({"name": names, "label": samples[column]}).dropna().value_counts()
            match_count = sum(
                count
                for (name, label), count in zip(pairs.index, pairs, strict=True)
                if normalize_id(name) in map(normalize_id, label.split("/"))
            )
            if 2 * match_count > len(names):
                role = column
        examples = tuple(names.unique()[:_MAX_LEVEL_EXAMPLES])
        levels.append(DirectoryLevel(role=role, examples=examples))
    return tuple(levels)
