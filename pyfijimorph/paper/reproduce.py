"""The job that reproduces the main paper's Tables 1, 4 and 5 and Figures 2 to 7 on the UCSB set."""

import re
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pyfijimorph.bridge.formats.annotations import read_annotation
from pyfijimorph.bridge.formats.arff import to_arff
from pyfijimorph.core.arrays import Array, get_bounding_box_mask
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.feature_table import select_features_and_class
from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.image_processing import render_step_previews
from pyfijimorph.io.discovery import find_images
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.score import create_label_loader, score_images, summarise_scores
from pyfijimorph.jobs.summary import Summary, format_feature_paths, format_table, summarise_result
from pyfijimorph.jobs.train_pixels import train_pixels
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.duplicates import merge_duplicate_groups
from pyfijimorph.learn.validation import validate_classifiers
from pyfijimorph.options.groups import LabelOptions
from pyfijimorph.options.jobs import ReproduceOptions
from pyfijimorph.paper.report import (
    ExampleImage,
    PaperRecord,
    plot_paper_figures,
    render_paper_report,
)
from pyfijimorph.paper.tables import (
    SEGMENTERS,
    TABLE_1,
    TABLE_4,
    build_table_4,
    build_top_k_table,
    compare_with_published,
    compute_k_fold_metrics,
    format_agreement,
)
from pyfijimorph.recipes.registry import Stage
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.report.page import encode_figure
from pyfijimorph.segment.scores import SCORE_NAMES
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.study.labelling import attach_training_labels
from pyfijimorph.study.pairing import pair_files
from pyfijimorph.study.study import Study

_IMAGE_PATTERN = r"(?P<group>ytma\d+_\d+)_(?P<class>benign|malignant)\d+_ccd"
_TRAINING_IMAGE_PATTERN = r"(benign|malignant)1_ccd"  # the first of each class on each array
_MIN_PARTICLE_SIZES = (0, 10, 30, 100)  # in pixels, for the variants of Table 4


class _MaskSplit(NamedTuple):
    """The images that have masks, split into those that train and that score the pixel model."""

    mask_paths: dict[str, Path]
    training_names: list[str]
    test_names: list[str]


def _summarise_reproduction(result: Result, _options: ReproduceOptions) -> Summary:
    accuracy = result.table4.query("metric == 'accuracy'")
    table = format_table(accuracy[["classifier", "metric", "published", "ours", "low", "high"]])
    return summarise_result(
        result, [table, result.record["agreement"]], format_feature_paths(result)
    )


@define_job(ReproduceOptions, _summarise_reproduction)
def reproduce(options: ReproduceOptions) -> Result:
    """Reproduce the paper's tables and figures.

    Table 1 uses a pixel model that is trained on the images numbered 1 and scored on the others.
    Tables 4 and 5 use it too, or the pixel model that you name.

    Returns:
        The paper's Tables 1, 4 and 5, beside the published values.

    Raises:
        InputError: `data` has fewer than 10 UCSB images, or lacks one class or the masks.
        PyfijimorphError: An image can't be read or measured.
    """
    input_files = list(find_images(options.data).values())
    images = [path for path in input_files if re.search(_IMAGE_PATTERN, path.name, re.IGNORECASE)]
    if not images:
        raise InputError(
            f"{options.data} has no UCSB images, named like ytma10_010704_benign1_ccd.tif."
        )
    study = attach_training_labels(
        Study.from_inputs(images, Recipe.load("paper"), options),
        LabelOptions(pattern=_IMAGE_PATTERN),
    )
    study = _group_identical_files(study)
    _check_image_counts(study, options)
    split = _split_masks(study, options)
    if options.pixel_model:
        study.check_recipe(study.recipe.with_settings({"tws.model": options.pixel_model}))
        add_notice(
            "Your pixel model is used for Tables 4 and 5. Table 1 needs a model that was not "
            "trained on its images, so it trains its own; `score` can score yours."
        )
    compute = partial(_compute_output, study, split, options)
    return execute_job(options.output, "reproduce", input_files, compute)


def _group_identical_files(study: Study) -> Study:
    table = study.sample_labels.reset_index(names="image")
    hashes = table["image"].map(lambda name: study.get_file_hash(study.images[name]))
    table = merge_duplicate_groups(table, hashes, "are identical files")
    return replace(study, sample_labels=table.set_index("image").rename_axis(None))


def _check_image_counts(study: Study, options: ReproduceOptions) -> None:
    """Reject a `study` that can't be cross-validated with the paper's fixed number of folds."""
    classes = study.sample_labels["class"].dropna()
    fold_count = study.recipe.learn.folds
    if len(classes) < fold_count:
        raise InputError(
            f"The paper's {fold_count}-fold validation needs at least {fold_count} UCSB images, "
            f"and {options.data} has {len(classes)}; add {fold_count - len(classes)} or more "
            "from the public set of 58."
        )
    if classes.nunique() < 2:
        raise InputError(
            f"{options.data} has only {classes.iloc[0]} images; add UCSB images of the other class."
        )


def _split_masks(study: Study, options: ReproduceOptions) -> _MaskSplit:
    masks = pair_files(study.images, options.data, quiet=True)
    training = [name for name in masks if re.search(_TRAINING_IMAGE_PATTERN, name, re.IGNORECASE)]
    test = [name for name in study.images if name in masks and name not in training]
    if not (training and test):
        raise InputError(
            f"{options.data} needs the masks of images numbered 1 (such as benign1), to train the "
            "pixel model, and of others, to score it."
        )
    if unmasked := [name for name in study.images if name not in masks]:
        add_notice(f"These have no mask, and are not in Table 1: {format_list(unmasked)}.")
    return _MaskSplit(masks, training, test)


def _compute_output(
    study: Study, split: _MaskSplit, options: ReproduceOptions, directory: OutputDirectory
) -> JobOutput:
    table_1_model = directory.cache_directory / "table-1.model"
    # Always trained without Fiji, so that the two engines can be compared on the same model.
    train_pixels(
        [study.images[name] for name in split.training_names],
        annotations=options.data,
        coverage="window",
        fiji=False,
        workers=options.workers,
    ).model.save(table_1_model)
    table_4_model = options.pixel_model or table_1_model
    study = replace(study, recipe=study.recipe.with_settings({"tws.model": table_4_model}))
    labels = study.sample_labels

    with ImageBatch(study, directory.cache_directory) as batch:
        if batch.read_failures:  # tables of a subset could be mistaken for those of the whole set
            raise create_batch_error(batch.read_failures)
        batch_result = _measure_all_images(batch, study.recipe)
        ground_truths = {
            name: read_annotation(
                split.mask_paths[name], batch_result.tasks[name].annotated_image
            ).labels
            > 0
            for name in split.test_names
        }
        segmentations = _run_segmenters(batch, table_1_model, split.test_names)
        variant_features = {}
        for has_watershed, min_size in product((False, True), _MIN_PARTICLE_SIZES):
            variant = _make_recipe_variant(study.recipe, min_size, has_watershed)
            variant_result = _measure_all_images(batch, variant)
            variant_features[min_size, has_watershed] = variant_result.build_feature_table(labels)
        test_classes = labels["class"][split.test_names]
        examples = _collect_examples(batch, test_classes, ground_truths, segmentations)

    features = batch_result.build_feature_table(labels)
    tables = _build_segmentation_tables(segmentations, ground_truths)
    tables |= _build_classification_tables(features, variant_features, study.recipe.learn)
    figures = plot_paper_figures(tables, examples)

    record = PaperRecord.from_inputs("reproduce", study, batch_result)
    record.set_weka_version()
    record.table_1 = {"trained_on": split.training_names, "scored_on": split.test_names}
    record.agreement = format_agreement(tables)
    record.table_4 = {"pixel_model": Path(table_4_model).name}
    for segmentation in segmentations.values():
        record.engines |= segmentation.get_step_engines()
    directory.write("features.arff", to_arff(select_features_and_class(features), "ucsb"))
    directory.write(table_1_model.name, table_1_model.read_bytes())
    for name, figure in figures.items():
        directory.write(f"{name}.png", encode_figure(figure, "png", dpi=110))
    return JobOutput(record, tables, lambda *_: render_paper_report(tables, figures, record))


def _measure_all_images(batch: ImageBatch, recipe: Recipe) -> BatchResult:
    """Run `recipe` on every image of `batch`, and raise if any image fails."""
    result = batch.measure(recipe)
    if result.failures:
        name = min(result.failures)
        raise create_batch_error({name: result.failures[name]})
    return result


def _run_segmenters(
    batch: ImageBatch, pixel_model: Path, image_names: list[str]
) -> dict[str, BatchResult]:
    """Return the result of each of `SEGMENTERS` on `image_names`, by the paper's name for it."""
    recipes = {title: Recipe.load(name) for name, title in SEGMENTERS.items()}
    recipes["TWS"] = recipes["TWS"].with_settings({"tws.model": pixel_model})
    results = {title: batch.measure(recipe, image_names) for title, recipe in recipes.items()}
    for title, result in results.items():
        for name, reason in result.failures.items():
            add_notice(f"{title} scores as empty on {name}. {reason}")
    return results


def _make_recipe_variant(recipe: Recipe, min_size: int, has_watershed: bool) -> Recipe:
    """Set `min_size` in the last step of `recipe`, and optionally insert Watershed before it."""
    *steps, particles_step = recipe.steps
    if has_watershed:
        steps.append({"step": "watershed"})
    return recipe.with_steps([*steps, {**particles_step, "min_size": min_size}])


def _collect_examples(
    batch: ImageBatch,
    classes: pd.Series,
    ground_truths: dict[str, Array],
    segmentations: dict[str, BatchResult],
) -> dict[str, ExampleImage]:
    """Return the first image of each class in `classes`, for Figures 2 to 4."""
    example_classes = classes.drop_duplicates().sort_values()
    tasks = batch.create_tasks(batch.study.recipe)
    enhancement_tasks = {
        name: tasks[name].truncate_after(Stage.ENHANCE) for name in example_classes.index
    }
    previews = dict(batch.run_tasks(render_step_previews, enhancement_tasks, "Drawing"))
    examples = {}
    for name, class_name in example_classes.items():
        label_images = {
            title: create_label_loader(result)(name) for title, result in segmentations.items()
        }
        examples[class_name] = ExampleImage(name, previews[name], ground_truths[name], label_images)
    return examples


def _build_segmentation_tables(
    segmentations: dict[str, BatchResult], ground_truths: dict[str, Array]
) -> dict[str, pd.DataFrame]:
    """Return Table 1 and its per-image scores, in the mask's window and padded to the frame."""

    def get_ground_truth(name: str) -> tuple[list[Array], Array]:
        return [ground_truths[name]], get_bounding_box_mask(ground_truths[name])

    loaders = {title: create_label_loader(result) for title, result in segmentations.items()}
    tables = {}
    for scope, metrics in (("window", list(SCORE_NAMES)), ("padded", list(TABLE_1))):
        scores = score_images(ground_truths, loaders, get_ground_truth, padded=scope == "padded")
        summary = summarise_scores(scores).set_index("method")
        tables[f"table1_{scope}"] = compare_with_published(summary, TABLE_1, metrics)
        tables[f"table1_{scope}_images"] = scores
    return tables


def _build_classification_tables(
    features: pd.DataFrame,
    variant_features: dict[tuple[int, bool], pd.DataFrame],
    config: ValidationConfig,
) -> dict[str, pd.DataFrame]:
    """Return Tables 4 and 5. `variant_features` is keyed by `(min_size, has_watershed)`."""
    validation_tables = validate_classifiers(features, config)
    table_4 = build_table_4(validation_tables, list(features["class"].cat.categories), config.seed)
    variants = pd.concat(
        {key: compute_k_fold_metrics(table, config) for key, table in variant_features.items()},
        names=["min_size", "watershed"],
    )
    return {
        "features": features,
        "table4": compare_with_published(table_4, TABLE_4, list(TABLE_4)),
        "table4_all_metrics": validation_tables["metrics"],
        "table4_variants": variants.reset_index(level=[0, 1]),
        "table5": validation_tables["ranking"],
        "table5_top_k": build_top_k_table(features, config),
    }
