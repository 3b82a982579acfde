"""Steps that assign a class to each object, and count the objects of each class."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field as Constraints
from pydantic import FilePath, NonNegativeFloat

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, require_value
from pyfijimorph.core.feature_kinds import COUNT, FeatureKind
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.overlays import CLASS_COLOURS, GRADE_COLOURS
from pyfijimorph.io.outlines import OBJECT_CLASS
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.models import load_model
from pyfijimorph.recipes.registry import Stage, StepContext, StepTraits, builtin_step
from pyfijimorph.recipes.steps.cells import apply_cell_types
from pyfijimorph.recipes.steps.fiji import check_pixel_model

_GRADES = ("Negative", "1+", "2+", "3+")
_PER_COUNT = FeatureKind("fraction", "Count")
_CLASS_KINDS = {"Count": COUNT, "* count": COUNT, "* %": _PER_COUNT}


def _check_classify(parameters: Mapping[str, Any], _: StepContext) -> None:
    thresholds = parameters["thresholds"]
    classes = parameters["classes"]
    is_increasing = (np.diff(thresholds) > 0).all()
    require_value(is_increasing, "classify.thresholds", "in increasing order", thresholds)
    class_count = len(thresholds) + 1
    require_value(
        len(set(classes)) == len(classes) == class_count,
        "classify.classes",
        f"{class_count} different names, one more than the thresholds",
        classes,
    )


def _check_positivity(parameters: Mapping[str, Any], context: StepContext) -> None:
    thresholds = [parameters[name] for name in ("weak", "moderate", "strong")]
    require_value(
        thresholds == sorted(thresholds),
        "positivity's weak, moderate and strong",
        "in increasing order",
        thresholds,
    )
    if not (
        context.has_cell_types or {"include", "exclude", "masks"} & {*context.annotation_roles}
    ):
        add_notice(
            "Nuclei of stroma and lymphocytes can count too, unless regions are given "
            "with `--include`, or a model from train-cells with --cell-model."
        )


@builtin_step(Stage.MEASURE, StepTraits(feature_kinds={"Count": COUNT}))
def count(field: Field) -> None:
    """Count the sample's objects, as the feature `Count`."""
    field.features["Count"] = field.measured_labels().max()


@builtin_step(
    Stage.MEASURE,
    StepTraits(
        check=_check_classify, feature_kinds=_CLASS_KINDS, thresholded_measure_parameter="measure"
    ),
)
def classify(
    field: Field,
    *,
    measure: str,
    thresholds: Annotated[tuple[float, ...], Constraints(min_length=1, max_length=20)],
    classes: tuple[str, ...] = ("Negative", "Positive"),
) -> None:
    """Classify each object by thresholds on a measure, and give each class's count and percentage.

    Args:
        measure: A column that an earlier step measured, such as "Mean C2".
        thresholds: Increasing limits, in the unit of `measure`. An object that equals a limit is
            in the higher class.
        classes: The class names from lowest to highest, one more than the thresholds.
    """
    _set_classes(field, _bin_objects(field, measure, thresholds), classes)


@builtin_step(Stage.MEASURE, StepTraits(check=check_pixel_model, feature_kinds=_CLASS_KINDS))
def classify_by_pixels(field: Field, *, model: FilePath) -> None:
    """Classify each object by the majority class of its pixels, and count the classes.

    Args:
        model: A Trainable Weka Segmentation `.model` file, which classifies the pixels.
    """
    labels = field.measured_labels()
    classifier = load_model("tws", model)
    pixel_classes = field.get_engine("tws").classify(field.in_8_bits(), classifier)
    votes = np.zeros((labels.max() + 1, len(classifier.classes)), int)
    is_object = labels > 0
    np.add.at(votes, (labels[is_object], pixel_classes[is_object]), 1)
    _set_classes(field, votes[1:].argmax(axis=1), classifier.classes)


@builtin_step(
    Stage.MEASURE,
    StepTraits(
        check=_check_positivity,
        feature_kinds={
            "Count": COUNT,
            "Positive": COUNT,
            "Percent positive": _PER_COUNT,
            "H-score": _PER_COUNT,
        },
        thresholded_measure_parameter="measure",
        summary_features=("Percent positive",),
    ),
)
def positivity(
    field: Field,
    *,
    measure: str = "DAB OD",
    weak: float = 0.2,
    moderate: float = 0.4,
    strong: float = 0.6,
    crosstalk: NonNegativeFloat = 0,
) -> None:
    """Grade each object as Negative, 1+, 2+ or 3+, and give the percent positive and H-score.

    Args:
        measure: The column to grade, which an earlier step measured.
        weak: The lowest value of 1+, in the unit of `measure`.
        moderate: The lowest value of 2+, in the unit of `measure`.
        strong: The lowest value of 3+, in the unit of `measure`.
        crosstalk: If `measure` is a DAB optical density, an object is negative while it is below
            this multiple of the haematoxylin's, since a dark counterstain leaks into it.
    """
    grades = _bin_objects(field, measure, (weak, moderate, strong))
    counterstain = measure.replace("DAB OD", "Haematoxylin OD")
    if crosstalk and counterstain != measure:
        dab, haematoxylin = field.measures([measure, counterstain]).to_numpy().T
        grades[dab < crosstalk * haematoxylin] = 0
    grades = apply_cell_types(field, grades)
    field.objects[OBJECT_CLASS] = pd.Categorical.from_codes(grades, _GRADES)
    valid_grades = pd.Series(grades[grades >= 0])
    is_positive = valid_grades > 0
    field.features |= {
        "Count": len(valid_grades),
        "Positive": is_positive.sum(),
        "Percent positive": 100 * is_positive.mean(),
        "H-score": 100 * valid_grades.mean(),
    }
    style = field.overlay_style
    style.colours = GRADE_COLOURS
    style.positive_classes = _GRADES[1:]
    style.caption = f"{is_positive.mean():.0%} positive" if len(valid_grades) else ""
    style.legend = (
        f"By {measure}, blue is negative, yellow is from {weak:g}, orange from {moderate:g} and "
        f"red from {strong:g}."
    )


def _bin_objects(field: Field, measure: str, thresholds: Sequence[float]) -> Array:
    """Return how many `thresholds` each object's `measure` reaches, or -1 where it is NaN."""
    values = field.measures([measure])[measure].to_numpy()
    return np.where(np.isnan(values), -1, np.searchsorted(thresholds, values, "right"))


def _set_classes(field: Field, codes: Array, names: Sequence[str]) -> None:
    """Set each object's class to `names[code]`, or to none for -1, and count the classes.

    If an earlier step has classified the objects, the two classes combine, as in "ER+: Ki67-".
    """
    classes = pd.Categorical.from_codes(codes, names)
    field.features["Count"] = len(codes)
    _count_classes(field, classes)
    if OBJECT_CLASS in field.objects:
        previous = field.objects[OBJECT_CLASS].array
        combined_codes = previous.codes.astype(int) * len(names) + codes
        combined_codes[previous.isna() | (codes < 0)] = -1
        names = [f"{first}: {second}" for first in previous.categories for second in names]
        classes = pd.Categorical.from_codes(combined_codes, names)
        _count_classes(field, classes)
    field.objects[OBJECT_CLASS] = classes
    entries = [f"{colour} is {name}" for colour, name in zip(CLASS_COLOURS, names, strict=False)]
    field.overlay_style.colours = CLASS_COLOURS
    field.overlay_style.legend = f"In the outlines, {', '.join(entries)}."


def _count_classes(field: Field, classes: pd.Categorical) -> None:
    """Add the features "NAME count" and "NAME %" for each category of `classes`."""
    counts = classes.value_counts()
    for name, percentage in (100 * counts / counts.sum()).items():
        if f"{name} count" in field.features:
            raise InputError(f"Two steps define the class {name}; give each different classes.")
        field.features |= {f"{name} count": counts[name], f"{name} %": percentage}
