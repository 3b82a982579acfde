"""Applying steps to objects that a user drew, which keep their outlines and may overlap.

A label image can't hold overlapping objects. A step that reads the pixels of objects therefore
runs once for each layer of objects that don't overlap, and the results are merged.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.overlaps import draw_objects, iter_layers, iter_occluded_layers
from pyfijimorph.core.pixel_runs import Region
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import Stage, StepTraits

StepFunction = Callable[[Field], object]


def apply_to_drawn_objects(
    field: Field, function: StepFunction, stage: Stage, traits: StepTraits | None
) -> object:
    """Run the step `function` on `field`, and return its return value.

    Args:
        field: A field whose objects may be drawn. If they aren't, the step simply runs.
        function: The step, bound to its parameters.
        stage: Its stage.
        traits: Its traits, or None for a user-defined step.
    """
    is_filter = bool(traits and traits.selects_objects)
    if stage == Stage.REFINE and traits and field.keeps_outlines and not is_filter:
        return None
    if not field.has_drawn_objects:
        return function(field)
    if stage == Stage.REFINE or is_filter:
        has_overlaps = bool(field.occluded)
        return_value = _replace_objects(field, function, is_filter=is_filter)
        if has_overlaps and traits and traits.summarise_objects:
            traits.summarise_objects(field)
        return return_value
    if field.occluded and traits and not (traits.produces_features or traits.compares_objects):
        return _measure_objects(field, function)
    return function(field)


def _replace_objects(field: Field, function: StepFunction, *, is_filter: bool) -> object:
    """Run a step that changes the objects on each layer, and draw the results together."""
    objects: list[Region] = []
    tables = []
    return_value = None
    for index, layer in enumerate(iter_layers(field.labels, field.occluded)):
        layer_field = field.isolate_layer(layer) if index else field
        layer_field.set_drawn_objects(layer, {})
        return_value = function(layer_field)
        labels = layer_field.labels if is_filter else layer_field.found()
        boxes = scipy.ndimage.find_objects(labels)
        objects += [Region(box, labels[box] == label) for label, box in enumerate(boxes, 1)]
        tables.append(layer_field.objects)
        if index:
            for name, count in layer_field.counts.items():
                field.counts[name] = field.counts.get(name, 0) + count
    labels, occluded = draw_objects(objects, field.labels.shape)
    field.set_drawn_objects(labels, occluded)
    if not field.objects.columns.empty:
        rows = _map_labels(field.labels, labels) - 1
        table = pd.concat([table for table in tables if len(table)] or tables[:1]).iloc[rows]
        field.objects = table.set_axis(pd.RangeIndex(1, len(rows) + 1, name=table.index.name))
    return return_value


def _measure_objects(field: Field, function: StepFunction) -> object:
    """Run a step that measures each object, and measure the occluded objects again, complete."""
    field.measured_labels()
    previous_table = field.objects.copy()
    return_value = function(field)
    for layer in iter_occluded_layers(field.occluded, field.labels.shape):
        layer_field = field.isolate_layer(layer)
        labels = _map_labels(layer_field.labels, layer)
        layer_field.objects = previous_table.loc[labels].set_axis(range(1, len(labels) + 1))
        function(layer_field)
        for column, values in layer_field.objects.select_dtypes("number").items():
            merged = field.objects[column].to_numpy(float, copy=True)
            merged[labels - 1] = values
            field.objects[column] = merged
    return return_value


def _map_labels(labels: Array, other_labels: Array) -> Array:
    """Return the value of `other_labels` under each object of the consecutive `labels`."""
    values = np.zeros(labels.max() + 1, int)
    is_object = labels > 0
    values[labels[is_object]] = other_labels[is_object]
    return values[1:]
