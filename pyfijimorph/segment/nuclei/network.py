"""Tiled inference with the nuclei U-Net. `training/train_network.py` trains the bundled weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from pyfijimorph.core.arrays import Array, expand_window, list_tiles, rescale_image, resize_labels
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.nuclei import instances
from pyfijimorph.segment.nuclei.architecture import HEAD, SIZE_MULTIPLE
from pyfijimorph.segment.nuclei.runtime import compile_network
from pyfijimorph.segment.nuclei.weights import NetworkWeights

_TILE_SHAPE = (1024, 1024)
_HALO = 112  # px; covers the receptive field, so tiling does not change the maps


class NucleiNetwork:
    """A U-Net that segments nuclei.

    Attributes:
        weights: The contents of the network's file.
        trained_on: The hashes of its training images.
        is_legacy: Whether it is of format 1: trained on H&E only, and without offset maps.
    """

    def __init__(self, content: bytes, name: str) -> None:
        """Parse the bytes of a network file; `name` identifies the file in error messages.

        Raises:
            InputError: If `content` is not a network file of a supported format.
        """
        self._name = name
        with self._translate_errors():
            self.weights = NetworkWeights.from_bytes(content, name)
            self._map_count = len(self.weights.arrays[f"{HEAD}.bias"]) // 4
        self.trained_on = self.weights.trained_on
        self.is_legacy = self._map_count == 2

    def validate(self) -> None:
        """Run the network on a small image, to verify that its layers' shapes are compatible.

        Raises:
            InputError: If inference fails or returns an unexpected shape.
        """
        size = (SIZE_MULTIPLE, 2 * SIZE_MULTIPLE)
        with self._translate_errors():
            shape = self._run_inference(np.zeros((*size, 3), np.uint8)).shape
            if self._map_count not in (2, 4) or shape != (self._map_count, *size):
                raise ValueError(f"Expected 2 or 4 maps of size {size}; got shape {shape}.")

    def predict_maps(self, rgb: Array) -> Array:
        """Predict the maps of `compute_target_maps` for an (H, W, 3) uint8 image.

        Returns:
            (4, H, W) float32, of which the first two maps are logits. A legacy network returns
            only those two.
        """
        maps = np.empty((self._map_count, *rgb.shape[:2]), np.float32)
        self._predict_tiles(rgb, lambda tile_maps: tile_maps, maps)
        return maps

    def segment_nuclei(self, rgb: Array, zoom: float = 1, threshold: float = 0.5) -> Array:
        """Segment the nuclei of an image.

        Args:
            rgb: (H, W, 3) uint8, from `prepare_network_input`.
            zoom: The factor by which `rgb` is rescaled for inference.
            threshold: The foreground probability above which a pixel belongs to a nucleus.

        Returns:
            (H, W) int32 labels, not necessarily consecutive.
        """
        zoomed = rescale_image(rgb, zoom)
        if self.is_legacy:
            labels = instances.label_from_distance(self.predict_maps(zoomed), threshold)
        else:  # `label_from_offsets`, with the float maps of only one tile in memory
            masks = np.empty((3, *zoomed.shape[:2]), bool)
            compute_masks = partial(
                instances.compute_masks,
                threshold=threshold,
                min_peak_distance=self.weights.min_peak_distance,
            )
            self._predict_tiles(zoomed, compute_masks, masks)
            labels = instances.label_from_masks(*masks)
        return resize_labels(labels, rgb.shape[:2])

    def _predict_tiles(self, rgb: Array, transform: Callable[[Array], Array], out: Array) -> None:
        """Write `transform` of each tile's maps into the (planes, H, W) array `out`."""
        for tile in list_tiles(rgb.shape, _TILE_SHAPE):
            window, inner = expand_window(tile, _HALO, rgb.shape)
            height, width = rgb[window].shape[:2]
            padding = ((0, -height % SIZE_MULTIPLE), (0, -width % SIZE_MULTIPLE), (0, 0))
            maps = self._run_inference(np.pad(rgb[window], padding, "symmetric"))
            out[:, *tile] = transform(maps[:, :height, :width])[:, *inner]

    @cached_property
    def _run_inference(self) -> Callable[[Array], Array]:
        return compile_network(self.weights.arrays)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert any failure to parse or run the file into an `InputError`."""
        try:
            yield
        except (InputError, ImportError):
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise InputError(f"{self._name} is not a nuclei network.") from error
