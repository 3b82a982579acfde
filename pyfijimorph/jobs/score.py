"""The `score` job: score masks or recipes against ground truth."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import track_progress
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.ground_truth import GroundTruth
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.outputs import write_overlays
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import Summary, format_table, summarise_result
from pyfijimorph.learn.metrics import compute_bootstrap_interval
from pyfijimorph.options.jobs import ScoreOptions
from pyfijimorph.recipes import DEFAULT_RECIPE
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.segment.scores import SCORE_NAMES, score_segmentation
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.files import is_array_input
from pyfijimorph.study.overrides import collect_settings, resolve_recipes
from pyfijimorph.study.study import Study

BASELINE_METHOD = "empty mask"
SUMMARY_COLUMNS = ["method", "images", "pri", "gce", "vi", "dice", "aji", "object_f1"]

# Takes an image's name. Returns its label image, or None if the method failed on it.
LabelLoader = Callable[[str], Array | None]


def _summarise_scoring(result: Result, _options: ScoreOptions) -> Summary:
    return summarise_result(result, [format_table(result.summary[SUMMARY_COLUMNS])])


@define_job(ScoreOptions, _summarise_scoring)
def score(options: ScoreOptions) -> Result:
    """Score masks or recipes against ground truth.

    Only annotated pixels count. Images that trained a recipe's model are left out.

    Returns:
        The tables `scores`, with one row for each image and method, and `summary`, with one row
        for each method.

    Raises:
        InputError: If an annotation is unreadable or empty, or no image can be scored.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    is_single_recipe = isinstance(options.recipes, str | os.PathLike | Recipe)
    recipe_sources: Any = [options.recipes] if is_single_recipe else options.recipes
    recipes = resolve_recipes(options, recipe_sources)
    if options.seeds is not None and not any(recipe.uses_annotation("seeds") for recipe in recipes):
        raise InputError("--seeds is for a segmenter that takes seeds, and none here does.")
    truth: Any = options.truth
    truth_sources = [truth] if is_array_input(truth) else to_absolute_paths(truth)
    study = _load_study(options, recipes, truth_sources)
    truth_files = [study.pair_annotations(source) for source in truth_sources]
    mask_files: Mapping[str, Path]
    if options.masks is not None:
        mask_files = study.pair_annotations(options.masks)
    else:
        mask_files = {} if recipes else study.images
    study = _select_scorable_images(study, truth_files, recipes)
    annotation_paths = [path for files in (mask_files, *truth_files) for path in files.values()]

    def compute_output(directory: OutputDirectory) -> JobOutput:
        from pyfijimorph.report.evaluation_pages import render_scores_page

        with ImageBatch(study, directory.cache_directory, recipes) as batch:
            ground_truth = GroundTruth(study, truth_files, batch.headers, options.coverage)
            batch_results = _measure_recipes(batch, recipes)
        methods = {label: create_label_loader(result) for label, result in batch_results.items()}
        if mask_files:
            methods["masks"] = partial(_read_mask, ground_truth, mask_files)
        scores = score_images(batch.headers, methods, ground_truth.load)

        record = RunRecord.from_inputs("score", study, files=annotation_paths)
        record.recipe = {}
        record.recipes = [recipe.to_dict() for recipe in recipes]
        record.coverage = "window" if ground_truth.uses_windows else "full"
        record.failures = _collect_failures(batch, batch_results, mask_files)
        thumbnails = {
            label: write_overlays(directory, result, f"{number}/")
            for number, (label, result) in enumerate(batch_results.items(), 1)
        }
        tables = {"scores": scores, "summary": summarise_scores(scores)}
        return JobOutput(record, tables, partial(render_scores_page, thumbnails=thumbnails))

    return execute_job(options.output, "score", [*study.files, *annotation_paths], compute_output)


def create_label_loader(batch_result: BatchResult) -> LabelLoader:
    """Return a function that decodes an image's labels, or returns None if the image failed."""

    def load_labels(name: str) -> Array | None:
        return batch_result.decode_label_image(name) if name in batch_result.results else None

    return load_labels


def score_images(
    image_names: Iterable[str],
    methods: dict[str, LabelLoader],
    load_ground_truth: Callable[[str], tuple[list[Array], Array]],
    *,
    padded: bool = False,
) -> pd.DataFrame:
    """Score each method, and the empty mask, on each image. A failure scores as an empty mask.

    Args:
        image_names: The images to score.
        methods: The label loader of each method, by name.
        load_ground_truth: Returns an image's true label images and the boolean mask of the
            annotated area, all of shape (height, width).
        padded: Count the pixels outside the annotated area as correctly predicted background.

    Returns:
        One row for each image and method: `image`, `method`, the scores and `failed`.

    Raises:
        InputError: If the annotated area of an image is empty.
    """
    rows = []
    for name in track_progress(image_names, "Scoring"):
        true_labels, area = load_ground_truth(name)
        if not area.any():
            raise InputError(
                f"Nothing of {name} is annotated, so it can't be scored; leave it out."
            )
        empty_mask = np.zeros(area.shape, bool)
        predictions = {method: load_labels(name) for method, load_labels in methods.items()}
        predictions[BASELINE_METHOD] = empty_mask
        for method, labels in predictions.items():
            masked_labels = empty_mask if labels is None else labels * area
            scores = score_segmentation(masked_labels, true_labels, None if padded else area)
            rows.append({"image": name, "method": method, **scores, "failed": labels is None})
    return pd.DataFrame(rows)


def summarise_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Average the output of `score_images` over the images.

    Returns:
        One row for each method, with each score's mean and its 95% bootstrap interval.
    """
    rows = []
    for method, method_scores in scores.groupby("method", sort=False):
        values = method_scores[list(SCORE_NAMES)].to_numpy()
        statistic = partial(_compute_weighted_means, values)
        low, high = compute_bootstrap_interval(statistic, np.arange(len(values)), seed=1)
        row = {"method": method, "images": len(values), "failed": method_scores["failed"].sum()}
        for suffix, estimates in (("", values.mean(axis=0)), ("_low", low), ("_high", high)):
            row |= dict(zip((name + suffix for name in SCORE_NAMES), estimates, strict=True))
        rows.append(row)
    return pd.DataFrame(rows)


def _compute_weighted_means(values: Array, weights: Array) -> Array:
    return weights @ values / len(values)


def _load_study(options: ScoreOptions, recipes: list[Recipe], truth_sources: list[Any]) -> Study:
    if recipes:
        recipe = recipes[0]
    else:
        recipe = Recipe.load(DEFAULT_RECIPE).with_settings(collect_settings(options))
    # In this job `masks` is one more method to score, and replaces no recipe's segmenter.
    annotations = truth_sources if options.masks is None else [*truth_sources, options.masks]
    roles = ("include", "exclude", "seeds")
    return Study.from_inputs(options.images, recipe, options, annotations=annotations, roles=roles)


def _select_scorable_images(
    study: Study, truth_files: list[dict[str, Path]], recipes: list[Recipe]
) -> Study:
    training_hashes = {digest for recipe in recipes for digest in recipe.training_images()}
    images = study.images
    included_images = study.companions.get("include", images)
    exclusion_rules = {
        "have no ground truth": lambda name: not any(name in files for files in truth_files),
        "have no --include region": lambda name: name not in included_images,
        "trained the segmenter": lambda name: study.get_file_hash(images[name]) in training_hashes,
    }
    for reason, is_excluded in exclusion_rules.items():
        if excluded := list(filter(is_excluded, study.images)):
            if len(excluded) == len(study.images):
                raise InputError(f"Nothing can be scored, because all the images {reason}.")
            add_notice(f"These {reason}, and are not scored: {format_list(excluded)}.")
            study = study.select_samples(study.images.keys() - set(excluded))
    return study


def _measure_recipes(batch: ImageBatch, recipes: list[Recipe]) -> dict[str, BatchResult]:
    """Return each recipe's results by its name, which is numbered if it occurs again."""
    batch_results: dict[str, BatchResult] = {}
    for number, recipe in enumerate(recipes, 1):
        label = f"{recipe.name} {number}" if recipe.name in batch_results else recipe.name
        batch_results[label] = batch.measure(recipe)
    return batch_results


def _read_mask(ground_truth: GroundTruth, files: Mapping[str, Path], name: str) -> Array | None:
    return ground_truth.read_objects(files[name], name) if name in files else None


def _collect_failures(
    batch: ImageBatch, batch_results: Mapping[str, BatchResult], mask_files: Mapping[str, Path]
) -> dict[str, str]:
    failures = dict(batch.read_failures)
    for name in batch.headers:
        for label, result in batch_results.items():
            if name in result.failures:
                failures[f"{name} ({label})"] = result.failures[name]
        if mask_files and name not in mask_files:
            failures[f"{name} (masks)"] = "It has no mask."
    return dict(sorted(failures.items()))
