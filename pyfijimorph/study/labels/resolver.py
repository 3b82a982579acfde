"""Classes and groups from the first source that has them: a sheet, a pattern, or directories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import merge_spellings, normalize_id
from pyfijimorph.core.notices import add_notice
from pyfijimorph.study.labels.columns import ColumnNames
from pyfijimorph.study.labels.directories import (
    apply_layout,
    build_directory_tree,
    find_named_classes,
    infer_classes,
    infer_groups,
)
from pyfijimorph.study.labels.sheet import SPELLING_MERGERS, LabelSheet


@dataclass(frozen=True)
class LabelResolver:
    """Combines all sources of labels for a set of images.

    Attributes:
        images: The image paths by name.
        table: The label sheet, as a file or a DataFrame.
        column_names: The sheet's columns that the user specified.
        pattern: A regular expression for `extract_pattern_labels`.
        layout: The role of each directory level, as in `--folders`.
        classes: The allowed classes. If empty, any class is allowed.
        needs_classes: If false, classes are taken only where they are unambiguous.
    """

    images: Mapping[str, Path]
    table: Path | pd.DataFrame | None = None
    column_names: ColumnNames = ColumnNames()  # noqa: RUF009 (immutable)
    pattern: str | None = None
    layout: str | None = None
    classes: Sequence[str] = ()
    needs_classes: bool = True

    def resolve_labels(self) -> pd.DataFrame:
        """Return those of the columns `class` and `group` that are known, indexed by image name.

        The samples of one file, such as its series, are one group unless a source gives groups.

        Raises:
            InputError: A source is malformed or ambiguous.
        """
        sheet = self.create_sheet()
        labels = sheet.read_labels() if sheet else pd.DataFrame(index=list(self.images))
        labels = self.fill_missing_columns(labels).filter(["class", "group"])
        if "group" not in labels and len(set(self.images.values())) < len(self.images):
            labels["group"] = self._get_file_names()
        return labels

    def create_sheet(self) -> LabelSheet | None:
        """Return the reader for `table`, or None if there is no table."""
        if self.table is None:
            return None
        path_labels = self._extract_path_labels()
        tree = build_directory_tree(list(self.images))
        return LabelSheet(
            self.table,
            self.images,
            self.column_names,
            image_groups=path_labels.get("group"),
            directory_classes=find_named_classes(tree, self.classes),
            needs_class=self.needs_classes and "class" not in path_labels,
        )

    def fill_missing_columns(
        self, labels: pd.DataFrame, image_names: pd.Series | None = None
    ) -> pd.DataFrame:
        """Add a missing `class` or `group` column from the pattern, layout or directories.

        Args:
            labels: A row for each sample.
            image_names: The image of each row. Defaults to the index of `labels`.
        """
        image_names = labels.index.to_series() if image_names is None else image_names
        labels = labels.dropna(axis=1, how="all")
        path_labels = self._extract_path_labels()
        for role in path_labels.columns.difference(labels.columns):
            labels = labels.assign(**{role: image_names.map(path_labels[role])})
        if self.layout:
            return labels
        inferred = self._infer_directory_labels(labels, image_names)
        for role, values in inferred.items():
            examples = format_list(values.dropna().unique())
            add_notice(f"The {role} of each image is its folder: {examples}.")
            labels = labels.assign(**{str(role): image_names.map(values)})
        if "group" in inferred:  # an image outside every group directory is its own group
            labels["group"] = labels["group"].fillna(image_names.map(self._get_file_names()))
        return labels

    def _get_file_names(self) -> pd.Series:
        """Return the name of each image's file: `a.lif` for `a.lif#Series002`."""
        file_names = {
            name: "".join(name.partition(path.name)[:2]) if f"{path.name}#" in name else name
            for name, path in self.images.items()
        }
        return pd.Series(file_names, dtype=object)

    def _infer_directory_labels(self, labels: pd.DataFrame, image_names: pd.Series) -> pd.DataFrame:
        """Infer the label columns that `labels` lacks from the directory names, by image."""
        tree = build_directory_tree(list(self.images))
        inferred = pd.DataFrame(index=list(self.images))
        if "class" in labels:
            classes = labels["class"].groupby(image_names).first().reindex(tree.index)
        else:
            find_classes = infer_classes if self.needs_classes else find_named_classes
            if (classes := find_classes(tree, self.classes)) is not None:
                inferred["class"] = classes
        if (
            "group" not in labels
            and self.column_names.group != "none"
            and self._should_infer_groups(tree, classes)
        ):
            groups = infer_groups(tree, classes, has_class_directories="class" in inferred)
            if groups is not None:
                names = merge_spellings(groups, normalize_id, missing_values={""})
                inferred["group"] = pd.Series(names, tree.index, object)
        return inferred

    def _should_infer_groups(self, tree: pd.DataFrame, classes: pd.Series | None) -> bool:
        """Return False if the groups are ambiguous and no validation depends on them."""
        if classes is not None and self.needs_classes:
            return True
        try:
            infer_groups(tree, classes, has_class_directories=classes is not None)
        except InputError:
            return False
        return True

    def _extract_path_labels(self) -> pd.DataFrame:
        """Return the labels from `layout`, overridden by those from `pattern`."""
        names = list(self.images)
        labels = pd.DataFrame(index=names)
        if self.layout:
            labels = apply_layout(build_directory_tree(names), self.layout)
        if self.pattern:
            extracted = extract_pattern_labels(self.pattern, names, self._get_file_names().tolist())
            labels = labels.assign(**dict(extracted.items()))
        return labels


def extract_pattern_labels(
    pattern: str, image_names: list[str], file_names: Sequence[str] = ()
) -> pd.DataFrame:
    """Search each sample's file name, and then its own name, for `pattern`, ignoring case.

    Args:
        pattern: A regular expression with `(?P<class>...)`, `(?P<group>...)` or both.
        image_names: The samples' names.
        file_names: The relative POSIX path of each sample's file. Defaults to `image_names`.

    Returns:
        A column for each of those two groups that `pattern` has, indexed by image name.

    Raises:
        InputError: `pattern` is invalid, has no known group, or matches no name.
    """
    try:
        regex = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"The pattern is not a regular expression: {error}.") from None
    roles = [role for role in SPELLING_MERGERS if role in regex.groupindex]
    if not roles and "channel" not in regex.groupindex:
        raise InputError(
            "The pattern must contain (?P<class>...), (?P<group>...) or (?P<channel>...)."
        )
    matches = [
        regex.search(file_name) or regex.search(name)
        for file_name, name in zip(file_names or image_names, image_names, strict=True)
    ]
    if not any(matches):
        raise InputError(f"The pattern matches no image's name, such as {image_names[0]}.")
    columns = {
        role: SPELLING_MERGERS[role](match and match[role] for match in matches) for role in roles
    }
    return pd.DataFrame(columns, image_names)
