"""The chart for each kind of result table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyfijimorph.core.feature_table import Tables
from pyfijimorph.learn.metrics import compute_roc_curve
from pyfijimorph.learn.predictions import (
    EXPERIMENT_COLUMNS,
    get_headline_row,
    get_probability_columns,
)
from pyfijimorph.report.charts import (
    EMPHASIS_COLOUR,
    PRIMARY_COLOUR,
    SECONDARY_COLOUR,
    Chart,
    assign_class_colours,
    create_subplots,
    format_label,
    plot_bars,
    plot_intervals,
)
from pyfijimorph.report.distributions import create_distribution_chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These differ from every class colour.
_CLASSIFIER_COLOURS = (PRIMARY_COLOUR, SECONDARY_COLOUR, "#a463f2", "#6b4e3d")
_MAIN_METRICS = {"accuracy": "Accuracy", "auc": "AUC"}
_MAIN_SCORES = {"dice": "Dice", "aji": "AJI", "object_f1": "Object F1"}
_MAX_ROC_CURVES = 16
_MAX_HISTOGRAMS = 36


def create_charts(tables: Tables) -> dict[str, Chart]:
    """Return every chart whose input tables are in `tables`, by chart name."""
    charts = []
    if (metrics := tables.get("metrics")) is not None:
        charts.append(_create_roc_chart(tables["predictions"], metrics))
        if metrics["features"].nunique() > 1:
            charts.append(Chart("feature_sets", _plot_feature_sets(metrics), metrics))
    if len(tables.get("features", ())) > 1:
        charts.append(create_distribution_chart(tables))
    for chart_name, (table_name, plot) in _SINGLE_TABLE_CHARTS.items():
        if table_name in tables:
            charts.append(Chart(chart_name, plot(tables[table_name]), tables[table_name]))
    return {chart.name: chart for chart in charts}


def plot_ranking(ranking: pd.DataFrame) -> Figure:
    """Plot the `weight` of the first 30 rows of `ranking`, labelled by `feature`."""
    return plot_bars(ranking.head(30).set_index("feature")["weight"], "ReliefF weight")


def _create_roc_chart(predictions: pd.DataFrame, metrics: pd.DataFrame) -> Chart:
    """Plot one panel per validation scheme, from the first repeat's held-out predictions."""
    headline_features = get_headline_row(metrics)["features"]
    metrics = metrics[(metrics["level"] == "sample") & (metrics["features"] == headline_features)]
    predictions = predictions.dropna(subset="class")
    validations = metrics["validation"][metrics["validation"] != "unseen"].unique()
    figure, axes = create_subplots(len(validations), 3, (4.6, 4.4))
    curve_tables = []
    for validation, ax in zip(validations, axes, strict=True):
        experiments = metrics[metrics["validation"] == validation].head(_MAX_ROC_CURVES)
        for index, experiment in enumerate(experiments.itertuples()):
            rows = predictions
            for column in rows.columns.intersection([*EXPERIMENT_COLUMNS, "repeat"]):
                rows = rows[rows[column] == getattr(experiment, column, 1)]
            y_true = (rows["class"] == experiment.positive).to_numpy()
            y_score = rows[get_probability_columns([experiment.positive])[0]].to_numpy()
            fpr, tpr = compute_roc_curve(y_true, y_score)
            curve = pd.DataFrame({"1 - specificity": fpr, "sensitivity": tpr})
            curve_tables.append(
                curve.assign(classifier=experiment.classifier, validation=validation)
            )
            is_headline = experiment.headline
            ax.plot(
                fpr,
                tpr,
                color=EMPHASIS_COLOUR if is_headline else _get_classifier_colour(index),
                linestyle="-" if is_headline or index < len(_CLASSIFIER_COLOURS) else "--",
                linewidth=2.6 if is_headline else 1,
                label=f"{format_label(experiment.classifier, 30)} ({experiment.auc:.2f})",
            )
        ax.plot([0, 1], [0, 1], ":", color="#999")
        ax.set(title=validation, xlabel="1 − specificity", ylabel="Sensitivity")
        ax.legend(title="AUC", fontsize=8, title_fontsize=8, loc="lower right", frameon=False)
    return Chart("roc", figure, pd.concat(curve_tables))


def _plot_feature_sets(metrics: pd.DataFrame) -> Figure:
    """Plot each classifier's metrics by feature set, at the headline's validation and level."""
    columns = ["validation", "level"]
    metrics = metrics[(metrics[columns] == get_headline_row(metrics)[columns]).all(axis=1)]
    feature_sets = list(metrics["features"].unique())
    figure, axes = create_subplots(2, 2, (4.6, 1.6 + 0.32 * len(feature_sets)))
    for (metric, title), ax in zip(_MAIN_METRICS.items(), axes, strict=True):
        for index, (classifier, rows) in enumerate(metrics.groupby("classifier", sort=False)):
            y = rows["features"].map(feature_sets.index) + 0.12 * (index % 4 - 1.5)
            colour = _get_classifier_colour(index)
            ax.plot(rows[metric], y, "o", color=colour, label=format_label(classifier))
        tick_labels = [format_label(name) if ax is axes[0] else "" for name in feature_sets]
        ax.set_yticks(range(len(feature_sets)), tick_labels)
        ax.set(title=title, ylim=(len(feature_sets) - 0.5, -0.5))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def _plot_permutations(permutations: pd.DataFrame) -> Figure:
    """Plot the null distribution of each metric. The first row has the unpermuted result."""
    figure, axes = create_subplots(2, 2, (4, 2.4))
    for (metric, title), ax in zip(_MAIN_METRICS.items(), axes, strict=True):
        null_values = permutations[metric][1:].dropna()
        ax.hist(null_values, np.linspace(0, 1, 30), color=SECONDARY_COLOUR, label="shuffled")
        ax.axvline(permutations[metric][0], color=EMPHASIS_COLOUR, label="real")
        ax.set_xlabel(title)
    axes[0].legend(frameon=False, loc="upper left")
    return figure


def _plot_learning_curves(curves: pd.DataFrame) -> Figure:
    figure, (ax,) = create_subplots(1, 1, (6, 3.6))
    for fold, rows in curves.groupby("fold"):
        for split, colour in (("training", SECONDARY_COLOUR), ("validation", PRIMARY_COLOUR)):
            label = split if fold == 1 else None
            ax.plot(rows["epoch"], rows[split], color=colour, alpha=0.6, label=label)
    ax.set(xlabel="Epoch", ylabel="Cross-entropy of crops")
    ax.locator_params("x", integer=True)
    ax.legend(frameon=False)
    return figure


def _plot_pearson_curves(histograms: pd.DataFrame) -> Figure:
    """Plot the observed bin counts, and the counts that the fitted distribution predicts."""
    from scipy.interpolate import PchipInterpolator

    groups = list(histograms.groupby(["feature", "class"], sort=False, observed=True))
    groups = groups[:_MAX_HISTOGRAMS]
    classes = list(histograms["class"].unique())
    colours = assign_class_colours(classes)
    max_columns = len(classes) if 2 < len(classes) < 5 else 4
    figure, axes = create_subplots(len(groups), max_columns, (2.8, 2.2))
    for ((feature, class_name), bins), ax in zip(groups, axes, strict=True):
        edges = np.r_[bins["from"], bins["to"].iloc[-1]]
        ax.stairs(bins["observed"], edges, fill=True, color=colours[class_name], alpha=0.4)
        centres = (edges[:-1] + edges[1:]) / 2
        x = np.linspace(centres[0], centres[-1], 100)
        ax.plot(x, PchipInterpolator(centres, bins["expected"])(x), color=colours[class_name])
        ax.set_title(f"{format_label(feature, 22)}, {format_label(class_name, 12)}", fontsize=9)
    return figure


def _plot_influence(influence: pd.DataFrame) -> Figure:
    return plot_bars(influence.head(15).set_index("feature")["influence"], "Change in probability")


def _plot_scores(summary: pd.DataFrame) -> Figure:
    return plot_intervals(summary.set_index("method"), _MAIN_SCORES)


def _plot_comparison(comparison: pd.DataFrame) -> Figure:
    return plot_intervals(comparison.set_index("value"), _MAIN_METRICS)


def _get_classifier_colour(index: int) -> str:
    return _CLASSIFIER_COLOURS[index % len(_CLASSIFIER_COLOURS)]


# The input table and the plotting function of each chart that needs only one table.
_SINGLE_TABLE_CHARTS: dict[str, tuple[str, Callable[[pd.DataFrame], Figure]]] = {
    "ranking": ("ranking", plot_ranking),
    "permutations": ("permutations", _plot_permutations),
    "learning_curves": ("learning_curves", _plot_learning_curves),
    "pearson": ("histograms", _plot_pearson_curves),
    "influence": ("influence", _plot_influence),
    "scores": ("summary", _plot_scores),
    "comparison": ("comparison", _plot_comparison),
}
