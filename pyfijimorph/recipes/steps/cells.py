"""The steps that apply a cell model, and the grading of cells by their type."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field as Constraints
from pydantic import FilePath

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import RecipeError
from pyfijimorph.core.feature_kinds import COUNT, FeatureKind
from pyfijimorph.core.overlays import CLASS_COLOURS
from pyfijimorph.io.outlines import CELL_TYPE, OBJECT_CLASS
from pyfijimorph.recipes.field import ClassImage, Field
from pyfijimorph.recipes.models import load_model
from pyfijimorph.recipes.registry import Fraction, Stage, StepContext, StepTraits, builtin_step
from pyfijimorph.segment.cells.classes import parse_classes
from pyfijimorph.segment.cells.preprocessing import InputFormat
from pyfijimorph.segment.illumination import balance_white
from pyfijimorph.segment.scale_bars import erase_mask, inpaint_mask

_TYPE_FEATURE_KINDS = {
    "Count": COUNT,
    "* count": COUNT,
    "* percent positive": FeatureKind("fraction", "* count"),
    "* H-score": FeatureKind("fraction", "* count"),
}


def prepare_cell_input(field: Field, input_format: InputFormat) -> Array:
    """Return the original image of `field` as a cell model of `input_format` receives it."""
    nuclear = inpaint_mask(field.original, field.get_scale_bar_mask())
    if input_format.is_colour and nuclear.ndim == 3:
        nuclear = balance_white(nuclear, field.get_stain_estimate().white)
    return input_format.prepare_input(nuclear, field.source.pixels, field.stated_range)


def _validate_model(parameters: Mapping[str, Any], _: StepContext) -> None:
    load_model("cells", parameters["model"])


@builtin_step(Stage.SEGMENT, StepTraits(check=_validate_model, classifies_objects=True))
def cells(
    field: Field,
    *,
    model: FilePath,
    threshold: Fraction = 0.15,
    zoom: Annotated[float, Constraints(ge=0.1, le=10)] | None = None,
) -> None:
    """Detect, outline and classify cells in the original image, with a model from `train-cells`.

    Args:
        model: A `cell_model.npz`.
        threshold: The confidence above which a cell is detected. A lower value finds more cells.
        zoom: The factor that rescales the image to the magnification of the training images. By
            default, it is the ratio of their pixel sizes, or 1 if either is unknown.
    """
    cell_model = load_model("cells", model)
    metadata = cell_model.metadata
    planes = prepare_cell_input(field, metadata.input_format)
    zoom = zoom or metadata.scale.compute_relative_zoom(field.pixel_size)
    field.labels, class_indices = cell_model.segment_cells(planes, zoom, threshold)
    erase_mask(field.labels, field.get_scale_bar_mask())
    field.class_image = ClassImage(class_indices, metadata.classes)


@builtin_step(Stage.MEASURE, StepTraits(feature_kinds=_TYPE_FEATURE_KINDS))
def cell_types(field: Field) -> None:
    """Add each cell's class from the step `cells` as the column `cell_type`, and count them."""
    if field.class_image is None:
        raise RecipeError("It needs the segmenter `cells`; pass --cell-model.")
    class_indices, names = field.class_image
    labels = field.measured_labels()
    is_object = labels > 0
    votes = np.zeros((labels.max() + 1, len(names) + 1), int)
    np.add.at(votes, (labels[is_object], class_indices[is_object] + 1), 1)
    classes = pd.Categorical.from_codes(votes[1:].argmax(axis=1) - 1, names)
    field.objects[CELL_TYPE] = field.objects[OBJECT_CLASS] = classes
    field.features["Count"] = len(classes)
    if {name.casefold() for name in names} != {"negative", "positive"}:
        field.features |= {f"{name} count": count for name, count in classes.value_counts().items()}
    entries = [f"{colour} is {name}" for colour, name in zip(CLASS_COLOURS, names, strict=False)]
    field.overlay_style.colours = CLASS_COLOURS
    field.overlay_style.legend = f"In the outlines, {', '.join(entries)}."


def apply_cell_types(field: Field, grades: Array) -> Array:
    """Combine measured `grades` with the classes that earlier steps have given the objects.

    Those classes are kept in the column `cell_type`, and each type gets the features
    "TYPE count", "TYPE percent positive" and "TYPE H-score".

    Args:
        field: The field whose objects are graded.
        grades: (objects,) integers from 0 to 3, or -1 for no grade.

    Returns:
        The grades for the whole sample's index. If a cell model's classes state grades, they
        override `grades`, and the cells of its other classes have none.
    """
    objects = field.objects
    if CELL_TYPE not in objects:
        if OBJECT_CLASS not in objects or field.overlay_style.positive_classes:  # a grade
            return grades
        objects[CELL_TYPE] = objects[OBJECT_CLASS]
    codes = objects[CELL_TYPE].cat.codes.to_numpy()
    type_names = list(objects[CELL_TYPE].cat.categories)
    is_in_index = np.ones(len(grades), bool)
    if field.class_image is not None:
        classes = parse_classes(type_names)
        type_names = [cell_class.cell_type for cell_class in classes]
        is_graded = np.array([cell_class.is_graded for cell_class in classes])
        limits = np.array([(cell_class.min_grade, cell_class.max_grade) for cell_class in classes])
        grades = np.where(is_graded[codes], grades.clip(*limits[codes].T), grades)
        if is_graded.any():
            is_in_index = is_graded[codes] & (codes >= 0)
    types = np.array([*type_names, ""])[codes]
    for name in filter(None, dict.fromkeys(type_names)):
        type_grades = pd.Series(grades[(types == name) & (grades >= 0)])
        field.features |= {
            f"{name} count": (types == name).sum(),
            f"{name} percent positive": 100 * (type_grades > 0).mean(),
            f"{name} H-score": 100 * type_grades.mean(),
        }
    return np.where(is_in_index, grades, -1)
