"""Load the images and points that train a cell model, at the detector's scale."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array, get_bounding_box_mask
from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.execute.cell_inputs import detect_input_format, load_cell_input
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.jobs.ground_truth import is_window_coverage
from pyfijimorph.options.types import Coverage
from pyfijimorph.segment.cells.classes import parse_classes
from pyfijimorph.segment.cells.model import MAX_CLASS_COUNT, CellMetadata, CellPoints
from pyfijimorph.segment.cells.preprocessing import InputFormat
from pyfijimorph.segment.nuclei.network import NucleiNetwork
from pyfijimorph.training.cell_crops import NUCLEUS_RADIUS, PointImage
from pyfijimorph.training.cell_scale import ScaleSample, estimate_cell_scale

_SCALE_SAMPLE_SIZE = 8  # images


class CellDataset(NamedTuple):
    """The training data of a cell model.

    Attributes:
        metadata: The metadata of the model that it trains.
        images: The annotated images by name, at the detector's scale.
        tasks: The task that reads each image.
    """

    metadata: CellMetadata
    images: dict[str, PointImage]
    tasks: dict[str, ImageTask]


def load_cell_dataset(
    batch: ImageBatch, points: pd.DataFrame, network: NucleiNetwork, coverage: Coverage
) -> CellDataset:
    """Read the images of `batch`, and rescale them and their `points` for the detector.

    Args:
        batch: The annotated images.
        points: The columns `image`, `x`, `y` and `class`, in the stored images' pixels.
        network: The nuclei network, which measures the size of the cells.
        coverage: Which part of an image its points cover, if there are no `include` regions.

    Raises:
        InputError: If there are too many classes, or the images are of different kinds.
    """
    study = batch.study
    tasks = batch.create_tasks(study.recipe)
    classes = _list_classes(points["class"])
    points = points.assign(code=pd.Categorical(points["class"], classes).codes.astype(int))
    cells = {name: _select_cells(points, name) for name in tasks}
    input_format = _merge_formats(dict(batch.run_tasks(detect_input_format, tasks, "Checking")))
    pixel_sizes = [task.pixel_size for task in tasks.values() if task.pixel_size]
    pixel_size = float(np.median(pixel_sizes)) if pixel_sizes else None

    def load_images(names: list[str], zoom: float) -> dict[str, PointImage]:
        load_input = partial(load_cell_input, input_format, pixel_size, zoom)
        inputs = dict(batch.run_tasks(load_input, {name: tasks[name] for name in names}, "Reading"))
        return {name: _attach_cells(*inputs[name], cells[name], tasks[name]) for name in names}

    names = sorted(tasks, key=lambda name: study.get_file_hash(study.images[name]))
    sample_names = [name for name in names if len(cells[name].positions)][:_SCALE_SAMPLE_SIZE]
    samples = [
        ScaleSample(image.planes[..., :3], image.cells.positions)
        for image in load_images(sample_names, 1).values()
    ]
    scale = estimate_cell_scale(network, samples, pixel_size)
    images = load_images(names, scale.detector_zoom)
    windows = (_compute_window(image) for image in images.values())
    if "include" not in study.companions and is_window_coverage(coverage, windows):
        images = {
            name: image._replace(mask=image.mask & _compute_window(image))
            for name, image in images.items()
        }
    metadata = CellMetadata(
        classes=classes,
        input_format=input_format,
        scale=scale,
        trained_on=[study.get_file_hash(study.images[name]) for name in names],
    )
    return CellDataset(metadata, images, tasks)


def _list_classes(point_classes: pd.Series) -> list[str]:
    """Return the distinct classes, sorted by cell type and then by grade."""
    names = sorted(point_classes.unique())
    require_value(
        len(names) <= MAX_CLASS_COUNT,
        "The number of classes",
        f"at most {MAX_CLASS_COUNT}",
        f"{len(names)}: {format_list(names)}",
    )
    return [name for _, name in sorted(zip(parse_classes(names), names, strict=True))]


def _select_cells(points: pd.DataFrame, name: str) -> CellPoints:
    """Return the points of the image `name`, each at the centre of its pixel."""
    rows = points[points["image"] == name]
    return CellPoints(np.floor(rows[["x", "y"]].to_numpy(float)) + 0.5, rows["code"].to_numpy())


def _merge_formats(formats: Mapping[str, InputFormat]) -> InputFormat:
    """Return the common format of all images, with the highest maximum of each marker."""
    examples = {formats[name].description: name for name in sorted(formats, reverse=True)}
    if len(examples) > 1:
        kinds = "; ".join(f"{name} is {description}" for description, name in examples.items())
        raise InputError(f"The images must be of one kind, but {kinds}.")
    maxima = np.max([image_format.marker_maxima for image_format in formats.values()], axis=0)
    return next(iter(formats.values())).model_copy(update={"marker_maxima": maxima.tolist()})


def _attach_cells(planes: Array, mask: Array, cells: CellPoints, task: ImageTask) -> PointImage:
    """Convert `cells` from the stored image's pixels to those of `planes`."""
    factors = np.divide(mask.shape, task.size)[::-1]
    return PointImage(planes, mask, cells._replace(positions=cells.positions * factors))


def _compute_window(image: PointImage) -> Array:
    """Return the mask of the bounding box of the annotated nuclei."""
    corners = np.zeros(image.mask.shape, bool)
    for offset in (-NUCLEUS_RADIUS, NUCLEUS_RADIUS):
        pixels = (image.cells.positions + offset).astype(int)
        columns, rows = pixels.clip(0, np.array(corners.shape[::-1]) - 1).T
        corners[rows, columns] = True
    return get_bounding_box_mask(corners)
