"""The `repeat` job: execute an earlier `run` or `train` again from its run record."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from pyfijimorph import __version__
from pyfijimorph.core.class_names import resolve_positive_class
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.run import RUN_MODE, TRAIN_MODE, run_study
from pyfijimorph.jobs.summary import Summary
from pyfijimorph.options.jobs import RepeatOptions, RunOptions
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.labelling import attach_labels, attach_training_labels, finalize_labels
from pyfijimorph.study.study import Study

_REPEATABLE_MODES = {mode.command: mode for mode in (RUN_MODE, TRAIN_MODE)}


def _summarise_repeat(result: Result, _options: RepeatOptions) -> Summary:
    return _REPEATABLE_MODES[result.record["command"]].summarise(result)


@define_job(RepeatOptions, _summarise_repeat)
def repeat(options: RepeatOptions) -> Result:
    """Do an earlier run or train again, from its run.json, if its inputs are still the same.

    Returns:
        The same tables as the earlier job. A notice lists the images whose features differ.

    Raises:
        InputError: If the earlier job was not a `run` or `train` on image files, or an input file
            has changed or is missing.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    previous_result = Result(options.earlier)
    record = RunRecord.read(to_absolute_paths(options.earlier)[0])
    mode = _REPEATABLE_MODES.get(record.command)
    if mode is None or not record.images:
        raise InputError("Only a `run` or `train` on images can be repeated, and this was not one.")
    if not record.inputs or None in record.options.values():
        raise InputError("That run was given arrays or a DataFrame, which it didn't store.")
    recipe = record.restore_recipe()
    if not record.pixel_size:  # it measured in pixels, even if this release can read a scale
        recipe = recipe.with_settings({"input.calibrated": False})
    if not record.image_metadata or record.image_metadata.feature_kinds is None:
        recipe = recipe.with_settings({"input.channel_names": []})  # it didn't read the names
    run_options = RunOptions(
        record.inputs,
        options.output,
        **record.options,
        fiji=(record.fiji or False) if options.fiji is None else options.fiji,
        workers=options.workers,
        scheduler=options.scheduler,
        timeout=options.timeout,
        progress=options.progress,
    )
    study = Study.from_inputs(record.inputs, recipe, run_options)
    study = replace(study, intensity_ranges=record.intensity_ranges, design=record.design)
    # A sample may be part of an image, as `a.pgm#2` is.
    image_names = {name.rpartition("#")[0] for name in record.images} | set(record.images)
    study = _restore_labels(study.select_samples(image_names), run_options, record, previous_result)
    _check_inputs_unchanged(study, record)
    if record.versions.get("pyfijimorph") != __version__:
        add_notice(
            "That run was made by another release; the changelog says which files read differently."
        )
    previous_features = previous_result.features if "features" in previous_result.tables else None
    return run_study(study, options.output, mode, previous_features)


def _check_inputs_unchanged(study: Study, record: RunRecord) -> None:
    hashes = {name: study.get_file_hash(path) for name, path in study.images.items()}
    hashes |= {name: study.get_file_hash(Path(name)) for name in record.files}
    # A file that failed may have been split into samples since, which have other names.
    omitted = record.failures.keys() - hashes.keys()
    recorded_images = {name: value for name, value in record.images.items() if name not in omitted}
    recorded_hashes = recorded_images | record.files
    if changed := [name for name in recorded_hashes if hashes.get(name) != recorded_hashes[name]]:
        raise InputError(
            f"These have changed or gone since that run: {format_list(changed)}; to use its "
            "settings on the current files, pass its run.json to `run --recipe`."
        )


def _restore_labels(
    study: Study, options: RunOptions, record: RunRecord, previous_result: Result
) -> Study:
    """Attach the recorded labels; the rules that read sheets and directories may have changed."""
    recorded_labels = record.get_label_table()
    if recorded_labels is None:
        return attach_training_labels(study, options, options.classes)
    if study.recipe.has_subimage_samples:
        study = attach_labels(study, replace(options, folders="none"), needs_classes=False)
    labels = study.sample_labels.drop(columns=["class", "group"], errors="ignore")
    labels = labels.join(recorded_labels)
    if "class" in labels:
        positive = study.recipe.learn.positive or _recover_positive_class(labels, previous_result)
        study = replace(study, recipe=study.recipe.with_settings({"learn.positive": positive}))
        if record.classes:
            labels["class"] = labels["class"].astype(pd.CategoricalDtype(record.classes))
    label_sheet = Path(record.options["labels"]) if "labels" in record.options else None
    return finalize_labels(
        replace(study, sample_labels=labels, classes=tuple(record.classes), label_sheet=label_sheet)
    )


def _recover_positive_class(labels: pd.DataFrame, previous_result: Result) -> str | None:
    if "metrics" in previous_result.tables:
        return str(previous_result.metrics["positive"][0])
    return resolve_positive_class(sorted(labels["class"].dropna().unique(), key=normalize_name))
