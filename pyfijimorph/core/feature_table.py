"""The layout of features.csv: `image`, the features, then the optional `class` and `group`."""

import re
from collections.abc import Mapping

import pandas as pd

from pyfijimorph.core.errors import format_list

Tables = Mapping[str, pd.DataFrame]  # a job's output tables, keyed by file stem

METADATA_COLUMNS = ("image", "class", "group")


def get_feature_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the columns of `table` that are not in `METADATA_COLUMNS`."""
    return [str(name) for name in table.columns if name not in METADATA_COLUMNS]


def get_vector_name(feature: str) -> str:
    """Return the name of the vector that `feature` is a component of, or "" for a scalar.

    A component has no interpretation on its own.

    >>> get_vector_name("embedding #7"), get_vector_name("area")
    ('embedding', '')
    """
    match = re.fullmatch(r"(.+) #\d+", feature)
    return match[1] if match else ""


def get_scalar_features(table: pd.DataFrame) -> list[str]:
    """Return the feature columns of `table` that are not components of a vector."""
    return [name for name in get_feature_columns(table) if not get_vector_name(name)]


def select_features_and_class(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `table` that a classifier receives: the features, then `class`."""
    return table[[*get_feature_columns(table), *table.columns.intersection(["class"])]]


def format_class_counts(samples: pd.DataFrame) -> str:
    """Format the row counts of `samples`, as in `24 samples: 23 benign, 1 with no class`."""
    total = "1 sample" if len(samples) == 1 else f"{len(samples):,} samples"
    if "class" not in samples:
        return total
    counts = samples["class"].astype(object).fillna("with no class").value_counts(sort=False)
    return f"{total}: {format_list((f'{count:,} {name}' for name, count in counts.items()), 10)}"
