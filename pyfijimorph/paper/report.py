"""The figures and the HTML report of `reproduce`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import ndimage

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_table import Tables
from pyfijimorph.paper.tables import PRINTED_METRICS, TABLE_1
from pyfijimorph.report import charts
from pyfijimorph.report.evaluation_pages import SCORE_HEADINGS
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import ReportFiles, Section, render_page
from pyfijimorph.report.result_charts import plot_ranking
from pyfijimorph.report.sections import METRIC_HEADINGS
from pyfijimorph.store.run_record import RunRecord

_HEADINGS = {
    **SCORE_HEADINGS,
    **METRIC_HEADINGS,
    "bcr_as_printed": "BCR as printed",
    "f_measure_as_printed": "F-m as printed",
}

# The table that holds the data of each figure.
_FIGURE_TABLES = {
    "figure5_window": "table1_window",
    "figure5_padded": "table1_padded",
    "figure6": "table4",
    "figure7": "table5",
    "figure7_top_k": "table5_top_k",
}
_LIMITATIONS = """The paper used 70 images, 35 of each class, and does not say which. The public \
set has 58, so no figure can match exactly.

The paper gives no parameters, and not its pixel model. Table 4 has the plugins' defaults and a \
size limit of 30 px; the table of variants shows how far it moves with that limit, and with \
Watershed. It moves with the pixel model too: the paper recipe's bundled one gives other figures. \
The settings of the three other segmenters were chosen on the images numbered 1.

Two of its columns are not what its text says. From the confusion matrices that Table 4 implies, \
"BCR" is √sensitivity × specificity and not the geometric mean, and "F-m" is the F-measure of the \
benign class. Both are given as defined and as printed.

The paper says that it scored the "ROI" of 25 images. Each public mask covers one window. Its \
figures are of the size that padding the window to the frame gives, where an empty mask scores \
about as well; that it padded is our inference."""


class ExampleImage(NamedTuple):
    """An image for Figures 2 to 4.

    Attributes:
        name: The name of the image.
        steps: The title and pixels of the original image, then of each enhancement step.
        ground_truth: The (height, width) boolean mask.
        label_images: The result of each segmenter, or None if it failed.
    """

    name: str
    steps: list[tuple[str, Array]]
    ground_truth: Array
    label_images: dict[str, Array | None]


def plot_paper_figures(tables: Tables, examples: Mapping[str, ExampleImage]) -> dict[str, Figure]:
    """Return Figures 2 to 7 by file stem. `examples` has one image per class."""
    figures = {"figure2": charts.plot_images(list(examples.values())[-1].steps)}
    for number, class_name in ((3, "benign"), (4, "malignant")):
        if example := examples.get(class_name):
            title = f"Figure {number}: {charts.format_label(example.name, 70)}"
            figures[f"figure{number}"] = _plot_segmentations(example, title)
    for scope in ("window", "padded"):
        figures[f"figure5_{scope}"] = _plot_comparison(
            tables[f"table1_{scope}"], ["pri", "gce", "vi"]
        )
    figures["figure6"] = _plot_comparison(tables["table4"], PRINTED_METRICS)
    figures["figure7"] = plot_ranking(tables["table5"])
    figures["figure7_top_k"] = _plot_top_k(tables["table5_top_k"])
    return figures


class PaperRecord(RunRecord):
    """The run record of `reproduce`.

    Attributes:
        table_1: The image names under `trained_on` and `scored_on`.
        table_4: The file name of the pixel model, under `pixel_model`.
        agreement: The sentence from `format_agreement`.
    """

    table_1: dict[str, list[str]] = {}  # noqa: RUF012 (pydantic copies it)
    table_4: dict[str, str] = {}  # noqa: RUF012
    agreement: str = ""


def render_paper_report(
    tables: Tables, figures: Mapping[str, Figure], record: PaperRecord
) -> ReportFiles:
    """Render the report from `tables` and the `figures` of `plot_paper_figures`."""

    def select_charts(*prefixes: str) -> list[charts.Chart]:
        return [
            charts.Chart(name, figure, tables.get(_FIGURE_TABLES.get(name, "")))
            for name, figure in figures.items()
            if name.startswith(prefixes)
        ]

    training_count = len(record.table_1["trained_on"])
    test_count = len(record.table_1["scored_on"])
    variants = tables["table4_variants"].pivot_table(
        "accuracy", ["watershed", "min_size"], "classifier", sort=False
    )
    sections = [
        Section("What can't match", _LIMITATIONS),
        Section("Figure 2", "A benign field, enhanced.", charts=select_charts("figure2")),
        Section(
            "Figures 3 and 4",
            "A benign and a malignant window.",
            charts=select_charts("figure3", "figure4"),
        ),
        Section(
            "Table 1 and Figure 5, in the window",
            f"Means of {test_count} images. TWS was trained on {training_count} others.",
            [_format_comparison(tables["table1_window"], list(SCORE_HEADINGS))],
            select_charts("figure5_window"),
        ),
        Section(
            "Table 1 and Figure 5, padded",
            "",
            [_format_comparison(tables["table1_padded"], list(TABLE_1))],
            select_charts("figure5_padded"),
        ),
        Section(
            "Table 4 and Figure 6",
            f"10-fold with seed 1, on the pixel model {record.table_4['pixel_model']}. "
            f"Table 1's learned from the masks, and not the classes, of {training_count} of "
            "these images.",
            [
                _format_comparison(tables["table4"], PRINTED_METRICS),
                _format_comparison(tables["table4"], ["bcr", "f_measure"], show_published=False),
            ],
            select_charts("figure6"),
        ),
        Section(
            "Variants of Table 4",
            "Accuracy by Watershed and size limit (px).",
            [variants.reset_index()],
        ),
        Section(
            "Table 5 and Figure 7",
            "Our copy of the paper lacks Table 5's values, so ours stand alone. For the curve, the "
            "features are ranked and selected inside each training fold.",
            [tables["table5"]],
            select_charts("figure7"),
        ),
        build_methods_section({}, record),
    ]
    introduction = (
        f"The paper's results beside ours, on {len(tables['features'])} UCSB images. "
        f"{record.agreement} Under each of our figures are its interval, the published figure "
        "and the difference; * marks a published figure outside the interval."
    )
    return render_page("pyfijimorph reproduce", introduction, sections, record)


def _format_comparison(
    table: pd.DataFrame, metrics: list[str], *, show_published: bool = True
) -> pd.DataFrame:
    """Pivot `table` to the paper's layout: one row per method and one text column per metric."""

    def format_cell(row: pd.Series) -> str:
        text = f"{row['ours']:.3f}\n{row['low']:.3f} to {row['high']:.3f}"
        if not show_published or pd.isna(row["published"]):
            return text
        marker = "" if row["published_in_interval"] else " *"
        return f"{text}\n{row['published']:.3f} ({row['difference']:+.3f}){marker}"

    method_column = table.columns[0]
    cells = table.assign(cell=table.apply(format_cell, axis=1))
    wide_table = cells.pivot_table("cell", method_column, "metric", aggfunc="first", sort=False)[
        metrics
    ]
    return (
        wide_table.rename(columns=_HEADINGS).rename_axis(method_column.capitalize()).reset_index()
    )


def _plot_segmentations(example: ExampleImage, title: str) -> Figure:
    window = ndimage.find_objects(example.ground_truth.astype(int))[0]
    panels = [("original", example.steps[0][1][window])]
    for name, labels in {"ground truth": example.ground_truth, **example.label_images}.items():
        mask = np.zeros_like(example.ground_truth) if labels is None else labels > 0
        panel_title = f"{name} (failed)" if labels is None else name
        panels.append((panel_title, np.where(mask[window], 0, 255)))
    figure = charts.plot_images(panels)
    figure.suptitle(title, fontweight="bold")
    return figure


def _plot_comparison(table: pd.DataFrame, metrics: list[str]) -> Figure:
    by_metric = dict(iter(table.set_index(table.columns[0]).groupby("metric")))
    suffixes = {"ours": "", "low": "_low", "high": "_high", "published": "_published"}
    wide_table = {
        name + suffix: by_metric[name][column]
        for name in metrics
        for column, suffix in suffixes.items()
    }
    return charts.plot_intervals(
        pd.DataFrame(wide_table), {name: _HEADINGS[name] for name in metrics}, 4
    )


def _plot_top_k(table: pd.DataFrame) -> Figure:
    figure, (axes,) = charts.create_subplots(1, 1, (5.5, 3.6))
    axes.fill_between(
        table["k"],
        table["accuracy_low"],
        table["accuracy_high"],
        color=charts.PRIMARY_COLOUR,
        alpha=0.15,
    )
    axes.plot(table["k"], table["accuracy"], "o-", color=charts.PRIMARY_COLOUR)
    axes.set(xlabel="Top k features", ylabel=f"Accuracy of {table['classifier'].iloc[0]}")
    return figure
