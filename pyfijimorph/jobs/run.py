"""The `run` job: measure images and, if their classes are known, validate classifiers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.executor import create_batch_error, prestart_study_workers
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.io.discovery import PathLike
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, compute_fingerprint, execute_job
from pyfijimorph.jobs.outputs import (
    WORKBOOK_FILE_NAME,
    format_relation,
    join_sample_labels,
    write_feature_outputs,
)
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import (
    Summary,
    format_analysis,
    format_existing_path,
    format_feature_paths,
    summarise_result,
)
from pyfijimorph.learn.duplicates import group_duplicate_rows
from pyfijimorph.learn.predictions import append_unseen_metrics
from pyfijimorph.learn.specifications import resolve_learner
from pyfijimorph.learn.validation import (
    InsufficientSamplesError,
    check_sample_counts,
    validate_classifiers,
)
from pyfijimorph.options.jobs import RunOptions
from pyfijimorph.stats.hypothesis_tests import compare_classes
from pyfijimorph.store import classifier_file
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import ImageSetMetadata, RunRecord
from pyfijimorph.study.labelling import attach_training_labels
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study


class RunMode(NamedTuple):
    """What distinguishes the commands that share `run_study`.

    Attributes:
        command: The command's name in the run record.
        output_kind: Commands of the same kind may replace each other's results.
        saves_classifier: Whether validation is required, and the headline classifier is saved.
    """

    command: str
    output_kind: str
    saves_classifier: bool = False

    def summarise(self, result: Result, _options: object = None) -> Summary:
        """Return the terminal summary of a `result` that was produced in this mode."""
        outputs = format_feature_paths(result)
        if self.saves_classifier:
            outputs.append(f"Classifier: {result.folder / classifier_file.CLASSIFIER_FILE_NAME}")
        outputs += format_existing_path(result, "Workbook", WORKBOOK_FILE_NAME)
        return summarise_result(result, format_analysis(result), outputs)


RUN_MODE: RunMode = RunMode("run", output_kind="run")
TRAIN_MODE: RunMode = RunMode("train", output_kind="run", saves_classifier=True)


@define_job(RunOptions, RUN_MODE.summarise)
def run(options: RunOptions) -> Result:
    """Measure images, write CSV and ARFF, and validate classifiers.

    An image that fails doesn't stop the others. A second run into the same directory recomputes
    only what changed.

    Returns:
        The tables `features`, `particles` and `images`. With classes, also `statistics` and, if
        there are enough samples, `metrics` and `predictions`.

    Raises:
        InputError: If an option or input is invalid or ambiguous, or every image fails.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    study = Study.from_inputs(options.images, resolve_recipe(options, options.recipe), options)
    study = attach_training_labels(study, options, options.classes)
    return run_study(study, options.output, RUN_MODE)


def run_study(
    study: Study, output: PathLike, mode: RunMode, previous_features: pd.DataFrame | None = None
) -> Result:
    """Measure the labelled `study`, analyse it, and write the results to `output`.

    If `previous_features` is given, a notice lists the images whose features differ from it.
    """
    study.recipe.check_produces_features()
    if mode.saves_classifier:
        require_training_data(study, "Training")
        classifier_file.check_can_be_saved(study.recipe.learn)
    compute = partial(_compute_output, study, mode, previous_features)
    fingerprint = compute_fingerprint(study, mode.command)
    return execute_job(output, mode.output_kind, study.files, compute, fingerprint)


def require_training_data(study: Study, purpose: str) -> None:
    """Raise `InputError` unless `study` has classes, a classifier and enough samples."""
    if "class" not in study.sample_labels:
        raise InputError(
            f"{purpose} needs classes; give --labels, --pattern or class-named directories."
        )
    if not study.recipe.learn.classifiers:
        raise InputError(f"{purpose} needs a classifier; name one with --classifier.")
    check_sample_counts(study.sample_labels, study.recipe.learn)


def record_segmenter_leakage(study: Study, scored_images: pd.Series, record: RunRecord) -> None:
    """List in `record`, and in a notice, the `scored_images` that trained the segmenter."""
    training_hashes = set(study.recipe.training_images())
    leaked_images = [
        name for name in scored_images if study.get_file_hash(study.images[name]) in training_hashes
    ]
    if leaked_images:
        record.segmenter_training_images = leaked_images
        add_notice(
            f"The segmenter was trained on the outlines of {len(leaked_images)} of these "
            f"{len(scored_images)} images, so the figures may be too good: "
            f"{format_list(leaked_images)}."
        )


def _compute_output(
    study: Study, mode: RunMode, previous_features: pd.DataFrame | None, directory: OutputDirectory
) -> JobOutput:
    classifier_names = study.recipe.learn.classifiers if "class" in study.sample_labels else ()
    prestart_study_workers(study)
    study.check_recipe()
    for name in classifier_names:
        resolve_learner(study.recipe.learn, name).check_ready()
    with ImageBatch(study, directory.cache_directory) as batch:
        batch_result = batch.measure(study.recipe)
    if not batch_result.results:
        raise create_batch_error(batch_result.failures)
    if classifier_names:
        config = batch_result.exclude_incomparable_features(study.recipe.learn)
        study = replace(study, recipe=study.recipe.model_copy(update={"learn": config}))

    record = RunRecord.from_inputs(mode.command, study, batch_result)
    samples = batch_result.build_sample_table(study.sample_labels)
    # Duplicates share a fold, but never merge two declared subjects into one observation.
    subjects = samples
    if "group" in study.sample_labels:
        subjects = samples.assign(group=samples["image"].map(study.sample_labels["group"]))
    features = group_duplicate_rows(samples) if classifier_names else subjects
    pairing = study.design.pairing if study.design else "unpaired"
    metadata = batch_result.build_measurement_metadata()
    tables = {
        "features": features,
        **compare_classes(subjects, study.recipe.learn.positive, pairing, metadata),
    }
    if previous_features is not None:
        _report_changed_features(previous_features, features)
    if classifier_names:
        try:
            tables |= _validate_features(features, study, batch_result, record)
        except InsufficientSamplesError as error:
            if mode.saves_classifier:
                raise
            add_notice(f"Measured, but not classified. {error}")
    features = tables["features"]
    tables |= study.recipe.further_tables(
        lambda: join_sample_labels(batch_result.build_object_table(), subjects), pairing
    )
    if mode.saves_classifier:
        training_images = features.dropna(subset="class")["image"]
        classifier_file.save_classifier(
            directory,
            study.recipe.with_settings(batch_result.estimated_settings),
            tables,
            ImageSetMetadata.from_results(study, batch_result, training_images),
            attachments=batch_result.get_attachments(),
        )
    relation = format_relation(record)
    return write_feature_outputs(directory, record, tables, relation, batch_result, study.export)


def _report_changed_features(previous_features: pd.DataFrame, features: pd.DataFrame) -> None:
    previous = previous_features.set_index("image").select_dtypes("number")
    current = features.set_index("image").select_dtypes("number")
    previous, current = previous.align(current, join="inner")
    is_equal = np.isclose(previous, current, rtol=1e-5, equal_nan=True).all(axis=1)
    if not is_equal.all():
        changed_images = format_list(current.index[~is_equal])
        add_notice(f"These have other features than in the earlier run: {changed_images}.")


def _validate_features(
    features: pd.DataFrame, study: Study, batch_result: BatchResult, record: RunRecord
) -> dict[str, pd.DataFrame]:
    attachments = batch_result.get_attachments()
    tables = validate_classifiers(features, study.recipe.learn, attached=attachments)
    record.set_weka_version()
    record_segmenter_leakage(study, features["image"][features["class"].notna()], record)
    seen_images = record.segmenter_training_images
    tables["metrics"] = append_unseen_metrics(
        tables["metrics"], tables["predictions"], seen_images, study.recipe.learn
    )
    return tables
