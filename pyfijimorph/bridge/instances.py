"""Conversion to and from Weka's `Instances`: doubles, with nominal values stored as indices."""

from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_java_array
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import TrainingPixels


class Dataset(NamedTuple):
    """A Weka table in picklable form."""

    names: list[str]
    nominal_values: list[list[str] | None]  # each attribute's nominal values; None if it is numeric
    values: Array  # (rows, attributes), NaN where missing; the class comes last


def to_instances(dataset: Dataset, relation: str = "pyfijimorph") -> Any:
    """Convert `dataset` to Java `Instances` whose last attribute is the class."""
    array_list = get_java_class("java.util.ArrayList")
    attribute_class = get_java_class("weka.core.Attribute")
    attributes = [
        attribute_class(name) if levels is None else attribute_class(name, array_list(levels))
        for name, levels in zip(dataset.names, dataset.nominal_values, strict=True)
    ]
    instances = get_java_class("weka.core.Instances")(
        relation, array_list(attributes), len(dataset.values)
    )
    instances.setClassIndex(len(attributes) - 1)
    if len(dataset.values):
        for row in to_java_array(np.ascontiguousarray(dataset.values, np.float64)):
            instances.add(get_java_class("weka.core.DenseInstance")(1.0, row))
    return instances


def from_instances(instances: Any) -> Dataset:
    """Convert Java `instances` to a `Dataset`."""
    attributes = [instances.attribute(i) for i in range(instances.numAttributes())]
    levels = [
        None
        if attribute.isNumeric()
        else [str(attribute.value(i)) for i in range(attribute.numValues())]
        for attribute in attributes
    ]
    values = np.array([instances.attributeToDoubleArray(i) for i in range(len(attributes))]).T
    return Dataset([str(attribute.name()) for attribute in attributes], levels, values)


def to_pixel_instances(pixels: TrainingPixels) -> Any:
    """Convert `pixels` to `Instances` whose relation name tells TWS the Hessian formula."""
    features, classes, rows, old_hessian = pixels
    current_relation = f"TWS-2D-v4.0.0-{'RGB' if 'Hue' in features else 'grayscale'}"
    levels: list[list[str] | None] = [*(None for _ in features), classes]
    dataset = Dataset([*features, "class"], levels, rows)
    return to_instances(dataset, "segment" if old_hessian else current_relation)
