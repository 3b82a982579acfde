"""The main paper's published values, and the tables that compare reproduced values with them."""

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_table import Tables, get_feature_columns
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.metrics import METRICS, compute_bootstrap_interval, compute_metrics
from pyfijimorph.learn.predictions import get_probability_columns
from pyfijimorph.learn.validation import validate_classifiers

# The paper's name of each segmenter, by recipe name.
SEGMENTERS = {
    "mixture-modeling": "Mixture Modeling",
    "siox": "SIOX",
    "rats": "RATS",
    "paper": "TWS",
}

TABLE_1 = pd.DataFrame.from_dict(
    {
        "Mixture Modeling": (0.95038, 0.028408, 0.303852),
        "SIOX": (0.9734, 0.01608, 0.209856),
        "RATS": (0.975016, 0.015312, 0.201652),
        "TWS": (0.976124, 0.013844, 0.19144),
    },
    orient="index",
    columns=["pri", "gce", "vi"],
)

TABLE_4 = pd.DataFrame.from_dict(
    {
        "MultilayerPerceptron": (0.800, 0.829, 0.771, 0.701, 0.794, 0.601, 0.892),
        "LMT": (0.829, 0.914, 0.743, 0.710, 0.813, 0.667, 0.920),
        "RandomForest": (0.800, 0.829, 0.771, 0.701, 0.794, 0.601, 0.886),
        "RotationForest": (0.857, 0.829, 0.886, 0.806, 0.861, 0.715, 0.884),
        "NaiveBayes": (0.829, 0.857, 0.800, 0.740, 0.824, 0.658, 0.855),
        "SMO": (0.857, 0.914, 0.800, 0.764, 0.848, 0.719, 0.857),
        "JRip": (0.829, 0.857, 0.800, 0.740, 0.824, 0.658, 0.821),
        "PART": (0.771, 0.771, 0.771, 0.676, 0.771, 0.543, 0.749),
    },
    orient="index",
    columns=["accuracy", "sensitivity", "specificity", "bcr", "f_measure", "mcc", "auc"],
)
# The paper's BCR and F-m columns don't follow its own definitions, so each published column is
# compared with both the defined and the printed variant.
TABLE_4["bcr_as_printed"] = TABLE_4["bcr"]
TABLE_4["f_measure_as_printed"] = TABLE_4["f_measure"]
PRINTED_METRICS = [
    "accuracy",
    "sensitivity",
    "specificity",
    "bcr_as_printed",
    "f_measure_as_printed",
    "mcc",
    "auc",
]


def compare_with_published(
    reproduced: pd.DataFrame, published: pd.DataFrame, metrics: list[str]
) -> pd.DataFrame:
    """Compare `metrics` between two tables that are indexed by method.

    Returns:
        One row per method of `reproduced` and metric, with both values, the reproduced interval,
        and `published_in_interval`, which is NA where no value was published.
    """
    metric_tables = [
        pd.DataFrame(
            {
                "metric": name,
                "published": published.reindex(index=reproduced.index, columns=[name])[name],
                "ours": reproduced[name],
                "low": reproduced[f"{name}_low"],
                "high": reproduced[f"{name}_high"],
            }
        )
        for name in metrics
    ]
    table = pd.concat(metric_tables).loc[reproduced.index].reset_index()
    in_interval = table["published"].between(table["low"], table["high"]).astype("boolean")
    return table.assign(
        difference=table["ours"] - table["published"],
        published_in_interval=in_interval.mask(table["published"].isna()),
    )


def format_agreement(tables: Tables) -> str:
    """Return a sentence that counts the published values within the reproduced intervals."""
    comparisons = {
        "Table 4": tables["table4"][tables["table4"]["metric"].isin(PRINTED_METRICS)],
        "Table 1 padded to the frame": tables["table1_padded"],
        "Table 1 in the window": tables["table1_window"],
    }
    counts = []
    for title, table in comparisons.items():
        in_interval = table["published_in_interval"]
        counts.append(f"{in_interval.sum()} of {in_interval.count()} for {title}")
    return f"Published figures within our 95% intervals: {'; '.join(counts)}."


def build_table_4(validation_tables: Tables, classes: list[str], seed: int) -> pd.DataFrame:
    """Return the k-fold metrics by classifier, with the printed variants of BCR and F-measure."""
    metrics = validation_tables["metrics"]
    predictions = validation_tables["predictions"]
    table = metrics[metrics["validation"] == "k-fold"].set_index("classifier")
    k_fold_predictions = predictions[predictions["validation"] == "k-fold"]
    for classifier, rows in k_fold_predictions.groupby("classifier"):
        y_true = pd.Index(classes).get_indexer(rows["class"])
        probabilities = rows[get_probability_columns(classes)].to_numpy()
        variants = compute_printed_variants(y_true, probabilities, seed)
        for name, values in zip(
            ("bcr_as_printed", "f_measure_as_printed"), variants.T, strict=True
        ):
            table.loc[classifier, [name, f"{name}_low", f"{name}_high"]] = values
    return table


def compute_printed_variants(y_true: Array, probabilities: Array, seed: int) -> Array:
    """Compute BCR as √sensitivity × specificity, and the F-measure of the benign class.

    Args:
        y_true: (samples,) class codes: 0 for malignant, 1 for benign.
        probabilities: (samples, 2) predicted probabilities.
        seed: The seed of the bootstrap.

    Returns:
        A (3, 2) array: the estimate and the lower and upper 95% bound of the two metrics.
    """

    def compute_variants(weights: Array) -> Array:
        malignant, benign = (
            dict(zip(METRICS, compute_metrics(y_true, probabilities, code, weights).T, strict=True))
            for code in (0, 1)
        )
        bcr = np.sqrt(malignant["sensitivity"]) * malignant["specificity"]
        return np.column_stack([bcr, benign["f_measure"]])

    estimates = compute_variants(np.ones((1, len(y_true))))
    bounds = compute_bootstrap_interval(compute_variants, np.arange(len(y_true)), seed)
    return np.vstack([estimates, bounds])


def compute_k_fold_metrics(features: pd.DataFrame, config: ValidationConfig) -> pd.DataFrame:
    """Return each classifier's accuracy and AUC under k-fold validation, ignoring the groups."""
    metrics = validate_classifiers(features.drop(columns="group"), config)["metrics"]
    return metrics[["classifier", "accuracy", "accuracy_low", "accuracy_high", "auc"]]


def build_top_k_table(features: pd.DataFrame, config: ValidationConfig) -> pd.DataFrame:
    """Validate the headline on the top k features, ranked within each training fold, for all k."""
    k_values = range(1, len(get_feature_columns(features)) + 1)
    classifiers = [f"Top {k} {config.headline}" for k in k_values]
    top_k_config = ValidationConfig(classifiers=classifiers, seed=config.seed)
    metrics = compute_k_fold_metrics(features, top_k_config)
    return metrics.assign(classifier=config.headline, k=k_values)
