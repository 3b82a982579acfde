"""The reports of `score`, `train-nuclei`, `compare` and `pearson`."""

from collections.abc import Mapping

import pandas as pd

from pyfijimorph.core.feature_table import Tables
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import KeyMetric, ReportFiles, SampleView, Section, render_page
from pyfijimorph.report.result_charts import create_charts
from pyfijimorph.report.sections import METRIC_GLOSSARY, METRIC_HEADINGS, build_pearson_sections
from pyfijimorph.report.tables import format_intervals
from pyfijimorph.store.run_record import RunRecord

SCORE_HEADINGS = {
    "pri": "PRI",
    "gce": "GCE",
    "vi": "VI (bits)",
    "dice": "Dice",
    "aji": "AJI",
    "object_f1": "Object F1",
}
_SCORE_GLOSSARY = {
    "Dice": "How well the nuclei's pixels are found, from 0 to 1.",
    "AJI": "The aggregated Jaccard index: as Dice, but stricter, and merged or split nuclei cost.",
    "Object F1": "The fraction of nuclei that are matched one to one, by over half their area.",
    "PRI, GCE, VI": "The paper's three measures of how alike two masks are.",
}


def render_scores_page(
    tables: Tables, record: RunRecord, thumbnails: Mapping[str, Mapping[str, Thumbnail]]
) -> ReportFiles:
    """Render the report of `score`.

    Args:
        tables: `scores` and `summary`.
        record: The run record.
        thumbnails: The thumbnails by method, and then by image name.
    """
    scores = _add_sample_names(tables["scores"])
    samples = [
        SampleView(row.sample, caption=f"Dice {row.dice:.2f}, AJI {row.aji:.2f}", stem=image.stem)
        for row in scores.itertuples()
        if (image := thumbnails.get(row.method, {}).get(row.image))
    ]
    summary = tables["summary"]
    means = summary[["method", "images", "failed"]].join(format_intervals(summary, SCORE_HEADINGS))
    text = (
        "Means over the images, with 95% intervals. Lower is better for GCE and VI. The empty mask "
        "is the baseline: a score that it matches says nothing. A failed image scores as empty."
    )
    chart = create_charts(tables)["scores"]
    sections = [
        Section("Scores", text, [means], [chart], glossary=_SCORE_GLOSSARY),
        Section(
            "Each image",
            tables=[scores.rename(columns=SCORE_HEADINGS)],
            linked_samples=samples,
            is_sample_list=True,
        ),
        build_methods_section({}, record),
    ]
    return render_page("pyfijimorph score", "Segmentation against ground truth.", sections, record)


def render_fine_tuning_page(
    tables: Tables,
    record: RunRecord,
    annotation_jpegs: Mapping[str, bytes],
    thumbnails: Mapping[str, Mapping[str, Thumbnail]],
) -> ReportFiles:
    """Render the report of `train-nuclei`.

    Args:
        tables: `scores`, for the methods "before" and "after".
        record: The run record.
        annotation_jpegs: Each held-out image with the user's outlines, by name.
        thumbnails: The network's outlines by method, and then by image name.
    """
    scores = tables["scores"].set_index(["image", "method"])[["dice", "aji", "object_f1"]]
    before = scores.xs("before", level="method").mean()
    after = scores.xs("after", level="method").mean()
    key_metrics = [
        KeyMetric(SCORE_HEADINGS[name], f"{after[name]:.2f}", f"before: {before[name]:.2f}")
        for name in scores
    ]
    table = _add_sample_names(scores.reset_index()).rename(columns=SCORE_HEADINGS)
    glossary = {metric.name: _SCORE_GLOSSARY[metric.name] for metric in key_metrics}
    sections = [Section("Scores", tables=[table], glossary=glossary)]
    for name, jpeg in annotation_jpegs.items():
        cards = [SampleView(f"{name}, your outlines", jpeg)]
        for method, method_thumbnails in thumbnails.items():
            if image := method_thumbnails.get(name):
                caption = f"AJI {scores.at[(name, method), 'aji']:.2f}"
                cards.append(SampleView(f"{name}, {method}", image.jpeg, caption, stem=image.stem))
        sections.append(Section(name, cards=cards))
    sections.append(build_methods_section({}, record))
    summary = (
        "The scores and pictures are of a trial network that never saw "
        f"{record.holdout_description}. The network that is saved learned from everything."
    )
    return render_page("pyfijimorph train-nuclei", summary, sections, record, key_metrics)


def render_comparison_page(tables: Tables, record: RunRecord) -> ReportFiles:
    """Render the report of `compare`, from the table `comparison`."""
    comparison = tables["comparison"]
    table = comparison[["value", "validation"]].join(format_intervals(comparison, METRIC_HEADINGS))
    text = "Under each metric is its 95% interval. The best of several is optimistic."
    chart = create_charts(tables)["comparison"]
    sections = [
        Section(str(record.varied_setting), text, [table], [chart], glossary=METRIC_GLOSSARY),
        build_methods_section({}, record),
    ]
    summary = (
        f"{comparison['classifier'][0]} on the same folds of {comparison['n'][0]} samples, for "
        "each value."
    )
    return render_page("pyfijimorph compare", summary, sections, record)


def render_pearson_page(tables: Tables, record: RunRecord) -> ReportFiles:
    """Render the report of `pearson`, from the tables `pearson` and `histograms`."""
    sections = list(build_pearson_sections(tables, create_charts(tables)))
    summary = "Pearson's system, fitted by moments."
    return render_page("pyfijimorph pearson", summary, sections, record)


def _add_sample_names(scores: pd.DataFrame) -> pd.DataFrame:
    """Add the column `sample`, which links each row to the outlines of its image and method."""
    return scores.assign(sample=scores["image"] + ", " + scores["method"])
