"""The report of `macro`."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pyfijimorph.bridge.macros.output_archive import MacroOutput
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import ReportFiles, SampleView, Section, render_page
from pyfijimorph.store.run_record import RunRecord

_MAX_TABLES = 12
_MAX_LOG_BYTES = 20_000


def render_macro_page(
    record: RunRecord,
    code: str,
    previews: Mapping[str, pd.DataFrame],
    outputs: Mapping[str, MacroOutput],
    thumbnails: Mapping[str, Thumbnail],
) -> ReportFiles:
    """Render the report of a macro job.

    Args:
        record: The run record, with `macro` set.
        code: The macro's source code.
        previews: The first rows of each table that the macro produced, by file stem.
        outputs: The output of each run.
        thumbnails: The thumbnails of the images that the macro opened, by name.
    """
    assert record.macro
    sections = [_build_prompts_section(record.macro.prompts)] if record.macro.prompts else []
    sections += [
        Section(name, f"The first rows of tables/{name}.csv.", [table])
        for name, table in islice(previews.items(), _MAX_TABLES)
    ]
    listings = {"The macro": code}
    first_output = next(iter(outputs.values()))
    if log := first_output.read_member("log")[:_MAX_LOG_BYTES].decode(errors="ignore"):
        listings["The start of log.txt"] = log
    opened_count = sum(len(output.metadata.roi_counts) for output in outputs.values())
    sections += [
        _build_images_section(thumbnails, opened_count),
        Section("What ran", listings=listings),
        build_methods_section({}, record),
    ]
    imagej_version = record.versions["macro"]["imagej"]
    summary = f"ImageJ {imagej_version} ran the macro {record.macro.mode_description}."
    title = f"pyfijimorph macro: {Path(record.macro.file).name}"
    return render_page(title, summary, sections, record)


def _build_prompts_section(prompts: list[dict[str, Any]]) -> Section:
    table = pd.DataFrame(prompts).rename(columns=str.capitalize)
    other_answer_counts = table.pop("Others").map(len)
    if other_answer_counts.any():
        table["Later answers in run.json"] = other_answer_counts
    return Section("Questions and answers", tables=[table])


def _build_images_section(thumbnails: Mapping[str, Thumbnail], opened_count: int) -> Section:
    cards = [
        SampleView(name, thumbnail.jpeg, thumbnail.caption, stem=thumbnail.stem)
        for name, thumbnail in thumbnails.items()
    ]
    text = "Each image as it was opened, with its ROIs in green."
    if len(cards) < opened_count:
        text += f" These are the first {len(cards)} of {opened_count:,}."
    return Section("Images", text, cards=cards)
