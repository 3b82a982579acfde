"""The `train-cells` job: learn to detect and classify cells from annotated points."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, format_list, require_pytorch, require_value
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import track_progress
from pyfijimorph.core.storage import write_atomically
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.io.outlines import CELL_TYPE
from pyfijimorph.jobs.annotated_images import select_holdout_areas, select_holdout_images
from pyfijimorph.jobs.cell_samples import CellDataset, load_cell_dataset
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.outputs import write_overlays
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import Summary, format_table, summarise_result
from pyfijimorph.options.jobs import TrainCellsOptions
from pyfijimorph.recipes import DEFAULT_FINE_TUNING_RECIPE, NETWORK_SETTING
from pyfijimorph.recipes.cell_recipes import create_cell_recipe
from pyfijimorph.segment.cells.model import CellModel, CellPoints
from pyfijimorph.segment.cells.scores import score_cells, summarise_cell_scores
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.overrides import collect_settings, resolve_recipe
from pyfijimorph.study.points import PointAnnotations, pair_point_annotations
from pyfijimorph.study.study import Study
from pyfijimorph.training.cell_crops import NUCLEUS_RADIUS, PointImage

MODEL_FILE_NAME = "cell_model.npz"
_TRIAL_STEP_FRACTION = 0.4  # the final model continues from the trial model
_MIN_CLASS_SIZE = 20  # points
_MIN_USEFUL_F1 = 0.6
# The default number of steps grows with the square root of the number of points.
_STEPS_PER_ROOT_POINT = 20
_DEFAULT_STEP_RANGE = (600, 10_000)


def _summarise_training(result: Result, _options: TrainCellsOptions) -> Summary:
    outputs = [
        f"Held out: {result.record['held_out']}",
        f"Cell model: {result.folder / MODEL_FILE_NAME}",
    ]
    return summarise_result(result, [format_table(result.summary)], outputs)


@define_job(TrainCellsOptions, _summarise_training)
def train_cells(options: TrainCellsOptions) -> Result:
    """Learn to detect and classify cells, from images in which each cell is marked with a point.

    It needs the cnn extra. Pass the new cell_model.npz to other jobs with --cell-model.

    Returns:
        The tables `scores`, by held-out image and class, and `summary`, by class. The directory
        also holds `cell_model.npz`, which is trained on all the images.

    Raises:
        InputError: If an image is unreadable, the images are of different kinds, or the
            annotations are invalid or contain no points.
        SetupError: If PyTorch is unavailable, or Java is and the annotations are ROIs.
    """
    require_pytorch("Training a cell model")
    is_valid = options.steps is None or 50 <= options.steps <= 1_000_000
    require_value(is_valid, "steps", "from 50 to 1000000", options.steps)
    require_value(options.seed >= 0, "seed", "0 or more", options.seed)
    for key in collect_settings(options):
        if key != NETWORK_SETTING and not key.startswith("input."):
            raise InputError(f"This job has no use for the setting {key}; leave it out.")
    recipe = resolve_recipe(options, DEFAULT_FINE_TUNING_RECIPE, ["input", "steps"])
    if recipe.load_segmenter_model().is_legacy:
        raise InputError("A network of format 1 can't start a cell model; use the bundled one.")
    study = Study.from_inputs(options.images, recipe, options)
    annotations = pair_point_annotations(study.images, options.annotations)
    if unannotated := [name for name in study.images if name not in annotations.readers]:
        add_notice(f"These have no annotation, and are not used: {format_list(unannotated)}.")
    study = study.select_samples(annotations.readers)
    holdout_images = select_holdout_images(study, options, options.seed)
    compute = partial(_compute_output, study, annotations, holdout_images, options)
    return execute_job(options.output, "train-cells", [*study.files, *annotations.files], compute)


def _compute_output(
    study: Study,
    annotations: PointAnnotations,
    holdout_images: list[str],
    options: TrainCellsOptions,
    directory: OutputDirectory,
) -> JobOutput:
    """Score a trial model on the held-out part, and then continue its training on everything."""
    from pyfijimorph.report.cells_page import render_annotated_points, render_cells_page
    from pyfijimorph.training.cell_detector import create_detector, train_detector

    network = study.recipe.load_segmenter_model()
    network.validate()
    with ImageBatch(study, directory.cache_directory) as batch:
        if batch.read_failures:
            raise create_batch_error(batch.read_failures)
        planes = {name: (header.size, header.plane_index) for name, header in batch.headers.items()}
        dataset = load_cell_dataset(batch, annotations.read_all(planes), network, options.coverage)
        metadata, images, _ = dataset
        masks = {name: image.mask for name, image in images.items()}
        holdout_areas = select_holdout_areas(masks, holdout_images)
        trial_images = [
            image._replace(mask=image.mask & ~holdout_areas.get(name, np.False_))
            for name, image in images.items()
        ]
        class_sizes = _count_points(list(images.values()), len(metadata.classes))
        _check_class_sizes(metadata.classes, class_sizes, _count_points(trial_images, 0))
        step_count = options.steps or _choose_step_count(class_sizes.sum())
        plane_count = trial_images[0].planes.shape[2]
        detector = create_detector(network.weights.arrays, plane_count, len(metadata.classes))

        def train_model(samples: list[PointImage], steps: int, seed: int, label: str) -> bytes:
            for _ in track_progress(train_detector(detector, samples, steps, seed), label, steps):
                pass  # each iteration is one optimiser step
            return CellModel(metadata, detector.export_arrays(), network).to_bytes()

        trial_steps = round(_TRIAL_STEP_FRACTION * step_count)
        trial_path = directory.cache_directory / "trial.npz"
        trial_model = train_model(trial_images, trial_steps, options.seed, "Training a trial model")
        write_atomically(trial_path, trial_model)
        trial_recipe = create_cell_recipe(trial_path, study.recipe.input)
        batch_result = batch.measure(trial_recipe, holdout_areas)
    if batch_result.failures:
        raise create_batch_error(batch_result.failures)
    scores = _score_holdout(dataset, holdout_areas, batch_result)
    summary = summarise_cell_scores(scores)
    if not summary["f1"].iloc[0] >= _MIN_USEFUL_F1:
        add_notice(
            f"The held-out detection F1 is only {summary['f1'].iloc[0]:.2f}. Mark every cell of "
            "each class, or pass --include with the regions in which they are all marked."
        )
    final_steps = step_count - trial_steps
    model = train_model(list(images.values()), final_steps, options.seed + 1, "Training on all")
    directory.write(MODEL_FILE_NAME, model)

    record = RunRecord.from_inputs("train-cells", study, files=annotations.files)
    record.recipe = trial_recipe.to_dict()
    record.recipe["steps"][0]["model"] = str(directory.path / MODEL_FILE_NAME)
    record.holdout_description = (
        format_list(holdout_areas) if holdout_images else "the right third of the image"
    )
    annotation_jpegs = {
        name: render_annotated_points(images[name].planes[..., :3], images[name].cells, area)
        for name, area in holdout_areas.items()
    }
    render_page = partial(
        render_cells_page,
        metadata=metadata,
        step_count=step_count,
        annotation_jpegs=annotation_jpegs,
        thumbnails=write_overlays(directory, batch_result),
    )
    return JobOutput(record, {"scores": scores, "summary": summary}, render_page)


def _count_points(images: list[PointImage], class_count: int) -> Array:
    """Return the number of points of each class inside the masks of `images`."""
    indices = [image.cells.select_inside(image.mask).class_indices for image in images]
    return np.bincount(np.concatenate(indices), minlength=class_count)


def _check_class_sizes(classes: list[str], class_sizes: Array, trial_sizes: Array) -> None:
    if not class_sizes.any():
        raise InputError("No point is inside the --include and outside the --exclude regions.")
    if not trial_sizes.any():
        raise InputError("All points are in the held-out part; annotate more, or change --seed.")
    if small_classes := [
        f"{name} ({size})"
        for name, size in zip(classes, class_sizes, strict=True)
        if size < _MIN_CLASS_SIZE
    ]:
        add_notice(
            f"These classes have under {_MIN_CLASS_SIZE} points, which is too few to learn "
            f"reliably: {format_list(small_classes)}."
        )


def _choose_step_count(point_count: int) -> int:
    step_count = round(_STEPS_PER_ROOT_POINT * np.sqrt(point_count), -2)
    return int(np.clip(step_count, *_DEFAULT_STEP_RANGE))


def _score_holdout(
    dataset: CellDataset, holdout_areas: Mapping[str, Array], batch_result: BatchResult
) -> pd.DataFrame:
    """Compare the cells in `batch_result` with the points, at the detector's scale."""
    classes = dataset.metadata.classes
    tables = []
    for name, area in sorted(holdout_areas.items()):
        task = dataset.tasks[name]
        objects = batch_result.results[name].build_object_table()
        factors = np.divide(area.shape, task.working_size)[::-1] / (task.pixel_size or 1)
        y_pred = CellPoints(
            objects[["X", "Y"]].to_numpy() * factors,
            pd.Categorical(objects[CELL_TYPE], classes).codes,
        )
        y_true = dataset.images[name].cells
        table = score_cells(
            y_true.select_inside(area), y_pred.select_inside(area), classes, NUCLEUS_RADIUS
        )
        table.insert(0, "image", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
