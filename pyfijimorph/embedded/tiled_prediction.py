"""Tile-by-tile feature extraction and random-forest prediction for a whole image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyfijimorph.core.arrays import Array, Window, list_tiles
from pyfijimorph.embedded.bitset_inference import UNDECIDED, predict_quantized
from pyfijimorph.embedded.exact_inference import predict_probabilities
from pyfijimorph.embedded.feature_names import Feature
from pyfijimorph.embedded.jit import map_in_threads
from pyfijimorph.embedded.model_file import Forest
from pyfijimorph.embedded.pixel_features import RGB_VALUE_LUT, TILE_SHAPE, compute_tile_features
from pyfijimorph.embedded.quantized_forest import QuantizedForest, compute_ranks, quantize_forest


@dataclass(frozen=True)
class TiledPredictor:
    """A forest together with the features that it was trained on.

    Attributes:
        forest: The trees.
        features: The forest's input features, in column order.
        is_rgb: Whether the model takes RGB images.
        legacy_hessian: Whether to use the eigenvalue formula of TWS before 3.2.35.
    """

    forest: Forest
    features: list[Feature]
    is_rgb: bool
    legacy_hessian: bool

    def predict_classes(self, image: Array) -> Array:
        """Return the (H, W) uint8 class indices of the uint8 `image`.

        Bitset inference classifies nearly all pixels; exact inference classifies the near-ties.
        """
        quantized = self._quantized_forest
        rgb_values = np.broadcast_to(RGB_VALUE_LUT, (len(self.features), len(RGB_VALUE_LUT)))
        rgb_rank_lut = compute_ranks(quantized, rgb_values)

        def classify_tile(planes: Array) -> Array:
            if self.is_rgb:
                classes = predict_quantized(quantized, planes, rgb_rank_lut)
            else:
                # Float features have no small set of values, so a pixel's index is its code.
                codes = np.broadcast_to(np.arange(planes.shape[1], dtype=np.uint32), planes.shape)
                classes = predict_quantized(quantized, codes, compute_ranks(quantized, planes))
            undecided = np.flatnonzero(classes == UNDECIDED)
            classes[undecided] = self.classify_values(self._decode_values(planes[:, undecided]))
            return classes

        return self._map_tiles(image, classify_tile, np.empty(image.shape[:2], np.uint8))

    def predict_probability_maps(self, image: Array) -> Array:
        """Return the (H, W, classes) float32 class probabilities of the uint8 `image`."""

        def predict_tile(planes: Array) -> Array:
            return predict_probabilities(self.forest, self._decode_values(planes))

        out = np.empty((*image.shape[:2], self.forest.votes.shape[1]), np.float32)
        return self._map_tiles(image, predict_tile, out)

    def classify_values(self, values: Array) -> Array:
        """Return the class index of every column of the (features, pixels) array `values`."""
        return predict_probabilities(self.forest, values).argmax(axis=1)

    @cached_property
    def _quantized_forest(self) -> QuantizedForest:
        possible_values = RGB_VALUE_LUT if self.is_rgb else None
        return quantize_forest(self.forest, len(self.features), possible_values)

    def _decode_values(self, planes: Array) -> Array:
        """Convert the output of `compute_tile_features` to the values that Weka receives."""
        return RGB_VALUE_LUT[planes] if self.is_rgb else planes

    def _map_tiles(self, image: Array, predict: Callable[[Array], Array], out: Array) -> Array:
        """Fill `out` by calling `predict` on the (features, pixels) array of every tile."""

        def process_tile(tile: Window) -> None:
            planes = compute_tile_features(image, tile, self.features, self.legacy_hessian)
            predictions = predict(planes.reshape(len(planes), -1))
            out[tile] = predictions.reshape(out[tile].shape)

        map_in_threads(process_tile, list_tiles(image.shape, TILE_SHAPE))
        return out
