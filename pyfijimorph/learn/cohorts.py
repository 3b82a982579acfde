"""Alignment of an external test cohort with the training table, and removal of shared samples."""

from collections.abc import Collection

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.feature_table import METADATA_COLUMNS, get_feature_columns
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.learn.duplicates import are_equal_rows_duplicates, hash_rows


def prepare_test_cohort(
    test: pd.DataFrame, training: pd.DataFrame, id_columns: Collection[str]
) -> pd.DataFrame:
    """Return the labelled rows of `test` that are not in `training`, in its layout.

    `id_columns` are ignored when rows are compared.

    Raises:
        InputError: The tables have incompatible columns, or no row remains.
    """
    cohort = _align_columns(test.dropna(subset="class"), training)
    if cohort.empty:
        raise InputError("The test table has no row with a class.")
    features = [name for name in get_feature_columns(training) if name not in id_columns]
    is_leaked = hash_rows(cohort[features]).isin(hash_rows(training[features]).dropna())
    if not are_equal_rows_duplicates(training[features]):
        # Equal values may be coincidence, so the name must match too, and not be a row number.
        is_leaked &= cohort["image"].isin(training["image"])
        is_leaked &= cohort["image"] != (cohort.index + 1).astype(str)
    if "group" in test:  # one duplicate row leaks the other rows of its patient too
        is_leaked |= cohort["group"].isin(cohort["group"][is_leaked].dropna())
    if is_leaked.all():
        raise InputError(
            "Every row of the test table is also in the training table; provide other samples."
        )
    if is_leaked.any():
        leaked_names = format_list(cohort["image"][is_leaked])
        add_notice(f"These samples are in both tables, and are not tested: {leaked_names}.")
    return cohort[~is_leaked]


def match_categories(values: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """Convert `values` to the categorical `dtype`, matching the names after normalization.

    Raises:
        InputError: A value matches no category of `dtype`.
    """
    spellings = {normalize_name(str(category)): category for category in dtype.categories}
    keys = values.astype(object).map(lambda value: normalize_name(str(value)), na_action="ignore")
    if unmatched := sorted(set(keys.dropna()) - set(spellings)):
        raise InputError(
            f"The {values.name} must be one of {format_list(spellings.values())}; "
            f"received {format_list(unmatched)}."
        )
    return keys.map(spellings).astype(dtype)


def _align_columns(test: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """Return `test` with the columns, classes and nominal categories of `training`."""
    if missing := [name for name in get_feature_columns(training) if name not in test]:
        raise InputError(f"The test table lacks these features: {format_list(missing)}.")
    aligned = test.reindex(columns=training.columns)
    if "group" in test:
        aligned["group"] = test["group"].fillna(aligned["image"])
    elif "group" in training:
        aligned["group"] = aligned["image"]
    for name, column in training.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            aligned[name] = match_categories(aligned[name], column.dtype)
        elif name not in METADATA_COLUMNS and not pd.api.types.is_numeric_dtype(aligned[name]):
            raise InputError(
                f"The feature {name} is numeric in the training table and text in the test table."
            )
    return aligned
