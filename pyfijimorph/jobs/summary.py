"""The text that the command line prints for a finished job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from pyfijimorph.jobs.result import Result

MAX_ROWS = 60
_P_VALUE_COLUMNS = ("p", "p_adjusted", "p_fit")
# The columns shown of each table, in order of preference, when no classifier was validated.
_STATISTICS_COLUMNS = {
    "statistics": ["feature", "a", "b", "n_a", "n_b", "difference", "p", "p_adjusted"],
    "pearson": ["feature", "class", "n", "type", "kappa", "p_fit"],
}


@dataclass(frozen=True)
class Summary:
    """A job's terminal output, in the order of the fields.

    Attributes:
        notices: What the user must know when reading the results.
        results: The main tables and metrics, formatted.
        failures: The error message of each image that failed.
        outputs: One line for each main output file.
        exit_status: The exit status of the process.
    """

    notices: Sequence[str] = ()
    results: Sequence[str] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    exit_status: int = 0


def summarise_result(
    result: Result, results: Iterable[str] = (), outputs: Iterable[str] = ()
) -> Summary:
    """Return the summary of a job that wrote an output directory.

    The notices, the failures and the report's path come from `result`. The exit status is 1 if
    any image failed.
    """
    return Summary(
        notices=result.notices,
        results=list(results),
        failures=result.failures,
        outputs=[*outputs, f"Report: {result.report}"],
        exit_status=1 if result.failures else 0,
    )


def format_table(table: pd.DataFrame) -> str:
    """Format up to `MAX_ROWS` rows, with three decimals; p-values keep two significant digits."""
    return table.to_string(
        index=False,
        formatters=dict.fromkeys(_P_VALUE_COLUMNS, "{:.2g}".format),
        float_format="{:.3f}".format,
        max_rows=MAX_ROWS,
    )


def format_analysis(result: Result) -> list[str]:
    """Format the classifiers' metrics if `result` has them, and otherwise its statistics."""
    if "metrics" in result.tables:
        return _format_metrics(result)
    for name, columns in _STATISTICS_COLUMNS.items():
        if name in result.tables:
            return [format_table(result.table(name)[columns])]
    return []


def format_feature_paths(result: Result) -> list[str]:
    """Return the line that names the feature table in `result`."""
    return [f"Table: {result.folder / 'features.csv'}, and features.arff for Weka"]


def format_existing_path(result: Result, label: str, name: str) -> list[str]:
    """Return the line "label: path" if `name` exists in the output directory, or else no line."""
    path = result.folder / name
    return [f"{label}: {path}"] if path.exists() else []


def _format_metrics(result: Result) -> list[str]:
    from pyfijimorph.learn.predictions import get_headline_row

    metrics = result.metrics
    varying_columns = [
        name for name in ("features", "level", "rule") if metrics[name].nunique(dropna=False) > 1
    ]
    metric_columns = ["accuracy", "sensitivity", "specificity", "auc"]
    columns = ["classifier", *varying_columns, "validation", *metric_columns]
    row = get_headline_row(metrics)
    lines = [
        format_table(metrics[columns].fillna({"rule": ""})),
        f"Headline: {row['classifier']}, {row['validation']}, accuracy {row['accuracy']:.3f} "
        f"(95%: {row['accuracy_low']:.2f} to {row['accuracy_high']:.2f}); "
        f"positive is {row['positive']}.",
    ]
    if image_count := len(result.record.get("trained_the_segmenter", ())):
        lines.append(f"That may be too good, as {image_count} of the images trained the segmenter.")
        if metrics["validation"].eq("unseen").any():
            lines.append("The rows marked unseen score only the other images.")
    return lines
