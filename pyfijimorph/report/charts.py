"""Generic chart types and the colour palette.

Charts don't use pyplot, so they leave the user's own figures and settings unchanged.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.class_names import sort_reference_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe palette, which is reserved for classes.
_CLASS_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#B5A800")
_LAST_CLASS_COLOUR = "#D55E00"
# Colours for everything that is not a class.
EMPHASIS_COLOUR = "#222222"
PRIMARY_COLOUR = "#4a4380"
SECONDARY_COLOUR = "#9aa2b1"

MARKER_RADIUS = 1.9  # Of a sample's marker, in points.
SAMPLE_URL_SCHEME = "sample:"


class Chart(NamedTuple):
    """A figure of the report.

    Attributes:
        name: The stem of its files in `figures/`.
        figure: The Matplotlib figure.
        data: The plotted values, which are saved as a CSV file.
    """

    name: str
    figure: Figure
    data: pd.DataFrame | None = None


def assign_class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Map each class to a hex colour: blue for the reference class, and red for the last one."""
    *other_classes, last_class = sort_reference_first(set(classes)) or [""]
    if not last_class:
        return {}
    colours = dict(zip(other_classes, cycle(_CLASS_COLOURS)))
    colours[last_class] = _LAST_CLASS_COLOUR if other_classes else PRIMARY_COLOUR
    return colours


def make_sample_url(sample_name: str) -> str:
    """Return an artist's `url` that links to a sample. Hex encoding prevents markup injection."""
    return SAMPLE_URL_SCHEME + sample_name.encode().hex()


def format_label(value: object, max_length: int = 34) -> str:
    """Return `value` truncated to `max_length`, and escaped so that it isn't parsed as mathtext."""
    text = str(value)
    if len(text) > max_length:
        text = f"{text[: max_length - 1]}…"
    return text.replace("$", r"\$")


def create_subplots(
    count: int, max_columns: int, panel_size: tuple[float, float], **figure_options: Any
) -> tuple[Figure, list[Any]]:
    """Create a grid of axes.

    Args:
        count: The number of axes.
        max_columns: The maximum number of axes in a row.
        panel_size: Width and height of each grid cell, in inches.
        **figure_options: Passed to `Figure`.

    Returns:
        The figure, and its axes in row-major order.
    """
    from matplotlib.figure import Figure  # Slow, and a single image's report has no chart.

    column_count = max(min(max_columns, count), 1)
    row_count = max(math.ceil(count / column_count), 1)
    size = (panel_size[0] * column_count, panel_size[1] * row_count)
    figure = Figure(figsize=size, **{"layout": "constrained", **figure_options})
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
    return figure, axes


def plot_bars(values: pd.Series, axis_label: str) -> Figure:
    """Plot a horizontal bar for each of `values`, labelled with its index."""
    figure, (ax,) = create_subplots(1, 1, (6.4, 0.9 + 0.23 * len(values)))
    colours = [PRIMARY_COLOUR if value >= 0 else SECONDARY_COLOUR for value in values]
    ax.barh(range(len(values)), values, color=colours)
    ax.set_yticks(range(len(values)), [format_label(name) for name in values.index])
    ax.set(xlabel=axis_label, ylim=(len(values) - 0.4, -0.6))
    return figure


def plot_intervals(table: pd.DataFrame, titles: Mapping[str, str], max_columns: int = 3) -> Figure:
    """Plot point estimates with their confidence intervals, in one panel per metric.

    Args:
        table: One row per method. Each metric has the columns `NAME`, `NAME_low`, `NAME_high` and,
            optionally, `NAME_published`.
        titles: The panel title of each metric.
        max_columns: The maximum number of panels in a row.
    """
    figure, axes = create_subplots(len(titles), max_columns, (3.2, 1.0 + 0.3 * len(table)))
    y = np.arange(len(table))
    for index, ((name, title), ax) in enumerate(zip(titles.items(), axes, strict=True)):
        ax.hlines(y, table[f"{name}_low"], table[f"{name}_high"], color=PRIMARY_COLOUR, alpha=0.5)
        ax.plot(table[name], y, "o", color=PRIMARY_COLOUR, label="measured, with its 95% interval")
        if (published := table.get(f"{name}_published")) is not None:
            ax.plot(published, y, "D", color=EMPHASIS_COLOUR, fillstyle="none", label="published")
        is_first_column = index % max_columns == 0
        ax.set_yticks(y, [format_label(row) if is_first_column else "" for row in table.index])
        ax.locator_params("x", nbins=4)
        ax.set(title=title, ylim=(len(y) - 0.4, -0.6))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def plot_images(images: Sequence[tuple[str, Array]], max_columns: int = 3) -> Figure:
    """Show images in a grid.

    Args:
        images: `(title, pixels)` pairs. `pixels` is a grey or RGB array with values from 0 to 255.
            A second line of `title` is shown under the image, as a legend.
        max_columns: The maximum number of images in a row.
    """
    height, width = images[0][1].shape[:2]
    margin = 0.75 if any("\n" in title for title, _ in images) else 0.35
    panel_size = (4, margin + 4 * min(height / width, 2))
    figure, axes = create_subplots(len(images), max_columns, panel_size)
    for (title, pixels), ax in zip(images, axes, strict=True):
        ax.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        heading, _, legend = title.partition("\n")
        ax.set_title(format_label(heading, 44), fontsize=11)
        if legend:
            text = textwrap.fill(format_label(legend, 200), 62)
            ax.text(0, -0.02, text, transform=ax.transAxes, va="top", fontsize=8)
        ax.set_axis_off()
    return figure
