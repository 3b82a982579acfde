"""The `predict` job: apply a saved classifier to new images, or to the rows of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from pyfijimorph.core.errors import format_list
from pyfijimorph.core.feature_table import METADATA_COLUMNS
from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.jobs import input_checks
from pyfijimorph.jobs.decorator import define_job, reject_unused_options
from pyfijimorph.jobs.lifecycle import JobOutput, compute_fingerprint, execute_job
from pyfijimorph.jobs.outputs import WORKBOOK_FILE_NAME, format_relation, write_feature_outputs
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.run import record_segmenter_leakage
from pyfijimorph.jobs.summary import (
    Summary,
    format_analysis,
    format_existing_path,
    format_feature_paths,
    format_table,
    summarise_result,
)
from pyfijimorph.jobs.table_inputs import (
    TableSource,
    check_same_unit,
    detect_table_source,
    get_table_unit,
    select_paths,
)
from pyfijimorph.learn.base import Attachments
from pyfijimorph.learn.cohorts import match_categories
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.novelty import AppearanceFeatures, is_untrusted
from pyfijimorph.learn.predictions import (
    aggregate_by_group,
    append_unseen_metrics,
    build_prediction_table,
    score_predictions,
)
from pyfijimorph.options.jobs import PredictOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.classifier import Classifier, ClassifierManifest
from pyfijimorph.store.classifier_file import open_classifier
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import ClassifierRecord, RunRecord
from pyfijimorph.study.cohorts import find_training_subjects
from pyfijimorph.study.feature_table import read_feature_table
from pyfijimorph.study.labelling import (
    attach_labels,
    check_groups,
    get_column_names,
    show_label_summary,
)
from pyfijimorph.study.study import Study

_SUMMARY_COLUMNS = ["image", "predicted", "probability", "trusted", "reason"]
_TABLE_OPTIONS = ("image_column", "class_column", "group_column", "shared_ids")


def _summarise_predictions(result: Result, _options: PredictOptions) -> Summary:
    predictions = result.predictions[_SUMMARY_COLUMNS].fillna({"reason": ""})
    outputs = format_feature_paths(result)
    outputs += format_existing_path(result, "Workbook", WORKBOOK_FILE_NAME)
    return summarise_result(result, [format_table(predictions), *format_analysis(result)], outputs)


@define_job(PredictOptions, _summarise_predictions)
def predict(options: PredictOptions) -> Result:
    """Classify new images, or a table's rows, with a saved classifier.

    With classes, they are also scored as a test cohort.

    Returns:
        The tables `predictions` and `features`; with groups, also `groups`; with classes, also
        `metrics`.

    Raises:
        InputError: If the classifier is damaged or holds a macro that is not allowed, an option
            would change its recipe, or no image is comparable with its training images.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    classifier = open_classifier(options.classifier, allow_macro=options.allow_macro)
    source = detect_table_source(options.images)
    if source is None:
        return _predict_images(classifier, options)
    return _predict_table(classifier, source, options)


def _predict_images(classifier: Classifier, options: PredictOptions) -> Result:
    manifest = classifier.manifest
    recipe = input_checks.resolve_classifier_recipe(classifier, options, options.recipe)
    study = Study.from_inputs(options.images, recipe, options)
    study = attach_labels(study, options, manifest.classes)
    intensity_ranges = input_checks.get_intensity_ranges(manifest, recipe.input.range)
    study = replace(study, intensity_ranges=intensity_ranges)
    show_label_summary(study.sample_labels, manifest.positive)
    file_hashes = study.sample_labels.index.to_series().map(
        lambda name: study.get_file_hash(study.images[name])
    )
    training_groups = find_training_subjects(
        study.sample_labels,
        manifest.is_training_group,
        file_hashes.isin(manifest.file_hashes),
        options.shared_ids,
    )
    fingerprint = compute_fingerprint(study, study.get_file_hash(classifier.path))
    compute = partial(_compute_image_output, classifier, study, recipe, training_groups)
    input_files = [*study.files, classifier.path]
    return execute_job(options.output, "predict", input_files, compute, fingerprint)


def _compute_image_output(
    classifier: Classifier,
    study: Study,
    recipe: Recipe,
    training_groups: set[str],
    directory: OutputDirectory,
) -> JobOutput:
    manifest = classifier.manifest
    study.check_recipe()
    with ImageBatch(study, directory.cache_directory) as batch:
        input_checks.reject_by_header(batch, manifest)
        batch_result = batch.measure(recipe)
    input_checks.reject_by_content(batch_result, manifest, has_range=bool(recipe.input.range))
    if not batch_result.results:
        raise create_batch_error(batch_result.failures)

    features = batch_result.build_feature_table(study.sample_labels)
    file_hashes = features["image"].map(lambda name: study.get_file_hash(study.images[name]))
    pixel_hashes = features["image"].map(batch_result.get_pixel_hashes())
    in_training = file_hashes.isin(manifest.file_hashes) | pixel_hashes.isin(manifest.pixel_hashes)
    in_training &= pixel_hashes.notna()  # blank images are equal without being copies
    appearances = [result.appearance for result in batch_result.results.values()]
    segmenter_hashes = recipe.training_images() if "class" in features else []
    seen_images = features["image"][file_hashes.isin(segmenter_hashes)]
    tables = _classify_samples(
        classifier,
        features,
        batch_result.get_attachments(),
        in_training,
        training_groups,
        recipe.learn,
        appearances,
        list(seen_images),
    )
    tables["predictions"]["check"] = batch_result.build_image_table()["check"]
    record = RunRecord.from_inputs("predict", study, batch_result)
    record.classifier = _create_classifier_record(classifier)
    if "metrics" in tables:
        record_segmenter_leakage(study, features["image"][features["class"].notna()], record)
    relation = format_relation(record)
    return write_feature_outputs(directory, record, tables, relation, batch_result, study.export)


def _predict_table(classifier: Classifier, source: TableSource, options: PredictOptions) -> Result:
    reject_unused_options(options, _TABLE_OPTIONS, "with a table")
    manifest = classifier.manifest
    table = read_feature_table(
        source,
        get_column_names(options),
        known_features=manifest.features,
        classes=manifest.classes,
        needs_class=False,
        reject_ambiguous=False,
    )
    check_same_unit(_get_training_unit(manifest), get_table_unit(source, table))
    features = table.rows
    if "class" in features and features["class"].notna().any():
        class_dtype = pd.CategoricalDtype(manifest.classes)
        features["class"] = match_categories(features["class"], class_dtype)
    else:
        features = features.drop(columns="class", errors="ignore")
    check_groups(features)
    show_label_summary(features, manifest.positive)
    is_training_row = pd.Series(False, features.index)
    if set(manifest.features) <= set(features):  # otherwise `apply` names those that are missing
        is_training_row = manifest.find_training_rows(features)
    training_groups = find_training_subjects(
        features, manifest.is_training_group, is_training_row, options.shared_ids
    )
    input_files = select_paths(source, classifier.path)
    # No image is measured, so the steps that computed the features needn't be registered.
    config = ValidationConfig(**manifest.recipe["learn"])
    recipe = Recipe(name=manifest.recipe.get("name", "table"), steps=[], learn=config)

    def compute_output(directory: OutputDirectory) -> JobOutput:
        in_training = pd.Series(False, features.index)
        tables = _classify_samples(
            classifier, features, {}, in_training, training_groups, recipe.learn
        )
        record = RunRecord.from_inputs("predict", recipe, files=input_files)
        record.classifier = _create_classifier_record(classifier)
        record.classes = manifest.classes
        return write_feature_outputs(directory, record, tables, table.relation or "table")

    return execute_job(options.output, "predict", input_files, compute_output)


def _get_training_unit(manifest: ClassifierManifest) -> str | None:
    if manifest.is_measured:
        return "micrometres" if manifest.pixel_size else "pixels"
    return manifest.unit


def _classify_samples(
    classifier: Classifier,
    features: pd.DataFrame,
    attachments: Mapping[str, Attachments],
    in_training: pd.Series,
    training_groups: set[str],
    config: ValidationConfig,
    appearances: Sequence[AppearanceFeatures] | None = None,
    seen_images: Sequence[str] = (),
) -> dict[str, pd.DataFrame]:
    """Return the job's tables.

    `in_training` marks the rows whose image trained `classifier`, `training_groups` are the
    subjects that did, and `seen_images` trained the segmenter.
    """
    manifest = classifier.manifest
    probabilities, detail_tables = classifier.apply(features, attachments)
    metadata = features.filter(METADATA_COLUMNS)
    predictions = build_prediction_table(metadata, probabilities, manifest.classes)
    assessed = predictions.join(input_checks.assess_novelty(manifest, features, appearances))
    in_training = in_training | manifest.find_training_rows(features)
    assessed["in_training"] = in_training
    if in_training.any() and "class" not in features:
        add_notice(
            "These trained the classifier, so its being right about them shows nothing: "
            f"{format_list(features['image'][in_training])}."
        )
    tables = {**detail_tables, "features": features, "predictions": assessed}
    if "class" in features:
        tables |= _score_test_cohort(
            predictions, in_training, training_groups, manifest, config, seen_images
        )
    if "group" in features:
        tables["groups"] = _classify_groups(assessed, manifest, config)
    return tables


def _classify_groups(
    predictions: pd.DataFrame, manifest: ClassifierManifest, config: ValidationConfig
) -> pd.DataFrame:
    """Vote with each group's trusted samples. A group that has none gets no prediction."""
    untrusted = is_untrusted(predictions)
    all_votes, trusted_votes = (
        aggregate_by_group(rows, manifest.classes, manifest.positive, config.votes)
        for rows in (predictions, predictions[~untrusted])
    )
    groups = all_votes.filter(["group", "samples", "class", "rule"])
    untrusted_counts = untrusted.groupby(predictions["group"]).sum()
    groups.insert(2, "untrusted", groups["group"].map(untrusted_counts).astype(int))
    decisions = trusted_votes.drop(columns=["samples", "class"], errors="ignore")
    return groups.merge(decisions, "left", on=["group", "rule"])


def _score_test_cohort(
    predictions: pd.DataFrame,
    in_training: pd.Series,
    training_groups: set[str],
    manifest: ClassifierManifest,
    config: ValidationConfig,
    seen_images: Sequence[str],
) -> dict[str, pd.DataFrame]:
    """Score the labelled samples, except training samples and the others in their groups."""
    is_excluded = in_training
    if "group" in predictions:
        groups = predictions["group"]
        shares_group = groups.isin(groups[in_training].dropna())
        is_excluded = in_training | shares_group | groups.isin(training_groups)
    if not manifest.validation:
        add_notice("This model doesn't record what trained it, so check that these samples didn't.")
    if is_excluded.any():
        add_notice(
            "Training samples, copies of them and others of their groups are not scored: "
            f"{format_list(predictions['image'][is_excluded])}."
        )
    test_rows = predictions[~is_excluded].dropna(subset="class")
    if test_rows.empty:
        return {}
    test_rows = test_rows.assign(
        classifier=config.headline, features=config.headline_features, validation="test", repeat=1
    )
    tables = score_predictions(test_rows, manifest.classes, manifest.positive, config)
    metrics = append_unseen_metrics(tables["metrics"], test_rows, seen_images, config)
    return tables | {"metrics": metrics}


def _create_classifier_record(classifier: Classifier) -> ClassifierRecord:
    manifest = classifier.manifest
    return ClassifierRecord(
        file=classifier.path.name,
        positive=manifest.positive,
        classes=manifest.classes,
        validation=manifest.validation,
    )
