"""Aggregation of per-object measurements into per-sample features, and object outlier scores."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

Statistic = Literal[
    "value", "mean", "sd", "min", "p10", "p25", "median", "p75", "p90", "max", "iqr"
]
DISPERSION_STATISTICS = ("sd", "iqr")  # these don't change if a constant is added
_STATISTICS: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    **dict.fromkeys(("value", "mean"), pd.DataFrame.mean),
    "sd": pd.DataFrame.std,
    "min": pd.DataFrame.min,
    "p10": lambda table: table.quantile(0.1),
    "p25": lambda table: table.quantile(0.25),
    "median": pd.DataFrame.median,
    "p75": lambda table: table.quantile(0.75),
    "p90": lambda table: table.quantile(0.9),
    "max": pd.DataFrame.max,
    "iqr": lambda table: table.quantile(0.75) - table.quantile(0.25),
}
_NORMAL_IQR = 1.349  # interquartile range of the standard normal distribution


def summarise_objects(objects: pd.DataFrame, statistics: Sequence[Statistic]) -> dict[str, float]:
    """Reduce every column of `objects` with every one of `statistics`.

    Returns:
        Features named "COLUMN STATISTIC", such as "area median". The statistic "value", meant for
        samples with one object, is the mean under the plain column name.
    """
    summaries = {statistic: _STATISTICS[statistic](objects) for statistic in statistics}
    return {
        f"{column} {statistic}".removesuffix(" value"): float(summaries[statistic][column])
        for column in objects
        for statistic in statistics
    }


def compute_atypicality(objects: pd.DataFrame) -> pd.Series:
    """Return the root mean square of every row's robust z-scores within `objects`.

    Columns with an interquartile range of 0 are ignored.
    """
    robust_std = _STATISTICS["iqr"](objects) / _NORMAL_IQR
    z_scores = (objects - objects.median()) / robust_std.where(robust_std > 0)
    return np.sqrt((z_scores**2).mean(axis=1))
