"""The cell model, and its file: plain arrays in an .npz, with no pickle and no executable code.

One U-Net predicts a heat map of the cells' centres and a class score for each pixel. A second, the
nuclei network, supplies the outlines.
"""

import io
import zipfile
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from pyfijimorph.core.arrays import Array, expand_window, list_tiles, rescale_image
from pyfijimorph.core.errors import InputError, check_format
from pyfijimorph.segment.cells.outlines import outline_cells
from pyfijimorph.segment.cells.preprocessing import PADDING_VALUE, InputFormat
from pyfijimorph.segment.nuclei.architecture import SIZE_MULTIPLE
from pyfijimorph.segment.nuclei.network import NucleiNetwork
from pyfijimorph.segment.nuclei.runtime import compile_network
from pyfijimorph.segment.nuclei.weights import NetworkWeights

FORMAT = 1
MAX_CLASS_COUNT = 50
DEFAULT_THRESHOLD = 0.15
_MAX_UNCOMPRESSED_BYTES = 2**28
_TILE_SHAPE = (1024, 1024)
# In pixels of the detector's input.
_HALO = 112  # covers the receptive field
_SMOOTHING_SIGMA = 1
_PEAK_WINDOW = 5

Zoom = Annotated[float, Field(ge=0.02, le=8)]


class CellScale(BaseModel):
    """The size of the cells in the training images.

    Attributes:
        pixel_size: µm per pixel, or None if the images had no scale.
        radius: The median radius of the nuclei, in pixels.
        detector_zoom: The factor by which an image is rescaled for detection.
        outline_zoom: The factor by which it is rescaled for the nuclei network.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    pixel_size: PositiveFloat | None
    radius: PositiveFloat
    detector_zoom: Zoom
    outline_zoom: Zoom

    def compute_relative_zoom(self, pixel_size: float | None) -> float:
        """Return the factor that rescales an image of `pixel_size` to this scale; 1 if unknown."""
        return pixel_size / self.pixel_size if pixel_size and self.pixel_size else 1


class CellMetadata(BaseModel):
    """The JSON part of a model file.

    Attributes:
        classes: The class names, in the order of the detector's outputs.
        input_format: The kind of image that the model takes.
        scale: The size of the cells.
        trained_on: The hashes of the training image files.
    """

    classes: Annotated[list[str], Field(min_length=1, max_length=MAX_CLASS_COUNT)]
    input_format: InputFormat
    scale: CellScale
    trained_on: list[str]


class CellPoints(NamedTuple):
    """Cells as points.

    Attributes:
        positions: (N, 2) float x and y in pixels. The centre of the first pixel is (0.5, 0.5).
        class_indices: (N,) integers.
    """

    positions: Array
    class_indices: Array

    def select_inside(self, mask: Array) -> "CellPoints":
        """Return the cells whose positions are in the (H, W) bool `mask`."""
        columns, rows = self.positions.astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T
        is_inside = mask[rows, columns]
        return CellPoints(self.positions[is_inside], self.class_indices[is_inside])


class CellModel:
    """Detects, classifies and outlines cells.

    Args:
        metadata: The classes, the input format and the scale.
        detector_arrays: The detector's weights and biases, as in `NetworkWeights.arrays`.
        outline_network: The nuclei network.
    """

    def __init__(
        self,
        metadata: CellMetadata,
        detector_arrays: Mapping[str, Array],
        outline_network: NucleiNetwork,
    ) -> None:
        self.metadata = metadata
        self.trained_on = metadata.trained_on
        self._detector_arrays = dict(detector_arrays)
        self._outline_network = outline_network

    def to_bytes(self) -> bytes:
        """Serialise in the current format."""
        detector = NetworkWeights(self._detector_arrays, [], "")
        buffer = io.BytesIO()
        np.savez(
            buffer,
            cell_model_format=FORMAT,
            metadata=np.frombuffer(self.metadata.model_dump_json().encode(), np.uint8),
            detector=np.frombuffer(detector.to_bytes(), np.uint8),
            outline_network=np.frombuffer(self._outline_network.weights.to_bytes(), np.uint8),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        """Parse a model file and test its networks; `name` identifies it in error messages.

        Raises:
            InputError: If `content` is not a cell model of a supported format.
        """
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                    raise InputError(f"{name} unpacks to over {_MAX_UNCOMPRESSED_BYTES >> 20} MB.")
            with np.load(io.BytesIO(content)) as stored:
                check_format(name, int(stored["cell_model_format"]), FORMAT)
                model = cls(
                    CellMetadata.model_validate_json(stored["metadata"].tobytes()),
                    NetworkWeights.from_bytes(stored["detector"].tobytes(), name).arrays,
                    NucleiNetwork(stored["outline_network"].tobytes(), name),
                )
            plane_count = 3 + len(model.metadata.input_format.marker_maxima)
            model._predict_maps(np.zeros((1, 1, plane_count), np.uint8))
            model._outline_network.validate()
        except (InputError, ImportError):
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise InputError(f"{name} is not a cell model from train-cells.") from error
        return model

    def detect_cells(
        self, planes: Array, zoom: float = 1, threshold: float = DEFAULT_THRESHOLD
    ) -> CellPoints:
        """Find the centre and the class of each cell.

        Args:
            planes: (H, W, planes) uint8, from `InputFormat.prepare_input`.
            zoom: The factor that rescales `planes` to the scale of the training images.
            threshold: The lowest peak of the heat map, from 0 to 1, that is a cell.
        """
        zoomed = rescale_image(planes, zoom * self.metadata.scale.detector_zoom)
        positions = []
        class_indices = []
        for tile in list_tiles(zoomed.shape, _TILE_SHAPE):
            window, inner = expand_window(tile, _HALO, zoomed.shape)
            maps = self._predict_maps(zoomed[window])
            rows, columns = np.nonzero(_find_peaks(maps[0], threshold)[inner])
            positions.append(np.c_[columns + tile[1].start, rows + tile[0].start] + 0.5)
            class_indices.append(maps[1:, *inner][:, rows, columns].argmax(axis=0))
        factors = np.divide(planes.shape[1::-1], zoomed.shape[1::-1])
        return CellPoints(np.vstack(positions) * factors, np.concatenate(class_indices))

    def segment_cells(
        self, planes: Array, zoom: float = 1, threshold: float = DEFAULT_THRESHOLD
    ) -> tuple[Array, Array]:
        """Outline and classify the cells. The arguments are those of `detect_cells`.

        Returns:
            The (H, W) int32 label image of the nuclei; and the (H, W) int8 class index of the cell
            at or nearest to each pixel, which is -1 if the image has no cell.
        """
        scale = self.metadata.scale
        cells = self.detect_cells(planes, zoom, threshold)
        nuclei = self._outline_network.segment_nuclei(planes[..., :3], zoom * scale.outline_zoom)
        labels, nearest_cells = outline_cells(nuclei, cells.positions, scale.radius / zoom)
        return labels, np.r_[-1, cells.class_indices].astype(np.int8)[nearest_cells]

    def _predict_maps(self, planes: Array) -> Array:
        """Return (1 + classes, H, W) float32 logits, averaged over the image's four reflections."""
        height, width = planes.shape[:2]
        margin = SIZE_MULTIPLE // 2
        padding = [(margin, margin + -length % SIZE_MULTIPLE) for length in (height, width)]
        padded = np.pad(planes, [*padding, (0, 0)], constant_values=PADDING_VALUE)
        maps = np.zeros((1 + len(self.metadata.classes), *padded.shape[:2]), np.float32)
        for axes in ((), (0,), (1,), (0, 1)):
            reflected_maps = self._run_detector(np.flip(padded, axes))
            maps += np.flip(reflected_maps, tuple(axis + 1 for axis in axes))
        return maps[:, margin : margin + height, margin : margin + width] / 4

    @cached_property
    def _run_detector(self) -> Callable[[Array], Array]:
        return compile_network(self._detector_arrays)


def _find_peaks(logits: Array, threshold: float) -> Array:
    """Return the (H, W) bool mask of the heat map's local maxima above `threshold`."""
    heat_map = scipy.ndimage.gaussian_filter(scipy.special.expit(logits), _SMOOTHING_SIGMA)
    is_maximum = heat_map == scipy.ndimage.maximum_filter(heat_map, _PEAK_WINDOW)
    return is_maximum & (heat_map > threshold)
