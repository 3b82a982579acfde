"""The `train-nuclei` job: fine-tune the nuclei network on annotated images."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array, resize_labels
from pyfijimorph.core.errors import InputError, format_list, require_pytorch, require_value
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.overlays import OverlayStyle, render_thumbnail
from pyfijimorph.core.progress import track_progress
from pyfijimorph.core.storage import write_atomically
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.image_processing import apply_to_enhanced_image
from pyfijimorph.jobs.annotated_images import (
    load_annotated_study,
    select_holdout_areas,
    select_holdout_images,
)
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.ground_truth import GroundTruth
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.outputs import write_overlays
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.score import (
    BASELINE_METHOD,
    SUMMARY_COLUMNS,
    create_label_loader,
    score_images,
    summarise_scores,
)
from pyfijimorph.jobs.summary import Summary, format_table, summarise_result
from pyfijimorph.options.jobs import TrainNucleiOptions
from pyfijimorph.recipes import NETWORK_SETTING
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.recipes.steps.network import prepare_field_input
from pyfijimorph.segment.nuclei.fine_tuning import LEARNING_RATE, TrainingImage, generate_batches
from pyfijimorph.segment.nuclei.weights import NetworkWeights
from pyfijimorph.segment.nuclei.zoom import compute_zoom_from_pixel_size, select_zoom_for_areas
from pyfijimorph.segment.objects import label_objects
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study

NETWORK_FILE_NAME = "network.npz"


def _summarise_fine_tuning(result: Result, _options: TrainNucleiOptions) -> Summary:
    outputs = [
        f"Held out: {result.record['held_out']}",
        f"Network: {result.folder / NETWORK_FILE_NAME}",
    ]
    return summarise_result(result, [format_table(result.summary[SUMMARY_COLUMNS])], outputs)


@define_job(TrainNucleiOptions, _summarise_fine_tuning)
def train_nuclei(options: TrainNucleiOptions) -> Result:
    """Fine-tune the nuclei network on your own stain, from a few images with corrected outlines.

    It needs the cnn extra. Give the new network.npz to other jobs with --network.

    Returns:
        The tables `scores` and `summary`, for the held-out part before and after fine-tuning.
        The directory also holds `network.npz`, which is trained on all the images.

    Raises:
        InputError: If the recipe doesn't use the network, an image is unreadable, or the
            annotations outline no nucleus.
        SetupError: If PyTorch or Java is unavailable.
    """
    require_pytorch("Fine-tuning the network")
    require_value(50 <= options.steps <= 100_000, "steps", "from 50 to 100000", options.steps)
    require_value(options.seed >= 0, "seed", "0 or more", options.seed)
    recipe = resolve_recipe(options, options.recipe, ["input", "steps"])
    initial_weights = _load_initial_weights(recipe)
    study, annotation_files = load_annotated_study(options, recipe)
    holdout_images = select_holdout_images(study, options, options.seed)
    compute = partial(
        _compute_output, study, annotation_files, holdout_images, initial_weights, options
    )
    input_files = [*study.files, *annotation_files.values()]
    return execute_job(options.output, "train-nuclei", input_files, compute)


def _compute_output(
    study: Study,
    annotation_files: dict[str, Path],
    holdout_images: list[str],
    initial_weights: NetworkWeights,
    options: TrainNucleiOptions,
    directory: OutputDirectory,
) -> JobOutput:
    """Score a trial network on the held-out part, and then train the final one on everything."""
    from pyfijimorph.report.evaluation_pages import render_fine_tuning_page

    hashes = {name: study.get_file_hash(path) for name, path in study.images.items()}
    with ImageBatch(study, directory.cache_directory) as batch:
        if batch.read_failures:
            raise create_batch_error(batch.read_failures)
        ground_truth = GroundTruth(study, [annotation_files], batch.headers, options.coverage)
        images, annotated_areas = _load_training_images(batch, ground_truth)
        holdout_areas = select_holdout_areas(annotated_areas, holdout_images)
        if leaked := [name for name in holdout_areas if hashes[name] in initial_weights.trained_on]:
            add_notice(
                f"The first network had learned from {format_list(leaked)}, so its scores are too "
                "good."
            )

        def train_network(areas: dict[str, Array], progress_label: str) -> bytes:
            crops = [_crop_image(images[name], area) for name, area in areas.items() if area.any()]
            arrays = _fine_tune_weights(initial_weights, crops, options, progress_label)
            training_hashes = [*initial_weights.trained_on, *hashes.values()]
            return initial_weights._replace(arrays=arrays, trained_on=training_hashes).to_bytes()

        trial_areas = {
            name: area & ~holdout_areas.get(name, np.False_)
            for name, area in annotated_areas.items()
        }
        trial_path = directory.cache_directory / "trial.npz"
        write_atomically(trial_path, train_network(trial_areas, "Training a trial network"))
        trial_recipe = study.recipe.with_settings({NETWORK_SETTING: trial_path})
        batch_results = {
            "before": batch.measure(study.recipe, holdout_areas),
            "after": batch.measure(trial_recipe, holdout_areas),
        }
    scores = score_images(
        holdout_areas,
        {label: create_label_loader(result) for label, result in batch_results.items()},
        lambda name: (ground_truth.load(name)[0], holdout_areas[name]),
    )
    scores = scores[scores["method"] != BASELINE_METHOD]
    _report_no_improvement(scores)
    directory.write(NETWORK_FILE_NAME, train_network(annotated_areas, "Training on all the images"))

    record = RunRecord.from_inputs("train-nuclei", study, files=annotation_files.values())
    record.holdout_description = (
        format_list(holdout_areas) if holdout_images else "the right third of the image"
    )
    record.failures = batch_results["before"].failures | batch_results["after"].failures
    thumbnails = {
        label: write_overlays(directory, result, f"{label}/")
        for label, result in batch_results.items()
    }
    annotation_jpegs = {
        name: render_thumbnail(images[name].rgb, images[name].labels, None, OverlayStyle())
        for name in holdout_areas
    }
    tables = {"scores": scores, "summary": summarise_scores(scores)}
    render_page = partial(
        render_fine_tuning_page, annotation_jpegs=annotation_jpegs, thumbnails=thumbnails
    )
    return JobOutput(record, tables, render_page)


def _load_initial_weights(recipe: Recipe) -> NetworkWeights:
    if not recipe.accepts_setting(NETWORK_SETTING):
        raise InputError(f"The recipe {recipe.name} doesn't use the network; see train-pixels.")
    network = recipe.load_segmenter_model()
    network.validate()
    if network.is_legacy:
        raise InputError("A network of format 1 can't be fine-tuned; start from the bundled one.")
    return network.weights


def _load_training_images(
    batch: ImageBatch, ground_truth: GroundTruth
) -> tuple[dict[str, TrainingImage], dict[str, Array]]:
    """Return each image with its labels at the working scale, and its annotated area's mask."""
    recipe = batch.study.recipe
    tasks = {
        name: replace(task, companions={}) for name, task in batch.create_tasks(recipe).items()
    }
    load_input = partial(apply_to_enhanced_image, prepare_field_input)
    network_inputs = dict(batch.run_tasks(load_input, tasks, "Reading"))
    label_images = {}
    annotated_areas = {}
    for name, task in tasks.items():
        (true_labels,), area = ground_truth.load(name)
        annotated_areas[name] = area
        label_images[name] = label_objects(resize_labels(true_labels * area, task.working_size))
    object_areas = np.concatenate(
        [np.bincount(labels.ravel())[1:] for labels in label_images.values()]
    )
    if not len(object_areas):
        raise InputError("The annotations outline no nucleus.")
    images = {}
    for name, task in tasks.items():
        network_input = network_inputs[name]
        if task.pixel_size:
            zoom = compute_zoom_from_pixel_size(task.pixel_size, network_input.is_fluorescence)
        else:
            zoom = select_zoom_for_areas(object_areas)
        zoom = recipe.segmenter.get("zoom", zoom)
        images[name] = TrainingImage(network_input.rgb, label_images[name], zoom)
    return images, annotated_areas


def _crop_image(image: TrainingImage, area: Array) -> TrainingImage:
    return image.crop_to_mask(resize_labels(area, image.labels.shape))


def _fine_tune_weights(
    initial_weights: NetworkWeights,
    images: list[TrainingImage],
    options: TrainNucleiOptions,
    progress_label: str,
) -> dict[str, Array]:
    from pyfijimorph.segment.nuclei.training import UNet, train_unet

    if not images:
        raise InputError("Only the held-out images are annotated, so there is no training data.")
    unet = UNet.from_arrays(initial_weights.arrays)
    steps = train_unet(unet, generate_batches(images, options.seed), options.steps, LEARNING_RATE)
    for _ in track_progress(steps, progress_label, options.steps):
        pass  # each iteration is one optimizer step
    return unet.export_arrays()


def _report_no_improvement(scores: pd.DataFrame) -> None:
    mean_aji = scores.groupby("method")["aji"].mean()
    if mean_aji["after"] <= mean_aji["before"]:
        add_notice(
            "Fine-tuning didn't help on what was held out; correct more images, or keep the "
            "first network."
        )
