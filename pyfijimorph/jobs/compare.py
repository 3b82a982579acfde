"""The `compare` job: the accuracy that each value of one recipe setting leads to."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from pyfijimorph.core.errors import InputError
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.run import record_segmenter_leakage, require_training_data
from pyfijimorph.jobs.summary import Summary, format_table, summarise_result
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.predictions import append_unseen_metrics, get_headline_row
from pyfijimorph.learn.specifications import resolve_learner
from pyfijimorph.learn.validation import validate_classifiers
from pyfijimorph.options.jobs import CompareOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.labelling import attach_training_labels
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study

_SUMMARY_COLUMNS = ["value", "validation", "accuracy", "accuracy_low", "accuracy_high", "auc"]


def _summarise_comparison(result: Result, _options: CompareOptions) -> Summary:
    return summarise_result(result, [format_table(result.comparison[_SUMMARY_COLUMNS])])


@define_job(CompareOptions, _summarise_comparison)
def compare(options: CompareOptions) -> Result:
    """Compare a setting's values by the accuracy that they lead to, on the same folds.

    Returns:
        The tables `comparison`, with one row for each value, and `all_metrics`.

    Raises:
        InputError: If `vary` is not a step's setting, the images have no classes or are too few,
            or every image fails.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    if options.vary.startswith(("input.", "learn.")):
        raise InputError(f"Only a step's setting can be varied; received {options.vary}.")
    recipe = resolve_recipe(options, options.recipe)
    recipe.check_produces_features()
    variants = recipe.variants(options.vary, options.values)
    study = Study.from_inputs(options.images, recipe, options)
    study = attach_training_labels(study, options, options.classes)
    require_training_data(study, "A comparison")
    headline = recipe.learn.headline
    config = recipe.learn.model_copy(
        update={"classifiers": [headline], "permutations": 0, "explain": False}
    )
    resolve_learner(config, headline).check_ready()
    compute = partial(_compute_output, study, options.vary, variants, config)
    return execute_job(options.output, "compare", study.files, compute)


def _compute_output(
    study: Study,
    varied_setting: str,
    variants: Mapping[str, Recipe],
    config: ValidationConfig,
    directory: OutputDirectory,
) -> JobOutput:
    from pyfijimorph.report.evaluation_pages import render_comparison_page

    with ImageBatch(study, directory.cache_directory) as batch:
        batch_results = {value: batch.measure(recipe) for value, recipe in variants.items()}
    # An image that fails with one value is excluded for all, so that the folds are the same.
    failures: dict[str, str] = {}
    for batch_result in batch_results.values():
        failures |= batch_result.failures
    if len(failures) == len(study.images):
        raise create_batch_error(failures)

    first_result = next(iter(batch_results.values()))
    config = first_result.exclude_incomparable_features(config)
    # The training table's groups also keep duplicate images together.
    labels = first_result.build_training_table(study.sample_labels).set_index("image")
    group_column = labels.columns.intersection(["group"])
    labels = labels[list(study.sample_labels.columns.union(group_column, sort=False))]
    record = RunRecord.from_inputs("compare", study, first_result)
    record.varied_setting = varied_setting
    record.failures = failures
    record_segmenter_leakage(
        study, labels.index.drop(list(failures), errors="ignore").to_series(), record
    )
    metrics = {}
    for value, batch_result in batch_results.items():
        features = batch_result.build_feature_table(labels)
        features = features[~features["image"].isin(failures)]
        attachments = batch_result.get_attachments()
        scores = validate_classifiers(features, config, attached=attachments)
        table = append_unseen_metrics(
            scores["metrics"], scores["predictions"], record.segmenter_training_images, config
        )
        metrics[value] = table[table["headline"]]

    headlines = pd.DataFrame({value: get_headline_row(table) for value, table in metrics.items()}).T
    tables = {
        "comparison": headlines.infer_objects().drop(columns="headline").reset_index(names="value"),
        "all_metrics": pd.concat(metrics, names=["value"]).reset_index(level=0),
    }
    return JobOutput(record, tables, render_comparison_page)
