"""Conversion of any feature table (ARFF, sheet or DataFrame) to the layout of features.csv."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.arff import read_arff
from pyfijimorph.core.class_names import mask_undecided_classes
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.feature_table import METADATA_COLUMNS
from pyfijimorph.core.normalization import (
    MISSING_CLASS_VALUES,
    merge_spellings,
    normalize_id,
    normalize_name,
)
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.io.tables.files import WEKA_SUFFIXES, get_table_suffix
from pyfijimorph.io.tables.numbers import parse_numeric_columns
from pyfijimorph.io.tables.sheets import read_sheet
from pyfijimorph.io.tables.totals import drop_summary_rows
from pyfijimorph.study.id_columns import extract_image_titles, find_id_columns
from pyfijimorph.study.labels.columns import (
    ColumnNames,
    check_inferred_class_column,
    find_class_column,
    find_column,
    find_group_column,
)

TABLE_SUFFIXES = frozenset({*WEKA_SUFFIXES, ".csv", ".tsv", ".txt", ".xls", ".xlsx", ".xlsm"})
_NOTES_HEADING = r"(note|remark|comment)s?"
# A feature with the name of a metadata column is renamed, so that it is not mistaken for it.
_RESERVED_NAME_ALIASES = {name: f"{name} (feature)" for name in METADATA_COLUMNS}

_SourceType = Literal["dataframe", "arff", "sheet"]


class FeatureTable(NamedTuple):
    """A feature table in the standard layout.

    Attributes:
        rows: The columns `image`, the features, and `class` and `group` where known.
        id_columns: The features of an ARFF that only identify a row or a patient.
        relation: The relation name of an ARFF.
    """

    rows: pd.DataFrame
    id_columns: tuple[str, ...] = ()
    relation: str = ""


@open_progress_bar("Reading the table")
def read_feature_table(
    source: Path | pd.DataFrame,
    column_names: ColumnNames = ColumnNames(),  # noqa: B008 (immutable)
    features: Collection[str] = (),
    *,
    known_features: Collection[str] = (),
    classes: Collection[str] = (),
    needs_class: bool = True,
    reject_ambiguous: bool = True,
) -> FeatureTable:
    """Read `source`, and separate its features from its class, group and ID columns.

    Args:
        source: An ARFF, CSV, TSV or XLSX file, or a DataFrame.
        column_names: The columns that the user specified.
        features: Columns that must exist and are features, whatever their content.
        known_features: Columns that are features if they exist.
        classes: The classes of the classifier that the table is for. A last column that contains
            any of them is the class, even without `needs_class`.
        needs_class: Whether the last column is the class if no heading identifies one.
        reject_ambiguous: Raise if a column could be either an ID or a feature.

    Returns:
        The table, with float64 or categorical features. An ARFF's class is a categorical in its
        declared order; a sheet's is str.

    Raises:
        InputError: The table is malformed or ambiguous, or lacks features or a needed class.
    """
    source_name, table, source_type = _load_table(source, column_names)
    is_arff = source_type == "arff"
    declared = [find_column(table, name) for name in features]
    declared += [
        str(name)
        for name in table
        if {name, f"{name} (feature)"} & set(known_features) and name not in declared
    ]
    if classes:
        last_values = table.iloc[:, -1].astype(str).map(normalize_name)
        if last_values.isin(map(normalize_name, classes)).any():
            needs_class = table.columns[-1] not in declared

    class_column = _select_class_column(
        table.drop(columns=declared), column_names, source_name, is_arff, needs_class
    )
    unlabelled = table.drop(columns=[class_column] if class_column else [])
    undeclared = unlabelled.drop(columns=declared)
    group_column = find_group_column(unlabelled if column_names.group else undeclared, column_names)
    labels = _parse_classes(table[class_column], source_name, is_arff) if class_column else None
    if is_arff and parse_relation_unit(table.attrs["relation"]):
        id_candidates = table[[]]  # an ARFF written by `run` has no ID attributes
    else:
        id_candidates = undeclared.loc[:, undeclared.columns != group_column]
    ids = find_id_columns(
        id_candidates,
        column_names,
        group_column,
        labels,
        reject_ambiguous=reject_ambiguous,
        is_arff=is_arff,
    )

    non_features = {*ids.columns, *([group_column] if group_column else [])}
    # In an ARFF every attribute is a feature, as in Weka's Explorer.
    values = unlabelled if is_arff else unlabelled.drop(columns=list(non_features))
    if source_type == "sheet":
        values = parse_numeric_columns(values, source_name)
    values = _convert_features(values, source_name, declared)
    id_features = tuple(
        _RESERVED_NAME_ALIASES.get(name, name) for name in values if name in non_features
    )
    if len(id_features) == len(values.columns):
        raise InputError(f"{source_name} has no feature columns beside its class.")

    rows = values.rename(columns=_RESERVED_NAME_ALIASES)
    row_numbers = pd.Series(range(1, len(table) + 1), table.index)
    rows.insert(0, "image", (table[ids.image] if ids.image else row_numbers).astype(str).fillna(""))
    if labels is not None:
        rows["class"] = labels
    groups = _read_groups(source, table, column_names, group_column, ids.group)
    if groups is not None:
        rows["group"] = groups
    elif id_features:  # enables the grouped validation, which excludes the ID features
        rows["group"] = row_numbers.astype(str)
    if id_features:
        add_notice(
            f"As in Explorer, k-fold learns from {format_list(id_features)}. No other metric does."
        )
    return FeatureTable(rows.reset_index(drop=True), id_features, table.attrs.get("relation", ""))


def parse_relation_unit(relation: str) -> str | None:
    """Return "pixels" or "micrometres" from an ARFF `relation` written by `run`, or else None."""
    match = re.search(r", in (pixels|micrometres)\b", relation)
    return match[1] if match else None


def _load_table(
    source: Path | pd.DataFrame, column_names: ColumnNames
) -> tuple[str, pd.DataFrame, _SourceType]:
    """Return the name of `source` for messages, its raw table, and its type."""
    source_type: _SourceType
    if isinstance(source, pd.DataFrame):
        source_type = "dataframe"
        has_named_index = source.index.name is not None and source.index.name not in source
        table = source.reset_index(drop=not has_named_index).rename(columns=str)
        if table.columns.has_duplicates:
            raise InputError("The table has two columns with the same name; rename one.")
    elif get_table_suffix(source) in WEKA_SUFFIXES:
        source_type = "arff"
        table = read_arff(source)
    else:
        source_type = "sheet"
        table = drop_summary_rows(read_sheet(source, column_names.target))
    source_name = "The table" if isinstance(source, pd.DataFrame) else source.name
    if table.empty:
        raise InputError(f"{source_name} has no rows.")
    return source_name, table, source_type


def _select_class_column(
    table: pd.DataFrame,
    column_names: ColumnNames,
    source_name: str,
    is_arff: bool,
    needs_class: bool,
) -> str | None:
    """Return the class column by its heading, or else the last if it is needed or categorical."""
    if table.columns.empty and not needs_class:
        return None
    if (column_names.target or not is_arff) and (column := find_class_column(table, column_names)):
        return column
    if not (needs_class or isinstance(table.dtypes.iloc[-1], pd.CategoricalDtype)):
        return None
    column = "class" if "class" in table else str(table.columns[-1])
    if not is_arff:
        if column == find_group_column(table, column_names):
            raise InputError(f"{source_name} has no class column; name one with --class-column.")
        check_inferred_class_column(table, column, column_names)
        add_notice(f"The class is the last column, {column}.")
    return column


def _read_groups(
    source: Path | pd.DataFrame,
    table: pd.DataFrame,
    column_names: ColumnNames,
    group_column: str | None,
    shared_id_column: str | None,
) -> list[str | None] | None:
    """Return each row's group: from a column, or from the run that wrote the ARFF `source`."""
    if column := group_column or shared_id_column:
        if not group_column:
            add_notice(f"Rows with the same {column} are one group.")
        return merge_spellings(extract_image_titles(table[column]), normalize_id)
    if column_names.group or not isinstance(source, Path) or "relation" not in table.attrs:
        return None
    # To hide them from Weka, a run writes its groups to an ARFF comment and to features.csv.
    groups = table.attrs["groups"]
    csv_path = source.with_name("features.csv")
    if source.stem == "features" and csv_path.is_file():
        csv_groups = read_sheet(csv_path).get("group")
        if csv_groups is not None and len(csv_groups) == len(table):
            groups = list(csv_groups)
    if len(groups) == len(table):
        add_notice(
            "The run that wrote this ARFF had groups, which are used. Its features.csv has them."
        )
        return merge_spellings(groups)
    if groups:
        raise InputError(
            f"The run that wrote {source.name} had groups, and its rows have changed since; "
            "evaluate that run's features.csv, or pass --group-column none."
        )
    return None


def _parse_classes(column: pd.Series, source_name: str, is_arff: bool) -> pd.Series:
    """Return `column` as class names. In an ARFF, it must be nominal."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    classes = pd.Series(
        merge_spellings(column, missing_values=MISSING_CLASS_VALUES), column.index, str
    )
    has_fractions = classes.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", na=False).any()
    if is_arff or classes.nunique() > max(2 if has_fractions else 20, len(classes) / 2):
        raise InputError(
            f"'{column.name}' in {source_name} doesn't look like a class; add a column headed "
            "class, or name one with --class-column."
        )
    return mask_undecided_classes(classes)


def _convert_features(table: pd.DataFrame, source_name: str, declared: list[str]) -> pd.DataFrame:
    """Convert numeric columns to float, and repeating text to categorical.

    Notes and mostly unique text are dropped, unless they are `declared` features.
    """
    features = {}
    dropped = []
    for name, values in table.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            features[name] = values
        elif re.fullmatch(_NOTES_HEADING, str(name), re.IGNORECASE) and name not in declared:
            dropped.append(name)
        elif pd.api.types.is_numeric_dtype(values):
            features[name] = values.astype(float)
            if np.isinf(features[name]).any():
                raise InputError(
                    f"{name} in {source_name} has an infinite value; correct or empty it."
                )
        else:
            nominal = pd.Series(
                merge_spellings(values.mask(values == "?")), values.index, "category"
            )
            if nominal.isna().all():
                features[name] = pd.Series(np.nan, values.index)
            elif nominal.nunique() * 2 <= nominal.count() or name in declared:
                features[name] = nominal
            else:
                dropped.append(name)
    if dropped:
        add_notice(
            f"These columns are free text, and are not used as features: {format_list(dropped)}."
        )
    return pd.DataFrame(features, table.index)
