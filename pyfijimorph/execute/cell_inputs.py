"""Reading the training images of a cell model. Runs in a worker."""

import numpy as np

from pyfijimorph.core.arrays import Array, rescale_image, resize_labels
from pyfijimorph.execute.image_processing import load_field
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.recipes.steps.cells import prepare_cell_input
from pyfijimorph.segment.cells.preprocessing import InputFormat


def detect_input_format(task: ImageTask) -> InputFormat:
    """Return the kind of image that `task` reads."""
    field = load_field(task)
    return InputFormat.from_image(field.original, field.source.pixels, field.stated_range)


def load_cell_input(
    input_format: InputFormat, pixel_size: float | None, zoom: float, task: ImageTask
) -> tuple[Array, Array]:
    """Read the image of `task`, resampled to `pixel_size` µm if given, and then by `zoom`.

    Returns:
        The (H, W, planes) uint8 network input, and the (H, W) bool mask of its regions.
    """
    field = load_field(task)
    if pixel_size and field.pixel_size:
        zoom *= field.pixel_size / pixel_size
    planes = rescale_image(prepare_cell_input(field, input_format), zoom)
    shape = planes.shape[:2]
    mask = np.ones(shape, bool) if field.region is None else resize_labels(field.region, shape)
    return planes, mask
