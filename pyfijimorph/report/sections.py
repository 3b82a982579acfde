"""The sections for classification, feature comparison and image quality."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pyfijimorph.core.feature_table import Tables, get_scalar_features
from pyfijimorph.learn.inspection import compute_permutation_p_value
from pyfijimorph.learn.predictions import EXPERIMENT_COLUMNS, get_headline_row
from pyfijimorph.report.charts import Chart
from pyfijimorph.report.distributions import describe_distribution_chart
from pyfijimorph.report.methods import format_test_names
from pyfijimorph.report.page import Section
from pyfijimorph.report.tables import FilterLink, format_intervals
from pyfijimorph.store.run_record import RunRecord

METRIC_HEADINGS = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "bcr": "BCR",
    "f_measure": "F-measure",
    "mcc": "MCC",
}
# From the strictest validation scheme to the least strict.
VALIDATION_DESCRIPTIONS = {
    "test": "on the test cohort",
    "grouped": "with whole groups left out",
    "k-fold": "in k-fold cross-validation",
    "unseen": "on the images that did not train the segmenter",
}
METRIC_GLOSSARY = {
    "Accuracy": "The fraction of samples that were classified correctly.",
    "AUC": "The probability that a positive sample scores above a negative one: 0.5 is random.",
    "Sensitivity": "The fraction of the positive samples that were classified as positive.",
    "Specificity": "The fraction of the other samples that were not classified as positive.",
    "BCR": "The balanced classification rate: the geometric mean of each class's accuracy.",
    "F-measure": "High only if there are few false negatives and few false positives.",
    "MCC": "Matthews's correlation between predictions and truth: 1 is perfect, and 0 is random.",
    "Group": "A patient or an animal: samples that are alike for that reason alone.",
    "grouped": "No group was both learned from and tested. Where there is one, quote this.",
    "k-fold": "Each sample was tested by a classifier that learned from the others' folds.",
    "unseen": "The strictest validation, scored only on images that did not train the segmenter.",
}
# Limits of a table in the page. The CSV files are complete.
_MAX_ROWS = 500
_MAX_COLUMNS = 14


def select_headline_rows(table: pd.DataFrame, headline: pd.Series) -> pd.DataFrame:
    """Return the rows of `table` from the first repeat of the `headline` experiment."""
    is_headline = (table[EXPERIMENT_COLUMNS] == headline[EXPERIMENT_COLUMNS]).all(axis=1)
    return table[is_headline & (table["repeat"] == 1)]


def build_metrics_section(metrics: pd.DataFrame, record: RunRecord) -> Section:
    """Build the table of each classifier's metrics, with the strictest validation first."""
    validation_order = list(VALIDATION_DESCRIPTIONS)
    metrics = metrics.sort_values(
        "validation", key=lambda column: column.map(validation_order.index), kind="stable"
    )
    metrics["level"] = (metrics["level"] + "\n" + metrics["rule"]).str.strip()
    varying_columns = [column for column in ("features", "level") if metrics[column].nunique() > 1]
    experiments = metrics[["classifier", "validation", *varying_columns]]
    table = experiments.rename(columns=str.capitalize).assign(headline=metrics["headline"])
    table = table.join(format_intervals(metrics, METRIC_HEADINGS))

    text = "Under each metric is its 95% interval."
    if not record.classifier:
        config = record.recipe["learn"]
        text += f" Cross-validation has up to {config['folds']} folds and seed {config['seed']}"
        text += f", averaged over {config['repeats']} repeats." if config["repeats"] > 1 else "."
    if (count := len(metrics.groupby(["classifier", "features"]))) > 1:
        text += f" The best of these {count} is optimistic: quote the bold one, named in advance."
    unused_validations = VALIDATION_DESCRIPTIONS.keys() - set(metrics["validation"])
    glossary = {
        term: definition
        for term, definition in METRIC_GLOSSARY.items()
        if term not in unused_validations
    }
    return Section("Classifiers", text, [table], glossary=glossary)


def build_confusion_section(
    confusion: pd.DataFrame, headline: pd.Series, record: RunRecord
) -> Section:
    """Build the confusion matrix of the `headline` experiment, whose cells link to samples."""
    columns = [*EXPERIMENT_COLUMNS, "level"]
    rows = confusion[(confusion[columns] == headline[columns]).all(axis=1)]
    matrix = rows.pivot_table("count", "class", "predicted", aggfunc="sum", sort=False)
    table = pd.DataFrame({"class": matrix.index})
    for predicted, counts in matrix.items():
        # With repeats, counts are means, so they needn't be integers.
        table[f"called {predicted}"] = [
            FilterLink(f"{count:.6g}", {"class": actual, "predicted": predicted}) if count else "0"
            for actual, count in counts.items()
        ]
    text = f"What {headline['classifier']} called each class. Click a count to see those samples."
    if not record.classifier and record.recipe["learn"]["repeats"] > 1:
        text += " Counts are means over the repeats; the samples are the first's."
    return Section("Right and wrong", text, [table])


def build_inspection_sections(tables: Tables, charts: Mapping[str, Chart]) -> Iterator[Section]:
    """Yield a section for each analysis of the classifier that `tables` contains."""
    if "feature_sets" in charts:
        text = "Each combination of features, under the strictest validation."
        yield Section("Feature sets", text, charts=[charts["feature_sets"]])
    if "groups" in tables and "metrics" in tables and "repeat" in tables["groups"]:
        headline = get_headline_row(tables["metrics"])
        groups = select_headline_rows(tables["groups"], headline)
        groups = groups.drop(columns=[*EXPERIMENT_COLUMNS, "repeat"])
        yield Section("Groups", f"The decisions of {headline['classifier']}.", [groups])
    if "permutations" in tables:
        table = tables["permutations"]
        text = (
            f"The whole validation was repeated {len(table) - 1} times with shuffled classes, "
            f"for a mean accuracy of {table['accuracy'][1:].mean():.2f} "
            f"and AUC of {table['auc'][1:].mean():.2f}. "
            f"The real classes give p = {compute_permutation_p_value(table, 'accuracy'):.2g} for "
            f"accuracy, and p = {compute_permutation_p_value(table, 'auc'):.2g} for AUC."
        )
        yield Section("Signal or luck", text, charts=[charts["permutations"]])
    if "influence" in tables:
        text = (
            "How far a held-out sample's probability moves when one feature is set to its usual "
            "value. To the right, high values speak for the positive class; to the left, against."
        )
        yield Section("What drives the decision", text, charts=[charts["influence"]])
    if "learning_curves" in tables:
        text = "Two lines for each fold. Each network is kept as at its best validation epoch."
        yield Section("Learning curves", text, charts=[charts["learning_curves"]])


def build_feature_sections(tables: Tables, charts: Mapping[str, Chart]) -> Iterator[Section]:
    """Yield the sections for feature values, class comparisons, group means and regions."""
    if "distributions" not in charts:  # There is only one sample.
        features = tables["features"]
        row = features.iloc[0][get_scalar_features(features)]
        values = [_format_number(value) if isinstance(value, float) else value for value in row]
        yield Section("Features", tables=[pd.DataFrame({"Feature": row.index, "Value": values})])
    elif "statistics" in tables:
        yield _build_comparison_section(tables, charts["distributions"])
    else:
        text = describe_distribution_chart(tables)
        yield Section("Features", text, charts=[charts["distributions"]])
    if "group_means" in tables and len(tables["group_means"].columns) <= _MAX_COLUMNS:
        yield Section("Group means", tables=[tables["group_means"]])
    if "regions" in tables:
        text = "An object belongs to each region that holds its centre. regions.csv has them all."
        region_tables = [tables["regions"].iloc[:_MAX_ROWS, :_MAX_COLUMNS]]
        if "region_statistics" in tables:
            region_tables.append(_format_tests(tables["region_statistics"]))
        yield Section("Regions", text, region_tables)


def build_pearson_sections(tables: Tables, charts: Mapping[str, Chart]) -> Iterator[Section]:
    """Yield the sections for the tables `descriptives` and `pearson`, if they are present."""
    if "descriptives" in tables:
        text = "p is Welch's, on the means of whole groups or images where each class has several."
        yield Section("Measures by class", text, [tables["descriptives"]])
    if "pearson" in tables:
        text = "Each curve has its sample's first four moments. A small p_fit means a bad fit."
        yield Section("Pearson curves", text, [tables["pearson"]], [charts["pearson"]])


def build_group_predictions_section(groups: pd.DataFrame) -> Section:
    """Build the section for a stored classifier's prediction of each group."""
    text = "One decision for each group, from its trusted samples. With none, it has none."
    return Section("Groups", text, [groups])


def build_quality_section(images: pd.DataFrame) -> Section:
    """Build the section that lists the rows of `images` that have a quality flag."""
    flagged = images.loc[images["check"] != "", ["image", "objects", "check"]]
    if flagged.empty:
        return Section("Images to check", "None is empty, blurred or unlike the rest.")
    text = "These differ from the rest of the batch. They are still in every table."
    return Section("Images to check", text, [flagged])


def _build_comparison_section(tables: Tables, chart: Chart) -> Section:
    tests = tables["statistics"]
    is_grouped = tests["unit"][0] == "group"
    unit = "group (animal or patient)" if is_grouped else "sample"
    text = (
        f"{describe_distribution_chart(tables)}\n\nThe test is {format_test_names(tests)}, on one "
        f"value for each {unit}; n counts those. Adjusted p allows for there being "
        f"{tests['p'].count()} tests, by Benjamini and Hochberg's method."
    )
    if not format_test_names(tests):
        text = f"{describe_distribution_chart(tables)}\n\nThere is no test without --design."
    if not is_grouped:
        text += " No groups were given: if an animal has several images, p is too small."
    return Section("Comparison", text, [_format_tests(tests)], [chart], charts_first=True)


def _format_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Format a `statistics` table for display. A test without a p-value shows its note instead."""
    tests = tests[:_MAX_ROWS]
    columns = ["difference", "difference_low", "difference_high", "p", "p_adjusted"]
    cells = tests[columns].map(_format_number)
    intervals = "\n" + cells["difference_low"] + " to " + cells["difference_high"]
    has_p_value = tests["p"].notna()
    table = tests.filter(["region", "feature"]).rename(columns=str.capitalize)
    table["Classes"] = tests["b"] + " − " + tests["a"]
    table["n"] = tests["n_b"].astype(str) + " and " + tests["n_a"].astype(str)
    table["Difference, 95%"] = cells["difference"] + intervals.where(has_p_value, "")
    table["p"] = cells["p"].where(has_p_value, tests["note"])
    table["Adjusted p"] = cells["p_adjusted"]
    return table


def _format_number(value: float) -> str:
    """Format `value` to 3 significant digits or, from 1,000, as an integer without an exponent."""
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
