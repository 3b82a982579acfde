"""Rendering a DataFrame as an HTML table, with links from samples to the viewer."""

import json
import math
import re
from collections.abc import Mapping
from html import escape
from typing import NamedTuple

import pandas as pd
from markupsafe import Markup

_HIDDEN_COLUMNS = ("headline", "sample")
_CLASS_COLUMNS = ("class", "predicted")
_FILTER_COLUMNS = ("class", "predicted", "group")
_MAX_UNWRAPPED_LENGTH = 60
# A macro's tables hold numbers as text, with ImageJ's own number of decimals.
_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?|NaN")


class FilterLink(NamedTuple):
    """A cell that, when clicked, filters the sample list by the column values in `criteria`."""

    text: str
    criteria: Mapping[str, str]


class TableRenderer(NamedTuple):
    """Renders the tables of one page.

    Attributes:
        sample_indices: The viewer's index of each sample, by name.
        class_colours: The hex colour of each class.
        has_sample_list: Whether the page has a table for `FilterLink` cells to filter.
    """

    sample_indices: Mapping[str, int]
    class_colours: Mapping[str, str]
    has_sample_list: bool

    def render_table(self, table: pd.DataFrame) -> Markup:
        """Return `table` as HTML, with all text escaped.

        Two columns are not displayed. A true `headline` makes its row bold. `sample` names the
        sample that the row's `image` cell links to, where the two names differ.
        """
        headers = []
        columns = []
        for name in table:
            if name in _HIDDEN_COLUMNS:
                continue
            attribute = _get_class_attribute(table[name])
            header_attribute = ' class="filterable"' if name in _FILTER_COLUMNS else attribute
            headers.append(f"<th{header_attribute}>{escape(str(name))}</th>")
            cells = self._render_column(table, name)
            columns.append([f"<td{attribute}>{cell}</td>" for cell in cells])
        row_tags = [
            '<tr class="headline">' if is_headline else "<tr>"
            for is_headline in table.get("headline", [False] * len(table))
        ]
        rows = "\n".join("".join(cells) + "</tr>" for cells in zip(row_tags, *columns, strict=True))
        return Markup(
            f"<table><thead><tr>{''.join(headers)}</tr></thead><tbody>{rows}</tbody></table>"
        )

    def _render_column(self, table: pd.DataFrame, name: str) -> list[str]:
        values = table[name].tolist()
        if pd.api.types.is_float_dtype(table[name]) and not table[name].mod(1).any():  # Counts.
            values = [f"{value:,.0f}" if math.isfinite(value) else value for value in values]
        if name == "group":
            values = [
                FilterLink(value, {"group": value}) if isinstance(value, str) else value
                for value in values
            ]
        cells = list(map(self._render_cell, values))
        if name in _CLASS_COLUMNS:
            swatches = {
                class_name: f'<i class="swatch" style="background: {colour}"></i>'
                for class_name, colour in self.class_colours.items()
            }
            return [
                swatches.get(value, "") + cell for value, cell in zip(values, cells, strict=True)
            ]
        if name == "image":
            indices = map(self.sample_indices.get, table.get("sample", values))
            return [
                cell if index is None else f'<a href="#sample-{index}">{cell}</a>'
                for index, cell in zip(indices, cells, strict=True)
            ]
        return cells

    def _render_cell(self, value: object) -> str:
        """Return the HTML of `value`. Text after a line break is set in a smaller font."""
        if isinstance(value, FilterLink):
            if not self.has_sample_list:
                return escape(value.text)
            criteria = escape(json.dumps(value.criteria))
            return f'<a href="#samples" data-filter="{criteria}">{escape(value.text)}</a>'
        if isinstance(value, float) and not math.isnan(value):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
        if pd.isna(value):
            return "–"
        if pd.api.types.is_bool(value):
            return "yes" if value else "no"
        first_line, _, rest = escape(str(value)).partition("\n")
        return f"<span>{first_line}</span><small>{rest}</small>" if rest else first_line


def format_intervals(table: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Format each value with its confidence interval on a second line.

    Args:
        table: Has the columns `NAME`, `NAME_low` and `NAME_high` for each key of `headings`.
        headings: The name of each output column, by input column.
    """
    columns = {
        heading: [
            "–" if math.isnan(value) else f"{value:.3f}\n{low:.2f} to {high:.2f}"
            for value, low, high in table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
        for name, heading in headings.items()
    }
    return pd.DataFrame(columns, table.index)


def _get_class_attribute(column: pd.Series) -> str:
    """Return the HTML attribute that right-aligns numbers or wraps long text, or ""."""
    is_numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if is_numeric or all(
        isinstance(value, str) and _NUMBER_PATTERN.fullmatch(value) for value in column
    ):
        return ' class="number"'
    if any(isinstance(value, str) and len(value) > _MAX_UNWRAPPED_LENGTH for value in column):
        return ' class="prose"'
    return ""
