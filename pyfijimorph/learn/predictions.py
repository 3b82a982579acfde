"""Tables of predictions for samples and groups, and the metrics computed from them."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.progress import track_progress
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.metrics import summarize_metrics

EXPERIMENT_COLUMNS = ["classifier", "features", "validation"]
_VALIDATION_STRICTNESS = {"k-fold": 0, "grouped": 1, "test": 2}


def get_probability_columns(classes: list[str]) -> list[str]:
    """Return the column name `p(CLASS)` for each of `classes`."""
    return [f"p({name})" for name in classes]


def build_prediction_table(
    samples: pd.DataFrame, probabilities: Array, classes: list[str], y_pred: Array | None = None
) -> pd.DataFrame:
    """Append predictions to the columns of `samples`.

    Args:
        samples: One row per sample.
        probabilities: (samples, classes) predicted probabilities.
        classes: The class names.
        y_pred: (samples,) indices into `classes`; by default, the most probable classes.

    Returns:
        A reindexed copy of `samples` with `predicted`, its `probability`, and each `p(CLASS)`.
    """
    if y_pred is None:
        y_pred = probabilities.argmax(axis=1)
    table = samples.reset_index(drop=True)
    table["predicted"] = np.array(classes, object)[y_pred]
    table["probability"] = probabilities[np.arange(len(y_pred)), y_pred]
    table[get_probability_columns(classes)] = probabilities
    return table


def aggregate_by_group(
    predictions: pd.DataFrame,
    classes: list[str],
    positive: str,
    votes: int | Literal["majority"] | None,
) -> pd.DataFrame:
    """Predict the class of each group from the `predictions` for its samples.

    The rule "mean support" always applies. If `votes` is given, so does a vote: it predicts
    `positive` if at least `votes` samples do, or all samples of a smaller group. Otherwise it
    predicts the most frequent other class, with ties broken by the mean probability.

    Returns:
        One row per group and `rule`. `class` is NaN for a group whose samples differ in class.
    """
    key_columns = (*EXPERIMENT_COLUMNS, "repeat", "group")
    keys = [predictions[name] for name in key_columns if name in predictions]
    grouped = predictions.groupby(keys, sort=False, observed=True)
    groups = grouped.size().rename("samples").to_frame()
    if "class" in predictions:
        groups["class"] = grouped["class"].first().where(grouped["class"].nunique() == 1)
    groups = groups.reset_index()
    means = grouped[get_probability_columns(classes)].mean().to_numpy()
    mean_table = build_prediction_table(groups.assign(rule="mean support"), means, classes)
    if votes is None:
        return mean_table

    one_hot = pd.get_dummies(predictions["predicted"].astype(pd.CategoricalDtype(classes)))
    vote_counts = one_hot.groupby(keys, sort=False, observed=True).sum().to_numpy()
    sizes = vote_counts.sum(axis=1)
    min_votes = sizes // 2 + 1 if votes == "majority" else np.minimum(votes, sizes)
    positive_index = classes.index(positive)
    is_positive = np.arange(len(classes)) == positive_index
    best_other = np.where(is_positive, -1, vote_counts + means / 2).argmax(axis=1)
    y_pred = np.where(vote_counts[:, positive_index] >= min_votes, positive_index, best_other)
    rule = "majority vote" if votes == "majority" else f"at least {votes} votes"
    vote_table = build_prediction_table(
        groups.assign(rule=rule), vote_counts / sizes[:, None], classes, y_pred
    )
    return pd.concat([mean_table, vote_table], ignore_index=True)


def score_predictions(
    predictions: pd.DataFrame, classes: list[str], positive: str, config: ValidationConfig
) -> dict[str, pd.DataFrame]:
    """Score the labelled `predictions` of each experiment, for samples and for groups.

    Returns:
        `metrics` and `confusion`, averaged over the repeats; and `groups`, if the groups have
        classes and any has several samples.
    """
    tables = {}
    level_tables = {"sample": predictions.assign(rule="")}
    if "group" in predictions:
        # Groups are scored only if they are held out whole and each has a single class.
        held_out = predictions[predictions["validation"] != "k-fold"]
        groups = aggregate_by_group(held_out, classes, positive, config.votes)
        groups = groups[groups["class"].notna().groupby(groups["validation"]).transform("all")]
        if (groups["samples"] > 1).any():
            tables["groups"] = level_tables["group"] = groups
    headline = (config.headline, config.headline_features)
    metric_rows, confusion_rows = [], []
    for level, table in level_tables.items():
        experiments = table.groupby([*EXPERIMENT_COLUMNS, "rule"], sort=False)
        for (classifier, features, validation, rule), rows in track_progress(
            experiments, "Scoring"
        ):
            keys = {
                "classifier": classifier,
                "features": features,
                "level": level,
                "validation": validation,
            }
            metrics, matrix = _score_experiment(rows, classes, classes.index(positive), config.seed)
            is_headline = (classifier, features) == headline
            metric_rows.append(
                {**keys, "headline": is_headline, **metrics, "positive": positive, "rule": rule}
            )
            confusion_rows += [
                {**keys, "rule": rule, "class": classes[i], "predicted": classes[j], "count": count}
                for (i, j), count in np.ndenumerate(matrix)
            ]
    metric_table = pd.DataFrame(metric_rows)
    metric_table.insert(2, "headline", metric_table.pop("headline"))
    return tables | {"metrics": metric_table, "confusion": pd.DataFrame(confusion_rows)}


def append_unseen_metrics(
    metrics: pd.DataFrame,
    predictions: pd.DataFrame,
    seen_images: Collection[str],
    config: ValidationConfig,
) -> pd.DataFrame:
    """Add `unseen` rows to `metrics`: its strictest validation, without `seen_images`.

    Args:
        metrics: The result of `score_predictions` for `predictions`.
        predictions: The scored predictions, with a categorical `class`.
        seen_images: The images that trained an earlier stage, such as the segmenter.
        config: The validation settings.

    Returns:
        `metrics` itself if all or none of the scored images are in `seen_images`.
    """
    headline = get_headline_row(metrics)
    scored = predictions[predictions["validation"] == headline["validation"]]
    unseen = scored[~scored["image"].isin(seen_images)]
    if len(unseen) in (0, len(scored)):
        return metrics
    classes = list(predictions["class"].cat.categories)
    rows = score_predictions(unseen, classes, headline["positive"], config)["metrics"]
    rows = rows[rows["level"] == "sample"].assign(validation="unseen")
    return pd.concat([metrics, rows], ignore_index=True)


def get_headline_row(metrics: pd.DataFrame) -> pd.Series:
    """Return the headline's sample-level row of `metrics` under the strictest validation."""
    rows = metrics[metrics["headline"] & (metrics["level"] == "sample")]
    return rows.loc[rows["validation"].map(_VALIDATION_STRICTNESS).idxmax()]


def _score_experiment(
    predictions: pd.DataFrame, classes: list[str], positive_index: int, seed: int
) -> tuple[dict[str, float], Array]:
    """Return the metrics and the (classes, classes) confusion matrix, averaged over repeats."""
    repeats = [rows for _, rows in predictions.groupby("repeat")]
    first_repeat = repeats[0]
    class_index = pd.Index(classes)
    y_true = class_index.get_indexer(first_repeat["class"])
    y_pred = np.array([class_index.get_indexer(rows["predicted"]) for rows in repeats])
    probabilities = np.array([rows[get_probability_columns(classes)] for rows in repeats])
    is_grouped = "group" in first_repeat and first_repeat["validation"].iloc[0] != "k-fold"
    groups = first_repeat["group"].to_numpy() if is_grouped else None
    metrics = summarize_metrics(y_true, probabilities, positive_index, groups, seed, y_pred)

    matrix = np.zeros((len(classes), len(classes)))
    np.add.at(matrix, (y_true, y_pred), 1)
    matrix = matrix.astype(int) if len(repeats) == 1 else matrix / len(repeats)
    tp = matrix[positive_index, positive_index]
    actual_positives = matrix[positive_index].sum()
    predicted_positives = matrix[:, positive_index].sum()
    counts = {
        "n": len(y_true),
        "tp": tp,
        "fn": actual_positives - tp,
        "fp": predicted_positives - tp,
        "tn": len(y_true) - actual_positives - predicted_positives + tp,
    }
    return metrics | counts, matrix
