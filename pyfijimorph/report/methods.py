"""The Methods section: a paragraph for a manuscript, generated from the run record."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd
import tomli_w

from pyfijimorph.core.feature_table import Tables
from pyfijimorph.learn.predictions import get_headline_row
from pyfijimorph.report.page import Section
from pyfijimorph.stats.comparability import CHANNEL_NAMES_COLUMN
from pyfijimorph.stats.t_tests import PAIRED_TEST, PARTLY_PAIRED_TEST, WELCH_TEST
from pyfijimorph.store.run_record import RunRecord

_TEST_NAMES = {
    WELCH_TEST: "Welch's t-test",
    PAIRED_TEST: "the paired t-test",
    PARTLY_PAIRED_TEST: "a t-test for partly paired samples (Satterthwaite's degrees of freedom)",
}
_ENGINE_NAMES = {"fiji": "Fiji", "imagej": "ImageJ", "python": "the authors' own code"}
_ANNOTATION_SENTENCES = {
    "include": "Only drawn regions were measured.",
    "exclude": "Drawn regions were left out.",
    "corrected": "Some outlines were corrected.",
}


def build_methods_section(tables: Tables, record: RunRecord) -> Section:
    """Describe the job in `record`, and any tests and validation in `tables`.

    Returns:
        A section with the paragraph, the recipes as TOML, and the software versions.
    """
    recorded_recipes = [] if record.macro else record.recipes or [record.recipe]
    recipes = [_strip_directories(recipe) for recipe in recorded_recipes if recipe]
    listings = {f"Recipe {recipe['name']}": tomli_w.dumps(recipe) for recipe in recipes}
    versions = pd.json_normalize(record.versions, sep=" ").iloc[0].astype(str)
    listings["Versions"] = "\n".join(f"{name} {version}" for name, version in versions.items())
    sentences = [
        *_describe_measurement(record, recipes),
        *_describe_channels(tables, record),
        *_describe_tests(tables),
        *_describe_validation(tables, record),
    ]
    text = " ".join(sentences)
    text += "\n\nThat paragraph is made from run.json, which also has the hash of every input."
    return Section("Methods", text, listings=listings)


def format_test_names(tests: pd.DataFrame) -> str:
    """Return the names of the hypothesis tests in a `statistics` table, joined by "or"."""
    return " or ".join(_TEST_NAMES[name] for name in tests["test"].unique() if name in _TEST_NAMES)


def _describe_measurement(record: RunRecord, recipes: list[dict[str, Any]]) -> Iterator[str]:
    versions = record.versions
    if record.images:
        image_count = len(record.images.keys() - record.failures.keys())
        subject = "1 image was" if image_count == 1 else f"{image_count:,} images were"
    else:
        subject = "The table was"
    software = f"pyfijimorph {versions['pyfijimorph']} (Python {versions['python']})"
    yield f"{subject} analysed with {software}."
    if record.macro:
        imagej_version = versions["macro"]["imagej"]
        macro_name = PurePath(record.macro.file).name
        yield f"ImageJ {imagej_version} ran the macro {macro_name} {record.macro.mode_description}."
        return
    if record.unit:
        size = record.pixel_size
        yield f"A pixel was {size:.4g} µm." if size else "Lengths were measured in pixels."
    if record.images:
        for recipe in recipes:
            steps = "; ".join(_describe_step(step, record) for step in recipe["steps"])
            yield f"The recipe {recipe['name']} had these steps: {steps}."
    if record.varied_setting:
        yield f"The setting {record.varied_setting} took each of the values that are compared."
    if record.estimated_settings:
        yield "The segmenter's scale was estimated once for all images."
    for role, sentence in _ANNOTATION_SENTENCES.items():
        if role in record.options:
            yield sentence


def _describe_channels(tables: Tables, record: RunRecord) -> Iterator[str]:
    """Name the channels in the order in which the columns number them."""
    names = tables.get("images", pd.DataFrame()).get(CHANNEL_NAMES_COLUMN, pd.Series())
    if combinations := [name for name in names.dropna().unique() if name]:
        yield f"The channels were, in order: {', or '.join(combinations)}."
    if channel := record.recipe.get("input", {}).get("channel"):
        yield f"Objects were found in channel {channel}."


def _describe_step(step: Mapping[str, Any], record: RunRecord) -> str:
    """Return the step's name, followed by its parameters and engine in parentheses."""
    details = [f"{key} {_format_value(value)}" for key, value in step.items() if key != "step"]
    engine = record.engines.get(step["step"], "")
    if engine in _ENGINE_NAMES:
        version = record.versions.get("ij") if engine == "imagej" else None
        details.append(f"in {_ENGINE_NAMES[engine]} {version or ''}".strip())
    return f"{step['step']} ({', '.join(details)})" if details else step["step"]


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _describe_tests(tables: Tables) -> Iterator[str]:
    tests = tables.get("statistics")
    if tests is None or tests["p"].isna().all():
        return
    is_grouped = tests["unit"][0] == "group"
    unit = "the mean of each group (animal or patient)" if is_grouped else "each sample"
    yield (
        f"Classes were compared by {format_test_names(tests)}, two-sided, with {unit} as one "
        f"observation, and p was adjusted for {tests['p'].count()} tests by the method of "
        "Benjamini and Hochberg."
    )
    if "densities" in tables:
        yield "The measured areas differed, so counts were compared as densities."


def _describe_validation(tables: Tables, record: RunRecord) -> Iterator[str]:
    if "metrics" not in tables:
        return
    headline = get_headline_row(tables["metrics"])
    validation = headline["validation"]
    if validation == "test":
        procedure = f"was tested on {headline['n']} samples that had not trained it"
    else:
        config = record.recipe["learn"]
        predictions = tables["predictions"]
        fold_count = predictions.loc[predictions["validation"] == validation, "fold"].max()
        split = "that kept each group whole" if validation == "grouped" else "stratified by class"
        repeats = f", repeated {config['repeats']} times" if config["repeats"] > 1 else ""
        procedure = (
            f"was validated on {headline['n']} samples in {fold_count} folds {split} "
            f"(seed {config['seed']}{repeats})"
        )
    yield f"The classifier, {headline['classifier']}, was named in advance and {procedure}."
    if "weka" in record.versions:
        yield f"Weka's version was {record.versions['weka']}."
    yield (
        f"The positive class was {headline['positive']}. Intervals are 95% bootstrap intervals, "
        "widened to Wilson's for proportions and to Hanley and McNeil's for the AUC."
    )


def _strip_directories(recipe: dict[str, Any]) -> dict[str, Any]:
    """Replace absolute paths in `recipe` with file names, as a report is read on other machines."""

    def strip_directory(value: object) -> object:
        is_path = isinstance(value, str) and PurePath(value).is_absolute()
        return PurePath(str(value)).name if is_path else value

    steps = [
        {key: strip_directory(value) for key, value in step.items()} for step in recipe["steps"]
    ]
    return {**recipe, "steps": steps}
