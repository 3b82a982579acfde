"""Pooling of fields into larger units, such as animals or slides, by the kind of each feature."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyfijimorph.core.feature_kinds import FeatureKind


def pool_features(
    values: pd.DataFrame,
    keys: Sequence[pd.Series],
    kinds: Mapping[str, FeatureKind],
    denominators: Mapping[str, pd.Series],
) -> pd.DataFrame:
    """Average each column of `values` within each unit, weighted by its kind's denominator.

    A pooled fraction therefore equals the fraction of the unit's fields taken together. A column
    without a kind, or whose denominator is unavailable, has equal weights.

    Args:
        values: One row per field, and only numeric columns. NaN is omitted.
        keys: The columns that identify each row's unit.
        kinds: The kinds of the columns, by name.
        denominators: The denominators that are not columns of `values`, with the same index.

    Returns:
        The columns of `values`, indexed by `keys` in order of first appearance.
    """

    def group_by_unit(table: pd.DataFrame) -> "pd.api.typing.DataFrameGroupBy":
        return table.groupby(list(keys), observed=True, dropna=False, sort=False)

    values = pd.DataFrame(values.to_numpy(float), values.index, values.columns)  # one block
    columns_by_denominator = defaultdict(list)
    for name in values:
        if name in kinds and (denominator := kinds[name].denominator):
            columns_by_denominator[denominator].append(name)
    means = group_by_unit(values).mean()
    pooled = means.to_numpy(float, copy=True)
    for denominator, columns in columns_by_denominator.items():
        weights = denominators.get(denominator, values.get(denominator))
        if weights is None:
            continue
        is_measured = values[columns].notna()
        if not (weights[is_measured.any(axis=1)] >= 0).all():  # also False for NaN
            continue
        weighted_sums = group_by_unit(values[columns].mul(weights, axis=0)).sum()
        total_weights = group_by_unit(is_measured.mul(weights, axis=0)).sum()
        with np.errstate(invalid="ignore"):  # a unit with no weight has no value
            quotients = weighted_sums.to_numpy(float) / total_weights.to_numpy(float)
        pooled[:, means.columns.get_indexer(columns)] = quotients
    return pd.DataFrame(pooled, means.index, means.columns)
