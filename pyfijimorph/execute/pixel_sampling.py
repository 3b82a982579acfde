"""Sampling the training pixels of a pixel classifier from an annotated image. Runs in a worker."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyfijimorph.bridge.formats.annotations import Annotation, read_annotation
from pyfijimorph.core.arrays import Array, get_bounding_box_mask
from pyfijimorph.embedded.feature_names import list_default_features
from pyfijimorph.execute.image_processing import load_field
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.execute.worker_context import get_worker_engine
from pyfijimorph.recipes.bound_step import apply_steps

UNLABELLED = -1
_PREVIEW_SIDE = 384


class PreviewCrop(NamedTuple):
    """An annotated part of an image, on which a trained model is previewed.

    Attributes:
        enhanced: The enhanced image, as a uint8 grey or RGB array.
        classes: int8 array of shape (height, width), with class indices or `UNLABELLED`.
    """

    enhanced: Array
    classes: Array


class PixelSamplingTask(NamedTuple):
    """The pixels to sample from one image.

    Attributes:
        image_task: The image and its enhancement steps.
        annotation: The file with the mask or the scribbles.
        class_indices: The class index of each scribble value or name. None for a mask, whose
            objects are class 0 and whose background is class 1.
        crop_to_annotation: Whether to ignore the pixels outside a mask's bounding box.
        training_count: The approximate number of training pixels.
        validation_count: The maximum number of validation pixels.
        seed: The random seed.
    """

    image_task: ImageTask
    annotation: Path
    class_indices: dict[int | str, int] | None
    crop_to_annotation: bool
    training_count: int
    validation_count: int
    seed: int


def get_annotation_classes(annotation: Annotation) -> dict[int, int | str]:
    """Map each label to its shape's case-folded class name or, without names, to itself."""
    if annotation.class_names:
        return {label: name.casefold() for label, name in annotation.class_names.items()}
    return {label: label for label in np.unique(annotation.labels).tolist() if label}


def sample_pixels(task: PixelSamplingTask) -> tuple[Array, Array, PreviewCrop]:
    """Compute the features of a random sample of annotated pixels.

    Returns:
        The training rows, ordered by image column; the validation rows; and a preview. Rows form a
        float array of shape (pixels, features + 1), whose last column is the class index.
    """
    field = apply_steps(load_field(task.image_task), task.image_task.steps)
    classes = _load_class_image(task)
    if field.region is not None:
        classes[~field.region] = UNLABELLED
    training_indices, validation_indices = _choose_pixel_indices(classes, task)

    sampled_indices = np.union1d(training_indices, validation_indices)
    mask = np.isin(np.arange(classes.size), sampled_indices).reshape(classes.shape)
    enhanced = field.in_8_bits()
    feature_count = len(list_default_features(field.image.ndim == 3))
    features = get_worker_engine().compute_pixel_features(enhanced, mask)
    rows = np.c_[features.reshape(-1, feature_count), classes[mask]]
    column_order = np.argsort(training_indices % classes.shape[1], kind="stable")
    training_rows = rows[np.searchsorted(sampled_indices, training_indices[column_order])]
    validation_rows = rows[np.searchsorted(sampled_indices, validation_indices)]
    return training_rows, validation_rows, _crop_preview(enhanced, classes)


def _load_class_image(task: PixelSamplingTask) -> Array:
    """Return the class index of every pixel, or `UNLABELLED`."""
    annotation = read_annotation(
        task.annotation,
        task.image_task.annotated_image,
        "objects" if task.class_indices is None else "marks",
        resized_shape=task.image_task.working_size,
    )
    if task.class_indices is None:
        classes = np.where(annotation.labels > 0, 0, 1)
        if task.crop_to_annotation:
            classes[~get_bounding_box_mask(annotation.labels > 0)] = UNLABELLED
        return classes
    labels, inverse = np.unique(annotation.labels, return_inverse=True)
    class_keys = get_annotation_classes(annotation)
    lookup = [task.class_indices[class_keys[label]] if label else UNLABELLED for label in labels]
    return np.array(lookup)[inverse]


def _choose_pixel_indices(classes: Array, task: PixelSamplingTask) -> tuple[Array, Array]:
    """Return the flat indices of the training pixels and of the validation pixels."""
    rng = np.random.default_rng(task.seed)
    labelled_indices = np.flatnonzero(classes != UNLABELLED)
    labelled_classes = classes.ravel()[labelled_indices]
    # Quotas are proportional to the square root of the area, so a rare class gets enough pixels.
    weights = np.sqrt(np.bincount(labelled_classes))
    quotas = np.ceil(task.training_count * weights / max(weights.sum(), 1)).astype(int)
    class_samples = [
        rng.permutation(labelled_indices[labelled_classes == class_index])[:quota]
        for class_index, quota in enumerate(quotas)
    ]
    training_indices = np.concatenate([labelled_indices[:0], *class_samples])
    return training_indices, rng.permutation(labelled_indices)[: task.validation_count]


def _crop_preview(enhanced: Array, classes: Array) -> PreviewCrop:
    """Crop both arrays around the median position of class 0, which is the objects."""
    positions = np.argwhere(classes == 0)
    centre = np.median(positions, axis=0).astype(int) if len(positions) else np.zeros(2, int)
    max_origin = np.maximum(np.array(classes.shape) - _PREVIEW_SIDE, 0)
    top, left = (centre - _PREVIEW_SIDE // 2).clip(0, max_origin)
    window = np.s_[top : top + _PREVIEW_SIDE, left : left + _PREVIEW_SIDE]
    return PreviewCrop(enhanced[window].copy(), classes[window].astype(np.int8))
