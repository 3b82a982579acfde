"""The report of `run`, `train`, `predict` and `evaluate`."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from pyfijimorph.core.feature_table import Tables, format_class_counts, get_feature_columns
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.learn.novelty import is_untrusted
from pyfijimorph.learn.predictions import get_headline_row
from pyfijimorph.report import sections
from pyfijimorph.report.charts import assign_class_colours
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import KeyMetric, ReportFiles, Section, render_page
from pyfijimorph.report.result_charts import create_charts
from pyfijimorph.report.samples_section import build_samples_section
from pyfijimorph.store.run_record import RunRecord

_KEY_METRICS = ("accuracy", "sensitivity", "specificity", "auc")


def render_results_page(
    tables: Tables, record: RunRecord, thumbnails: Mapping[str, Thumbnail]
) -> ReportFiles:
    """Render the report of a job that has a feature table.

    Args:
        tables: `features`, and any other result tables. Each adds its section.
        record: The run record. `record.classifier` is set if a stored classifier was applied.
        thumbnails: The thumbnail of each image, by name. Empty if the input was a table.
    """
    headline = get_headline_row(tables["metrics"]) if "metrics" in tables else None
    if record.classifier:
        class_colours = assign_class_colours(record.classifier.classes)
    else:
        class_colours = assign_class_colours(tables["features"].get("class", pd.Series()).dropna())
    samples_section = build_samples_section(tables, thumbnails, record, class_colours)
    return render_page(
        f"pyfijimorph {record.command}: {record.recipe['name']}",
        _summarize_results(tables, headline, record),
        list(_build_sections(tables, headline, record, samples_section)),
        record,
        [] if headline is None else _format_key_metrics(headline),
        class_colours,
    )


def _summarize_results(tables: Tables, headline: pd.Series | None, record: RunRecord) -> str:
    features = tables["features"]
    sentences = [format_class_counts(features)]
    if record.classifier and (untrusted_count := is_untrusted(tables["predictions"]).sum()):
        sentences.append(f"{untrusted_count:,} of them can't be trusted to this classifier")
    sentences.append(f"Each has {len(get_feature_columns(features))} features")
    if record.unit:
        sentences.append(f"Lengths are in {'µm' if record.pixel_size else 'pixels'}")
    if headline is not None:
        validation = sections.VALIDATION_DESCRIPTIONS[headline["validation"]]
        sentences += [
            f"These metrics are of {headline['classifier']}, named in advance, {validation}",
            f"The positive class is {headline['positive']}",
        ]
        if image_count := len(record.segmenter_training_images):
            sentences.append(
                f"They may be too good, as {image_count} of the images trained the segmenter"
            )
    return ". ".join(sentences) + "."


def _format_key_metrics(headline: pd.Series) -> list[KeyMetric]:
    return [
        KeyMetric(
            sections.METRIC_HEADINGS[name],
            f"{headline[name]:.2f}",
            f"95%: {headline[f'{name}_low']:.2f} to {headline[f'{name}_high']:.2f}",
        )
        for name in _KEY_METRICS
        if not math.isnan(headline[name])
    ]


def _build_sections(
    tables: Tables, headline: pd.Series | None, record: RunRecord, samples_section: Section
) -> Iterator[Section]:
    charts = create_charts(tables)
    sample_sections = [samples_section]
    if "images" in tables:
        sample_sections.insert(0, sections.build_quality_section(tables["images"]))
    # A stored classifier's predictions are the main result, so the samples come first.
    if record.classifier:
        if "groups" in tables:
            yield sections.build_group_predictions_section(tables["groups"])
        yield from sample_sections
    if headline is not None:
        yield sections.build_metrics_section(tables["metrics"], record)
        yield sections.build_confusion_section(tables["confusion"], headline, record)
        yield Section("ROC curves", charts=[charts["roc"]])
    yield from sections.build_inspection_sections(tables, charts)
    yield from sections.build_pearson_sections(tables, charts)
    yield from sections.build_feature_sections(tables, charts)
    if "ranking" in tables:
        text = "How well each feature tells near neighbours of different classes apart."
        yield Section("ReliefF ranking", text, charts=[charts["ranking"]])
    if not record.classifier:
        yield from sample_sections
    yield build_methods_section(tables, record)
