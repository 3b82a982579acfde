"""The `train-pixels` job: train a Trainable Weka Segmentation pixel model."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyfijimorph.bridge.fiji import Fiji, train_forest
from pyfijimorph.bridge.fiji_installation import resolve_fiji
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import Engine
from pyfijimorph.core.errors import InputError, require_value
from pyfijimorph.core.notices import get_notices
from pyfijimorph.core.overlays import draw_outlines
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.core.storage import write_atomically
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.embedded.model_file import append_training_record
from pyfijimorph.embedded.pixel_classifier import PixelClassifier
from pyfijimorph.execute.pixel_sampling import PreviewCrop
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.io.figures import FIGURE_METADATA
from pyfijimorph.io.tables.files import WEKA_SUFFIXES, get_table_suffix
from pyfijimorph.jobs.decorator import define_job, reject_unused_options
from pyfijimorph.jobs.pixel_samples import PixelDataset, read_arff_pixels, sample_annotated_images
from pyfijimorph.jobs.summary import Summary
from pyfijimorph.options.jobs import TrainPixelsOptions
from pyfijimorph.study.files import is_array_input

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARFF_OPTIONS = ("trees", "seed", "overwrite", "fiji")


class TrainedPixels(NamedTuple):
    """The result of `train_pixels`.

    Attributes:
        model: The pixel model, trained on all the sampled pixels.
        dice: The Dice score of each class, from a trial model that didn't see the held-out part.
        held_out: What was held out, in words.
        notices: What the user must know when reading the results.
        overlays: The trial model's outlines on held-out images; None for an ARFF.
        overlays_file: The PNG of `overlays`, if the model was saved.
    """

    model: PixelClassifier
    dice: dict[str, float]
    held_out: str
    notices: list[str]
    overlays: "Figure | None"
    overlays_file: Path | None


def _summarise_training(result: TrainedPixels, options: TrainPixelsOptions) -> Summary:
    scores = ", ".join(f"{name} {dice:.3f}" for name, dice in result.dice.items())
    outputs = [f"Model: {options.output}"]
    if result.overlays_file:
        outputs.append(f"Overlays: {result.overlays_file}")
    results = [f"Held-out Dice, on {result.held_out}: {scores}"]
    return Summary(notices=result.notices, results=results, outputs=outputs)


@define_job(TrainPixelsOptions, _summarise_training)
def train_pixels(options: TrainPixelsOptions) -> TrainedPixels:
    """Train the pixel segmenter on your own stain.

    The images first get the recipe's enhancement, as they will when the model is used.

    Returns:
        A named tuple with the `model`, its held-out `dice` by class, a description of what was
        `held_out`, the `notices`, and the `overlays` figure and its `overlays_file`.

    Raises:
        InputError: If the annotations are missing or ambiguous, or mark only one class; or if
            `output` exists and `overwrite` is false.
        SetupError: If Java or Fiji is unavailable.
    """
    require_value(options.pixels >= 10, "pixels", "10 or more", options.pixels)
    require_value(1 <= options.trees <= 2000, "trees", "from 1 to 2000", options.trees)
    require_value(0 <= options.seed < 2**31, "seed", "from 0 to 2147483647", options.seed)
    model_path = to_absolute_paths(options.output)[0] if options.output else None
    if model_path:
        _check_model_path(model_path, options.overwrite)
    dataset = _load_dataset(options)
    rows = dataset.pixels.rows
    if len(np.unique(rows[:, -1])) < 2:
        raise InputError("The annotations mark only one class; mark both objects and background.")

    fiji_path = resolve_fiji(options.fiji)
    with Fiji(fiji_path) if fiji_path else nullcontext(EMBEDDED) as engine:
        trial_model = _fit_model(engine, dataset, rows[~dataset.is_held_out], options)
        y_pred = trial_model.predict_rows(dataset.validation_rows[:, :-1])
        panels = _draw_panels(engine, trial_model, dataset.preview_crops, dataset.pixels.classes[0])
        model = _fit_model(engine, dataset, rows, options)
    y_true = dataset.validation_rows[:, -1]
    dice = {
        name: _compute_dice(y_true == index, y_pred == index)
        for index, name in enumerate(dataset.pixels.classes)
    }
    if model_path:
        model.save(model_path)
    figure, figure_path = _plot_overlays(panels, model_path) if panels else (None, None)
    return TrainedPixels(
        model, dice, dataset.holdout_description, get_notices(), figure, figure_path
    )


def _check_model_path(path: Path, overwrite: bool) -> None:
    if not path.name.endswith((".model", ".model.gz")):
        raise InputError(f"output must end in .model or .model.gz; received {path.name}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; name another file, or pass --overwrite.")


def _load_dataset(options: TrainPixelsOptions) -> PixelDataset:
    images: Any = options.images
    paths = [] if is_array_input(images) else to_absolute_paths(images)
    if paths and all(get_table_suffix(path) in WEKA_SUFFIXES for path in paths):
        reject_unused_options(options, _ARFF_OPTIONS, "with an ARFF")
        return read_arff_pixels(paths)
    if options.annotations is None:
        raise InputError("Name the images' masks, ROIs or GeoJSON with --annotations.")
    return sample_annotated_images(options)


def _fit_model(
    engine: Engine, dataset: PixelDataset, rows: Array, options: TrainPixelsOptions
) -> PixelClassifier:
    pixels = dataset.pixels._replace(rows=rows)
    if dataset.image_hashes:  # `engine` computed the features, so the model records its formulas
        pixels = pixels._replace(old_hessian=engine.old_hessian)
    with open_progress_bar("Training the forest"):
        content = train_forest(engine, pixels, options.trees, options.seed)
        content = append_training_record(content, dataset.image_hashes, dataset.enhancements)
        return PixelClassifier(content, "The new pixel model")


def _draw_panels(
    engine: Engine, model: PixelClassifier, crops: Mapping[str, PreviewCrop], class_name: str
) -> list[tuple[str, Array]]:
    """Outline the first class in each crop: as annotated, and as `model` predicts it."""
    panels = []
    for name, (image, annotated_classes) in crops.items():
        predicted_classes = engine.classify(image, model)
        panels.append((f"Marked: {name}", draw_outlines(image, annotated_classes == 0)))
        panels.append((f"Found: {class_name}", draw_outlines(image, predicted_classes == 0)))
    return panels


def _plot_overlays(
    panels: list[tuple[str, Array]], model_path: Path | None
) -> "tuple[Figure, Path | None]":
    """Plot `panels`, and save the figure beside `model_path` if that is given."""
    from pyfijimorph.report.charts import plot_images
    from pyfijimorph.report.page import encode_figure

    figure = plot_images(panels, 2)
    if model_path is None:
        return figure, None
    figure_path = model_path.with_name(f"{model_path.name}.overlays.png")
    write_atomically(figure_path, encode_figure(figure, "png", dpi=120, metadata=FIGURE_METADATA))
    return figure, figure_path


def _compute_dice(y_true: Array, y_pred: Array) -> float:
    """Return the Dice score of two boolean arrays, or NaN if `y_true` is all false."""
    if not y_true.any():
        return math.nan
    return float(2 * (y_pred & y_true).sum() / (y_pred.sum() + y_true.sum()))
