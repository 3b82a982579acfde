"""Attachment of validated classes and groups to a study."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pyfijimorph.core.class_names import (
    get_positive_class,
    mask_undecided_classes,
    to_class_categorical,
)
from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.core.feature_table import format_class_counts
from pyfijimorph.core.normalization import MISSING_CLASS_VALUES, merge_spellings
from pyfijimorph.core.notices import show_message
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.learn.cohorts import match_categories
from pyfijimorph.options.declaration import get_explicit_options
from pyfijimorph.options.groups import ColumnOptions, LabelOptions
from pyfijimorph.recipes.masses import SampleInputs
from pyfijimorph.study.design import Design, resolve_design
from pyfijimorph.study.labels.columns import ColumnNames
from pyfijimorph.study.labels.resolver import LabelResolver
from pyfijimorph.study.pairing import ImageIndex
from pyfijimorph.study.study import Study


def get_column_names(options: ColumnOptions) -> ColumnNames:
    """Return the image, class and group column names in `options`."""
    return ColumnNames(options.image_column, options.class_column, options.group_column)


def create_label_resolver(
    study: Study, options: LabelOptions, classes: Sequence[str] = (), *, needs_classes: bool = True
) -> LabelResolver:
    """Create the resolver for the images of `study`. See `attach_labels` for the arguments.

    Raises:
        InputError: `options.labels` does not fit the images, or a column is named without a sheet.
    """
    names = get_column_names(options)
    table = _to_label_table(options.labels, study)
    if table is None and (names.image or names.target or names.group not in (None, "none")):
        raise InputError("A column can be named only in a sheet; give one with --labels.")
    return LabelResolver(
        study.images, table, names, options.pattern, options.folders, classes, needs_classes
    )


def attach_labels(
    study: Study, options: LabelOptions, classes: Sequence[str] = (), *, needs_classes: bool = True
) -> Study:
    """Resolve the class and group of each sample in `study`.

    Args:
        study: The study, without labels.
        options: The label sheet, pattern and directory layout.
        classes: The allowed classes, in order. If empty, any class is allowed.
        needs_classes: If false, classes are taken only where they are unambiguous.

    Returns:
        A copy of `study` with `sample_labels`, `classes` and `label_sheet` set.

    Raises:
        InputError: The labels are ambiguous or inconsistent.
    """
    resolver = create_label_resolver(study, options, classes, needs_classes=needs_classes)
    label_sheet = resolver.table if isinstance(resolver.table, Path) else None
    study = resolve_samples(replace(study, label_sheet=label_sheet), resolver)
    labels = study.sample_labels.copy()
    if "class" in labels:
        labels["class"] = mask_undecided_classes(labels["class"], classes)
    labels = labels.dropna(axis=1, how="all")
    if "class" in labels and classes:
        labels["class"] = match_categories(labels["class"], pd.CategoricalDtype(classes))
    check_groups(labels.reset_index(names="image"))
    return replace(study, sample_labels=labels, classes=tuple(classes))


def attach_training_labels(
    study: Study, options: LabelOptions, classes: str | Sequence[str] = ()
) -> Study:
    """Apply `attach_labels` with the declared `classes`, and then `finalize_labels`."""
    config = study.recipe.learn
    names = merge_spellings(
        [classes] if isinstance(classes, str) else classes, missing_values=MISSING_CLASS_VALUES
    )
    ordered = to_class_categorical(
        pd.Series(names, dtype=object), config.positive, strict=bool(config.classifiers)
    )
    return finalize_labels(attach_labels(study, options, list(ordered.cat.categories)))


def finalize_labels(study: Study) -> Study:
    """Prepare the labels of `study` for validation, and show their summary.

    Returns:
        A copy of `study` with the positive class first, and its `design`, unless it has one.

    Raises:
        InputError: The positive class is ambiguous or unknown, or is set without any classes,
            or `--design` does not fit the groups.
    """
    config = study.recipe.learn
    table = study.sample_labels.reset_index(names="image")
    if "class" in table:
        is_validated = bool(config.classifiers) and table["class"].count() >= config.folds
        table["class"] = to_class_categorical(table["class"], config.positive, strict=is_validated)
    elif config.positive and "positive" in get_explicit_options(study.options):
        raise InputError(
            "--positive needs classes; give --labels, --pattern or class-named folders."
        )
    design = study.design
    if design is None:
        table, design = resolve_design(table, getattr(study.options, "design", None))
    show_label_summary(table, config.positive, design)
    return replace(study, sample_labels=table.set_index("image").rename_axis(None), design=design)


def resolve_samples(study: Study, resolver: LabelResolver) -> Study:
    """Return a copy of `study` with its samples and their labels from `resolver`.

    Each image is one sample, unless the recipe's segmenter defines several samples in an image.

    Raises:
        InputError: The labels are ambiguous or inconsistent.
    """
    traits = study.recipe.get_traits(study.recipe.segmenter)
    if not traits.list_samples:
        return replace(study, sample_labels=resolver.resolve_labels())
    sheet = resolver.create_sheet()
    table, metadata = traits.list_samples(
        SampleInputs(
            study.images,
            resolver.table,
            sheet.read_rows if sheet else lambda _: pd.DataFrame(),
            ImageIndex(study.images).find_matches,
            study.companions.get(traits.annotation_role or "", {}),
        )
    )
    image_names = table["image"]
    labels = resolver.fill_missing_columns(table.drop(columns="image"), image_names)
    # Without groups, the samples of one image still stay in one fold.
    labels = labels.assign(group=labels.get("group", image_names))
    columns = [*labels.columns.difference(["class", "group"]), *labels.filter(["class", "group"])]

    def index_by_sample(files: Mapping[str, Path]) -> dict[str, Path]:
        return {sample: files[image] for sample, image in image_names.items() if image in files}

    return replace(
        study,
        images=index_by_sample(study.images),
        companions={role: index_by_sample(files) for role, files in study.companions.items()},
        sample_labels=labels[columns],
        sample_metadata=metadata,
    )


def check_groups(table: pd.DataFrame) -> None:
    """Raise `InputError` if `table` has groups, but a sample with a class has none."""
    if "class" in table and "group" in table:
        ungrouped = table["image"][table["group"].isna() & table["class"].notna()]
        if len(ungrouped) and table["group"].notna().any():
            raise InputError(
                f"These samples have no group, while others do: {format_list(ungrouped)}; fill it "
                "in."
            )


def show_label_summary(
    table: pd.DataFrame, positive: str | None, design: Design | None = None
) -> None:
    """Show the class counts, the positive class, the group sizes and the `design` of `table`."""
    sentences = [format_class_counts(table)]
    if "class" in table and table["class"].nunique() > 1:
        sentences.append(f"The positive class is {get_positive_class(table['class'], positive)}")
    if "group" in table:
        sizes = table["group"].value_counts(sort=False)
        noun = "group" if len(sizes) == 1 else "groups"
        groups = format_list(f"{name} ({size})" for name, size in sizes.items())
        sentences.append(f"{len(sizes):,} {noun}: {groups}")
    elif "class" in table:
        sentences.append("There are no groups, so each sample counts as a separate patient")
    show_message(". ".join(sentences) + ".")
    if design and "class" in table:
        show_message(design.format_summary())


def _to_label_table(labels: Any, study: Study) -> Path | pd.DataFrame | None:
    """Convert the `labels` option (a path, DataFrame, Series, mapping or list) to one table."""
    if labels is None or isinstance(labels, str | os.PathLike):
        return to_absolute_paths(labels)[0] if labels else None
    if isinstance(labels, pd.Series) and not isinstance(labels.index, pd.RangeIndex):
        labels = labels.to_dict()
    if isinstance(labels, Mapping):
        return pd.DataFrame({"image": list(labels), "class": list(labels.values())})
    if isinstance(labels, pd.DataFrame):
        return labels
    if study.input_paths:  # files are sorted by name, so their input order is lost
        raise InputError("labels can be a list only for arrays; for files, give {name: class}.")
    require_value(len(labels) == len(study.images), "labels", "one class an image", len(labels))
    return pd.DataFrame({"image": list(study.images), "class": list(labels)})
