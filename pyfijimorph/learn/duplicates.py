"""Detection of duplicate samples by content, so that cross-validation keeps them in one fold."""

import hashlib
from collections.abc import Collection

import numpy as np
import pandas as pd

from pyfijimorph.core.errors import format_list
from pyfijimorph.core.feature_table import get_feature_columns
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice


def hash_rows(features: pd.DataFrame) -> pd.Series:
    """Hash each row of `features` at float32 precision, which survives a spreadsheet round trip.

    Returns:
        16 hexadecimal digits per row, or NaN if at least half of the row is missing: all images
        without objects have the same such row.
    """
    columns = []
    for name in sorted(features):
        values = features[name]
        if pd.api.types.is_numeric_dtype(values):
            columns.append((values.to_numpy(np.float32) + 0).astype(str))  # + 0 turns -0 into 0
        else:
            columns.append(values.astype(object).map(lambda value: normalize_name(str(value))))
    digests = [
        hashlib.sha256("\t".join(row).encode()).hexdigest()[:16]
        for row in zip(*columns, strict=True)
    ]
    return pd.Series(digests, features.index, object).where(features.notna().mean(axis=1) > 0.5)


def are_equal_rows_duplicates(features: pd.DataFrame) -> bool:
    """Return whether `features` has enough distinct values to make coincidental matches rare."""
    if features.empty:
        return False
    numeric = features.select_dtypes("number")
    if (numeric.mod(1) > 0).any(axis=None) and numeric.nunique().max() * 10 > len(features):
        return True
    collision_probabilities = [
        (values.value_counts(normalize=True) ** 2).sum() for _, values in features.items()
    ]
    return bool(len(features) * np.prod(collision_probabilities) < 0.1)


def group_duplicate_rows(table: pd.DataFrame, ids: Collection[str] = ()) -> pd.DataFrame:
    """Return `table` with one group for rows whose features, except the columns `ids`, are equal.

    `table` is returned unchanged if equal rows are likely to be coincidental.
    """
    features = table[[name for name in get_feature_columns(table) if name not in ids]]
    if not are_equal_rows_duplicates(features):
        return table
    return merge_duplicate_groups(table, hash_rows(features), "rows are equal")


def merge_duplicate_groups(table: pd.DataFrame, digests: pd.Series, reason: str) -> pd.DataFrame:
    """Merge, transitively, the groups of the rows of `table` that have equal `digests`.

    Args:
        table: A table in the layout of features.csv. Without `group`, each row is its own group.
        digests: The content hash of each row. NaN matches nothing.
        reason: The text that follows "These" in the notice, such as "rows are equal".

    Returns:
        `table` with an updated `group` column, or `table` itself if no groups were merged.
        A merged group has the name of the group of its first duplicate row.
    """
    is_duplicate = digests.notna() & digests.duplicated(keep=False)
    if not is_duplicate.any():
        return table
    from scipy.cluster.hierarchy import DisjointSet

    groups = table["group"] if "group" in table else _make_unique_names(table["image"])
    duplicate_groups = groups[is_duplicate].dropna()
    components = DisjointSet(duplicate_groups)
    # DisjointSet picks each root by subset size, so the name of a root is tracked separately.
    root_names = {group: group for group in components}
    descriptions = []
    for _, row_groups in duplicate_groups.groupby(digests, sort=False):
        first_root, *other_roots = dict.fromkeys(components[group] for group in row_groups)
        if not other_roots:
            continue
        for root in other_roots:
            components.merge(first_root, root)
        root_names[components[first_root]] = root_names[first_root]
        descriptions.append(" = ".join(table.loc[row_groups.index[:3], "image"]))
    if not descriptions:
        return table
    add_notice(f"These {reason}, so they share a group: {format_list(descriptions)}.")
    new_names = {group: root_names[components[group]] for group in components}
    merged_groups = groups.map(lambda group: new_names.get(group, group), na_action="ignore")
    return table.assign(group=merged_groups)


def _make_unique_names(names: pd.Series) -> pd.Series:
    """Append " #2", " #3" and so on to the repeated elements of `names`."""
    occurrence = names.groupby(names).cumcount()
    return names.astype(object).where(occurrence == 0, names + " #" + (occurrence + 1).astype(str))
