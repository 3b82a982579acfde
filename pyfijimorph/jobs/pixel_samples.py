"""Training pixels for a pixel model, from annotated images or the TWS plugin's `data.arff`."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.annotations import (
    BACKGROUND_NAMES,
    AnnotatedImage,
    Annotation,
    AnnotationRole,
    read_annotation,
)
from pyfijimorph.bridge.formats.arff import read_arff
from pyfijimorph.bridge.formats.shapes import has_shapes, read_shapes
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import TrainingPixels
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.embedded.feature_names import (
    is_legacy_relation,
    list_default_features,
    parse_feature_name,
)
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.pixel_sampling import (
    PixelSamplingTask,
    PreviewCrop,
    get_annotation_classes,
    sample_pixels,
)
from pyfijimorph.jobs.annotated_images import load_annotated_study, select_holdout_images
from pyfijimorph.jobs.ground_truth import is_window_coverage
from pyfijimorph.options.jobs import TrainPixelsOptions
from pyfijimorph.recipes.models import replace_paths_with_hashes
from pyfijimorph.recipes.registry import Stage
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study

_VALIDATION_PIXEL_COUNT = 200_000
_MAX_PREVIEW_CROPS = 3
_MAX_SCRIBBLE_CLASSES = 100
_DEFAULT_CLASS_NAME = "nuclei"


class PixelDataset(NamedTuple):
    """Training and validation pixels. Each row holds the features and then the class index.

    Attributes:
        pixels: All the training rows.
        is_held_out: For each training row, whether it is withheld from the trial model.
        validation_rows: The rows on which the trial model is scored.
        holdout_description: What was held out, in words.
        image_hashes: The hashes of the image files; empty for an ARFF.
        enhancements: The enhancement steps that preceded sampling; None for an ARFF.
        preview_crops: Crops of the held-out images, by image name.
    """

    pixels: TrainingPixels
    is_held_out: Array
    validation_rows: Array
    holdout_description: str
    image_hashes: list[str]
    enhancements: list[dict[str, Any]] | None = None
    preview_crops: Mapping[str, PreviewCrop] = {}


class _AnnotationScheme(NamedTuple):
    """How the values in the annotations map to classes."""

    classes: list[str]
    class_indices: dict[int | str, int] | None  # by value or shape name; None for object masks
    uses_windows: bool  # whether a mask annotates only its bounding box


def sample_annotated_images(options: TrainPixelsOptions) -> PixelDataset:
    """Enhance `options.images`, and sample their pixels according to `options.annotations`.

    Raises:
        InputError: If an image is unreadable, the annotations are ambiguous, or grey and RGB
            images are mixed.
    """
    recipe = resolve_recipe(options, options.recipe, ["input", "steps"])
    _reject_unused_settings(recipe, options)
    study, annotation_files = load_annotated_study(options, recipe)
    holdout_images = select_holdout_images(study, options, options.seed)
    study.check_recipe(up_to=Stage.ENHANCE)
    image_hashes = [study.get_file_hash(path) for path in study.images.values()]
    with ImageBatch(study) as batch:
        classes, tasks = _create_sampling_tasks(batch, annotation_files, holdout_images, options)
        samples = dict(batch.run_tasks(sample_pixels, tasks, "Sampling"))
    training_parts, validation_parts, crops = zip(*(samples[name] for name in tasks), strict=True)
    if len({part.shape[1] for part in training_parts}) > 1:
        raise InputError(
            "Some images are grey and some RGB; train on one kind, or pass --channel grey."
        )

    rows = np.vstack(training_parts)
    is_colour = rows.shape[1] - 1 == len(list_default_features(True))
    if holdout_images:
        row_counts = [len(part) for part in training_parts]
        is_held_out = np.repeat([name in holdout_images for name in tasks], row_counts)
        validation_rows = np.vstack(validation_parts)
        holdout_description = f"{len(holdout_images)} of {len(tasks)} images"
    else:
        is_held_out = _select_last_quarter(rows[:, -1])
        validation_rows = rows[is_held_out]
        holdout_description = "the rightmost quarter of each class"
    crops_by_image = dict(zip(tasks, crops, strict=True))
    preview_images = (holdout_images or list(tasks))[:_MAX_PREVIEW_CROPS]
    return PixelDataset(
        pixels=TrainingPixels(list_default_features(is_colour), classes, rows),
        is_held_out=is_held_out,
        validation_rows=validation_rows,
        holdout_description=holdout_description,
        image_hashes=image_hashes,
        enhancements=replace_paths_with_hashes(recipe.enhancements),
        preview_crops={name: crops_by_image[name] for name in preview_images},
    )


def read_arff_pixels(paths: list[Path]) -> PixelDataset:
    """Read the training rows that Trainable Weka Segmentation saved in `paths`.

    Raises:
        InputError: If a file is not from that plugin, or the files' attributes differ.
    """
    tables = [read_arff(path) for path in paths]
    first_table = tables[0]
    has_class = isinstance(first_table.dtypes.iloc[-1], pd.CategoricalDtype)
    if "original" not in first_table or not has_class:
        raise InputError(f"{paths[0].name} is not data saved from Trainable Weka Segmentation.")
    if not all(table.dtypes.equals(first_table.dtypes) for table in tables):
        raise InputError("The ARFF files have different features or classes; train on one kind.")
    table = pd.concat(tables).dropna()
    features = [name for name in table.columns[:-1] if parse_feature_name(name)]
    if unsupported := [name for name in table.columns[:-1] if name not in features]:
        families = format_list(dict.fromkeys(name.split("_")[0] for name in unsupported), 20)
        add_notice(f"{len(unsupported)} columns that only Fiji computes are left out: {families}.")
    target = table.iloc[:, -1].cat
    rows = np.c_[table[features].to_numpy(float), target.codes]
    is_held_out = _select_last_quarter(rows[:, -1])
    is_legacy = is_legacy_relation(first_table.attrs["relation"])
    return PixelDataset(
        pixels=TrainingPixels(features, list(target.categories), rows, is_legacy),
        is_held_out=is_held_out,
        validation_rows=rows[is_held_out],
        holdout_description="the last quarter of each class's rows",
        image_hashes=[],
    )


def _reject_unused_settings(recipe: Recipe, options: TrainPixelsOptions) -> None:
    used_sections = {"input", *(step["step"] for step in recipe.enhancements)}
    for key in options.settings or ():
        if re.split("[.#]", key)[0] not in used_sections:
            raise InputError(f"Only the recipe's enhancements are run here, so leave out {key}.")


def _create_sampling_tasks(
    batch: ImageBatch,
    annotation_files: Mapping[str, Path],
    holdout_images: list[str],
    options: TrainPixelsOptions,
) -> tuple[list[str], dict[str, PixelSamplingTask]]:
    """Return the class names, and the sampling task of each image."""
    if batch.read_failures:
        raise create_batch_error(batch.read_failures)
    image_tasks = batch.create_tasks(batch.study.recipe)
    readers = [
        partial(read_annotation, annotation_files[name], task.annotated_image)
        for name, task in image_tasks.items()
    ]
    scheme = _infer_annotation_scheme(batch.study, readers, options)
    if scheme.class_indices is None:
        for name, task in image_tasks.items():
            _reject_points(annotation_files[name], task.annotated_image)
    tasks = {}
    for seed, (name, image_task) in enumerate(image_tasks.items(), options.seed):
        is_held_out = name in holdout_images
        tasks[name] = PixelSamplingTask(
            image_task.truncate_after(Stage.ENHANCE),
            annotation_files[name],
            class_indices=scheme.class_indices,
            crop_to_annotation=scheme.uses_windows,
            training_count=math.ceil(options.pixels / len(image_tasks)),
            validation_count=_VALIDATION_PIXEL_COUNT // len(holdout_images) if is_held_out else 0,
            seed=seed,
        )
    return scheme.classes, tasks


def _infer_annotation_scheme(
    study: Study,
    readers: Sequence[Callable[[AnnotationRole], Annotation]],
    options: TrainPixelsOptions,
) -> _AnnotationScheme:
    """Decide whether the annotations are scribbles or object masks, reading one at a time."""
    values = {value for read in readers for value in get_annotation_classes(read("marks")).values()}
    if options.scribbles or values.intersection(BACKGROUND_NAMES):
        return _create_scribble_scheme(values)
    if options.coverage == "auto" and values in ({1, 2}, {1, 2, 3}):
        raise InputError(
            "The annotations hold only the values 1 to 3, which could be objects or classes; "
            "pass --scribbles, or --coverage full."
        )
    if options.coverage == "auto":
        _reject_several_classes(read("objects") for read in readers)
    masks = (read("objects").labels > 0 for read in readers)
    uses_windows = "include" not in study.companions and is_window_coverage(options.coverage, masks)
    return _AnnotationScheme([_DEFAULT_CLASS_NAME, "background"], None, uses_windows)


def _reject_points(path: Path, image: AnnotatedImage) -> None:
    """Raise if `path` marks objects with points, around which they would count as background."""
    shapes = read_shapes(path, image.shape, image.plane_index) if has_shapes(path) else []
    if any(shape.points is not None and not shape.is_ignored for shape in shapes):
        raise InputError(
            f"{path.name} has points, which outline no object. Learn cells from points with "
            "train-cells; or, to train on the marked pixels alone, pass --scribbles."
        )


def _reject_several_classes(annotations: Iterable[Annotation]) -> None:
    """Raise if the outlines are of several classes, which object masks would merge."""
    names = {name.casefold() for item in annotations for name in item.class_names.values() if name}
    if len(names) > 1:
        raise InputError(
            f"The shapes have several classes ({format_list(sorted(names))}). Pass --scribbles to "
            "learn these classes from the marked pixels, or --coverage full to merge them into "
            "one, with the rest as background."
        )


def _create_scribble_scheme(values: set[int | str]) -> _AnnotationScheme:
    """Make a class of each pixel value or shape name, with the background last."""
    ordered = sorted(values, key=lambda value: (value in BACKGROUND_NAMES, str(value).zfill(9)))
    if len({type(value) for value in ordered}) > 1:
        raise InputError("Scribbles must be all images or all named shapes, and these are mixed.")
    if not 2 <= len(ordered) <= _MAX_SCRIBBLE_CLASSES:
        raise InputError(
            f"Scribbles need 2 to {_MAX_SCRIBBLE_CLASSES} classes; received {format_list(ordered)}."
        )
    classes = [
        f"class {number}" if isinstance(value, int) else value or _DEFAULT_CLASS_NAME
        for number, value in enumerate(ordered, 1)
    ]
    class_indices = {value: index for index, value in enumerate(ordered)}
    return _AnnotationScheme(classes, class_indices, uses_windows=False)


def _select_last_quarter(class_indices: Array) -> Array:
    """Return a mask of the last quarter of each class's rows.

    Neighbouring pixels are nearly equal, so a random quarter would overestimate the accuracy.
    """
    is_selected = np.zeros(len(class_indices), bool)
    for class_index in np.unique(class_indices):
        rows = np.flatnonzero(class_indices == class_index)
        is_selected[rows[len(rows) - len(rows) // 4 :]] = True
    return is_selected
