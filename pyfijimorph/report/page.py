"""Rendering sections as one HTML page. All text is escaped, and the page uses no network."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import jinja2
import pandas as pd
from markupsafe import Markup

from pyfijimorph import __version__
from pyfijimorph.core.storage import replace_invalid_xml_characters
from pyfijimorph.report.charts import MARKER_RADIUS, SAMPLE_URL_SCHEME, Chart
from pyfijimorph.report.tables import TableRenderer
from pyfijimorph.store.run_record import RunRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ReportFiles = dict[str, bytes | str | pd.DataFrame]  # By path in the output directory.

_SCRIPT_NAMES = ("tables.js", "viewport.js", "viewer.js")
_ANCHOR_TAG = re.compile(r"</?a\b[^>]*>")
_SAMPLE_ANCHOR = re.compile(rf'<a xlink:href="{SAMPLE_URL_SCHEME}([0-9a-f]*)"[^>]*>')
_LINKED_MARKER = re.compile(
    r"</title>\s*<g [^>]*>\s*<use \S+ x=(\S+) y=(\S+)([^>]*)>\s*</g>\s*</a>\s*"
)


class SampleView(NamedTuple):
    """An image that the viewer can open.

    Attributes:
        name: The sample's name, unique in the page.
        jpeg: The thumbnail on its card.
        caption: A summary of its result.
        warning: Why the sample needs attention, if it does.
        stem: The path of its full-size viewer files without their suffixes, if there are any.
        class_name: The class whose colour marks its card.
        legend: Explains the outlines' colours.
        object_offset: Added to an object's label to give its number in particles.csv.
    """

    name: str
    jpeg: bytes = b""
    caption: str = ""
    warning: str = ""
    stem: str = ""
    class_name: str = ""
    legend: str = ""
    object_offset: int = 0


class KeyMetric(NamedTuple):
    """A formatted value that is shown prominently at the top of the page."""

    name: str
    value: str
    detail: str


@dataclass
class Section:
    """A titled part of the page.

    Attributes:
        title: The heading.
        text: Paragraphs, separated by blank lines.
        tables: Tables; `TableRenderer` treats some column names specially.
        charts: Charts, which are also saved in `figures/`.
        cards: Samples that are shown as thumbnails.
        listings: Preformatted texts by heading, initially collapsed.
        glossary: Definitions, by term.
        linked_samples: Samples that have no card, but that tables and charts link to.
        is_sample_list: Whether this section's table is the one that `FilterLink` cells filter.
        charts_first: Whether the charts precede the tables.
    """

    title: str
    text: str = ""
    tables: Sequence[pd.DataFrame] = ()
    charts: Sequence[Chart] = ()
    cards: Sequence[SampleView] = ()
    listings: Mapping[str, str] = field(default_factory=dict)
    glossary: Mapping[str, str] = field(default_factory=dict)
    linked_samples: Sequence[SampleView] = ()
    is_sample_list: bool = False
    charts_first: bool = False


def render_page(
    title: str,
    summary: str,
    sections: Sequence[Section],
    record: RunRecord,
    key_metrics: Sequence[KeyMetric] = (),
    class_colours: Mapping[str, str] | None = None,
) -> ReportFiles:
    """Render a report.

    Args:
        title: The page's title.
        summary: The paragraph under the title.
        sections: The sections, in order.
        record: Provides the notices and failures.
        key_metrics: The values to show under the summary.
        class_colours: The hex colour of each class.

    Returns:
        `report.html`, and each chart's SVG file and data in `figures/`.
    """
    class_colours = class_colours or {}
    samples = [
        sample for section in sections for sample in (*section.cards, *section.linked_samples)
    ]
    sample_indices = {sample.name: index for index, sample in enumerate(samples)}
    files: ReportFiles = {}
    chart_markup = {}
    for section in sections:
        for chart in section.charts:
            svg = encode_figure(chart.figure, "svg").decode()
            chart_markup[chart.name] = _embed_chart(chart, svg, sample_indices)
            files[f"figures/{chart.name}.svg"] = _ANCHOR_TAG.sub("", svg)
            if chart.data is not None:
                files[f"figures/{chart.name}.csv"] = chart.data

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyfijimorph.report", "web"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    has_sample_list = any(section.is_sample_list for section in sections)
    table_renderer = TableRenderer(sample_indices, class_colours, has_sample_list)
    environment.filters["render_table"] = table_renderer.render_table
    environment.filters["to_jpeg_url"] = partial(_make_data_url, "jpeg")
    assets = resources.files("pyfijimorph.report") / "web"
    script = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPT_NAMES)
    files["report.html"] = environment.get_template("page.html").render(
        title=title,
        summary=summary,
        key_metrics=key_metrics,
        sections=sections,
        notices=record.notices,
        failures=record.failures,
        version=__version__,
        class_colours=class_colours,
        sample_indices=sample_indices,
        chart_markup=chart_markup,
        samples=list(map(_serialize_sample, samples)),
        style=(assets / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return files


def encode_figure(figure: Figure, file_format: str, **savefig_options: Any) -> bytes:
    """Encode `figure` reproducibly.

    Args:
        figure: The figure.
        file_format: A Matplotlib format. "svg" keeps text as text, so any writing system displays.
        **savefig_options: Passed to `Figure.savefig`, for formats other than SVG.

    Returns:
        The file's content.
    """
    import matplotlib

    if file_format == "svg":
        savefig_options = {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))}
    buffer = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0", "text.usetex": False}),
        warnings.catch_warnings(action="ignore"),  # Matplotlib warns of glyphs that its font lacks.
    ):
        figure.savefig(buffer, format=file_format, **savefig_options)
    if file_format == "svg":
        return replace_invalid_xml_characters(buffer.getvalue().decode()).encode()
    return buffer.getvalue()


def _serialize_sample(sample: SampleView) -> dict[str, object]:
    """Return the attributes of `sample` that viewer.js reads."""
    return {
        "name": sample.name,
        "caption": sample.caption,
        "warning": sample.warning,
        "stem": quote(sample.stem),
        "legend": sample.legend,
        "objectOffset": sample.object_offset,
    }


def _embed_chart(chart: Chart, svg: str, sample_indices: Mapping[str, int]) -> Markup:
    """Return inline SVG if `chart` links to samples, and otherwise an `<img>` element."""
    if sample_indices and SAMPLE_URL_SCHEME in svg:
        return _inline_svg(svg, sample_indices)
    if any(ax.images for ax in chart.figure.axes):
        url = _make_data_url("jpeg", encode_figure(chart.figure, "jpeg", dpi=110))
    else:
        url = _make_data_url("svg+xml", _ANCHOR_TAG.sub("", svg).encode())
    return Markup('<img src="{}" alt="Chart: {}">').format(url, chart.name)


def _inline_svg(svg: str, sample_indices: Mapping[str, int]) -> Markup:
    """Return the `<svg>` element of `svg`, with its sample URLs replaced by page anchors."""

    def replace_anchor(match: re.Match[str]) -> str:
        name = bytes.fromhex(match[1]).decode()
        if name not in sample_indices:
            return "<a>"
        # Keyboard users reach samples through the table, not through thousands of markers.
        template = Markup('<a href="#sample-{}" tabindex="-1"><title>{}</title>')
        return template.format(sample_indices[name], name)

    element = _SAMPLE_ANCHOR.sub(replace_anchor, svg[svg.index("<svg") :])
    # A browser loads thousands of <circle> elements in half the time of Matplotlib's <use>.
    element = _LINKED_MARKER.sub(
        rf'</title><circle r="{MARKER_RADIUS}" cx=\1 cy=\2\3></a>', element
    )
    return Markup(element)  # Matplotlib has escaped the text.


def _make_data_url(image_subtype: str, content: bytes) -> str:
    return f"data:image/{image_subtype};base64,{base64.b64encode(content).decode()}"
