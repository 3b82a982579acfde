"""The chart of feature values by class: samples, group means and differences between classes."""

from typing import Any

import numpy as np
import pandas as pd

from pyfijimorph.core.feature_table import METADATA_COLUMNS, Tables, get_scalar_features
from pyfijimorph.report.charts import (
    EMPHASIS_COLOUR,
    MARKER_RADIUS,
    SECONDARY_COLOUR,
    Chart,
    assign_class_colours,
    create_subplots,
    format_label,
    make_sample_url,
)

_MAX_FEATURES = 16
_MAX_POINTS_PER_CLASS = 300
_SAMPLE_STYLE = {"s": (2 * MARKER_RADIUS) ** 2, "alpha": 0.5, "linewidths": 0}
_GROUP_STYLE = {"s": 55, "edgecolors": "white"}


def describe_distribution_chart(tables: Tables) -> str:
    """Return the caption of the chart that `create_distribution_chart` makes from `tables`."""
    text = "Each small dot is a sample"
    text += ", and each large one a group's mean." if "group_means" in tables else "."
    if "images" in tables:
        text += " Click a small dot for its image."
    text += " The line is the class's mean."
    if "statistics" in tables:
        text += (
            " The black diamond is the difference from the first class, drawn from that class's "
            "dotted line, with its 95% interval."
        )
    if (feature_count := len(_list_features(tables))) > _MAX_FEATURES:
        text += f" Of {feature_count} features, {_MAX_FEATURES} are drawn"
        text += ": those that ReliefF ranks highest." if "ranking" in tables else ": the first."
    if _get_classes(tables["features"]).value_counts().max() > _MAX_POINTS_PER_CLASS:
        text += f" Of each class, at most {_MAX_POINTS_PER_CLASS} dots are drawn, taken at random."
    return text


def create_distribution_chart(tables: Tables) -> Chart:
    """Plot a strip chart per feature, from `features` and any `group_means` and `statistics`."""
    features = _join_densities(tables)
    tests = tables.get("statistics")
    group_means = tables.get("group_means")
    feature_names = _list_features(tables)[:_MAX_FEATURES]
    classes = list(
        _get_classes(features).dropna().unique()
        if tests is None
        else pd.concat([tests["a"], tests["b"]]).unique()
    )
    colours = assign_class_colours(classes)
    samples_by_class = _split_by_class(features, classes)
    units_by_class = _split_by_class(features if group_means is None else group_means, classes)
    tick_labels = [format_label(name, 24 // max(len(classes), 1) + 1) for name in classes]

    # Margins are fixed, because constrained layout of 16 axes takes longer than all the drawing.
    panel_size = (2.7, 2.1 if len(feature_names) > 8 else 3)
    figure, axes = create_subplots(len(feature_names), 4, panel_size, layout=None)
    width, height = figure.get_size_inches()
    figure.subplots_adjust(
        0.65 / width, 0.4 / height, 0.99, 1 - 0.3 / height, wspace=0.4, hspace=0.5
    )
    rng = np.random.default_rng(1)
    for feature, ax in zip(feature_names, axes, strict=True):
        for x, class_name in enumerate(classes):
            colour = colours[class_name]
            _draw_strip(ax, x, samples_by_class[x], feature, rng, color=colour, **_SAMPLE_STYLE)
            if group_means is not None:
                _draw_strip(ax, x, units_by_class[x], feature, rng, color=colour, **_GROUP_STYLE)
            mean = units_by_class[x][feature].mean()
            ax.plot([x - 0.28, x + 0.28], [mean, mean], color=colour)
        if tests is not None:
            _draw_differences(ax, tests[(tests["feature"] == feature) & (tests["a"] == classes[0])])
        ax.set_xticks(range(len(classes)), tick_labels)
        ax.set_xlim(-0.6, len(classes) - 0.3)
        ax.locator_params("y", nbins=4)
        ax.set_title(format_label(feature, 27), fontsize=10, y=1)
    columns = [name for name in features if name in (*METADATA_COLUMNS, *feature_names)]
    return Chart("distributions", figure, features[columns])


def _draw_strip(
    ax: Any, x: int, table: pd.DataFrame, feature: str, rng: np.random.Generator, **style: Any
) -> None:
    """Scatter a random subset of `table[feature]` around `x`, with links to the samples."""
    values = table[feature].to_numpy(float)
    indices = rng.permutation(np.flatnonzero(~np.isnan(values)))[:_MAX_POINTS_PER_CLASS]
    markers = ax.scatter(x + rng.uniform(-0.2, 0.2, len(indices)), values[indices], **style)
    if "image" in table and len(indices):
        markers.set_urls(list(map(make_sample_url, table["image"].to_numpy()[indices])))


def _draw_differences(ax: Any, tests: pd.DataFrame) -> None:
    """Draw `tests`, which compare the first class with each other class, in order."""
    baseline = tests["mean_a"].iloc[0]
    ax.axhline(baseline, color=SECONDARY_COLOUR, linestyle=":", linewidth=1)
    for index, test in enumerate(tests.itertuples(), 1):
        x = index + 0.45
        interval = [baseline + test.difference_low, baseline + test.difference_high]
        ax.plot([x, x], interval, color=EMPHASIS_COLOUR, linewidth=1.5)
        ax.plot(x, baseline + test.difference, "D", color=EMPHASIS_COLOUR, markersize=4)


def _list_features(tables: Tables) -> list[str]:
    """Return the numeric scalar features, in the order of `ranking` if there is one."""
    features = _join_densities(tables)
    numeric = features[get_scalar_features(features)].select_dtypes("number").columns
    included = set(tables["statistics"]["feature"] if "statistics" in tables else numeric)
    order = tables["ranking"]["feature"] if "ranking" in tables else numeric
    order = dict.fromkeys([*order, *numeric.intersection(list(tables.get("densities", ())))])
    return [name for name in order if name in included]


def _join_densities(tables: Tables) -> pd.DataFrame:
    """Return `features` with the columns of `densities`, which has the same rows."""
    features = tables["features"]
    if "densities" not in tables:
        return features
    densities = tables["densities"].set_axis(features.index)
    return features.join(densities[densities.columns.difference(features.columns, sort=False)])


def _split_by_class(table: pd.DataFrame, classes: list[str]) -> list[pd.DataFrame]:
    return [table[_get_classes(table) == name] for name in classes]


def _get_classes(table: pd.DataFrame) -> pd.Series:
    return table["class"] if "class" in table else pd.Series("all", table.index)
