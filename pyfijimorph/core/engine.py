"""The engine interface: Fiji's plugins as functions of arrays.

Arguments are validated here, so that both engines accept and reject the same inputs.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array, split_channels, validate_image
from pyfijimorph.core.errors import StepError, require_value

if TYPE_CHECKING:
    from pyfijimorph.embedded.pixel_classifier import PixelClassifier

UNKNOWN, FOREGROUND, BACKGROUND = 0, 1, 2  # SIOX seed values


class TrainingPixels(NamedTuple):
    """Labelled pixel features for training a Trainable Weka Segmentation (TWS) classifier."""

    features: list[str]
    classes: list[str]
    rows: Array  # (pixels, features + 1); the last column is the class index
    old_hessian: bool = False


class Engine(ABC):
    """Runs Fiji's plugins, either in a real Fiji or as the embedded implementations."""

    old_hessian = False  # whether Hessian features use the formula of TWS before 3.2.35

    @abstractmethod
    def _run_plugin(self, name: str, *args: Any) -> Array:
        """Run the plugin `name` on validated arguments."""

    @abstractmethod
    def classify(self, image: Array, model: "PixelClassifier") -> Array:
        """Apply the TWS `model` to a uint8 `image`, and return (H, W) uint8 class indices."""

    @abstractmethod
    def compute_pixel_features(self, image: Array, where: Array) -> Array:
        """Return (pixels, features) default TWS features within the mask `where`, row-major."""

    @abstractmethod
    def get_runner_name(self, plugin: str) -> str:
        """Return the implementation that runs `plugin`: "embedded" or "fiji"."""

    def clahe(
        self,
        image: Array,
        *,
        block_size: int = 127,
        bins: int = 256,
        max_slope: float = 3.0,
        fast: bool = True,
    ) -> Array:
        """Apply Fiji's Enhance Local Contrast (CLAHE) to a grey or RGB image.

        As in Fiji 2.16, the fast variant leaves the last row and column unchanged.

        Args:
            image: (H, W) or (H, W, 3) uint8.
            block_size: The side in pixels of the region whose histogram is equalised, 3 to 4095.
            bins: The number of histogram bins, 2 to 256.
            max_slope: The contrast limit, 1 to 100; 1 leaves the image unchanged.
            fast: The plugin's "fast (less accurate)" option.

        Returns:
            A uint8 array with the shape of `image`.

        Raises:
            InputError: If an array has another shape or dtype, or a parameter is out of range.
        """
        image = validate_image(image)
        _require_integer("block_size", block_size, 3, 4095)
        _require_integer("bins", bins, 2, 256)
        require_value(1 <= max_slope <= 100, "max_slope", "from 1 to 100", max_slope)
        shorter_side = min(image.shape[:2])
        require_value(
            not fast or block_size <= 2 * shorter_side,
            "block_size",
            f"at most twice the image's shorter side of {shorter_side} px for fast CLAHE",
            block_size,
        )
        radius = int(block_size - 1) // 2
        return self._run_plugin("clahe", image, radius, int(bins), float(max_slope), bool(fast))

    def bilateral(self, image: Array, *, spatial_radius: int = 3, range_radius: int = 50) -> Array:
        """Apply Fiji's Bilateral Filter to each channel of an image.

        Args:
            image: (H, W) or (H, W, 3) uint8.
            spatial_radius: The smoothing radius in pixels, 0 to 100.
            range_radius: The largest grey-level difference that is smoothed across, 0 to 1000.

        Returns:
            A uint8 array with the shape of `image`.

        Raises:
            InputError: If an array has another shape or dtype, or a parameter is out of range.
        """
        image = validate_image(image)
        _require_integer("spatial_radius", spatial_radius, 0, 100)
        _require_integer("range_radius", range_radius, 0, 1000)
        planes = [
            self._run_plugin("bilateral", plane, int(spatial_radius), int(range_radius))
            for plane in split_channels(image)
        ]
        return np.dstack(planes).reshape(image.shape)

    def mixture_modeling(self, grey: Array) -> Array:
        """Threshold a grey image with the Mixture Modeling plugin.

        Args:
            grey: (H, W) uint8.

        Returns:
            (H, W) bool, True above the threshold.

        Raises:
            InputError: If `grey` has another shape or dtype.
            StepError: If no mixture fits, in which case the plugin itself thresholds at 0.
        """
        grey = validate_image(grey, "grey")
        mask = self._run_plugin("mixture_modeling", grey)
        if not grey[~mask].any():
            raise StepError(
                "Mixture Modeling could not fit two Gaussians to the histogram (threshold 0); "
                "try another channel or segmenter."
            )
        return mask

    def rats(
        self,
        grey: Array,
        *,
        noise: float = 25,
        lambda_factor: float = 3,
        min_leaf: int | None = None,
    ) -> Array:
        """Threshold a grey image by Robust Automatic Threshold Selection (RATS).

        Args:
            grey: (H, W) uint8, at least 2×2.
            noise: The standard deviation of the noise, in grey levels.
            lambda_factor: Gradients below this multiple of `noise` are ignored.
            min_leaf: The smallest block's side in pixels. By default, a fifth of the shorter side.

        Returns:
            (H, W) bool, True above the local threshold.

        Raises:
            InputError: If an array has another shape or dtype, or a parameter is out of range.
        """
        grey = validate_image(grey, "grey")
        shorter_side = min(grey.shape)
        leaf_size = max(shorter_side // 5, 1) if min_leaf is None else min_leaf
        require_value(
            shorter_side >= 2, "The image", "at least 2 px high and wide for RATS", grey.shape
        )
        _require_integer("min_leaf", leaf_size, 1, shorter_side // 2)
        require_value(noise >= 0, "noise", "0 or more", noise)
        require_value(lambda_factor >= 0, "lambda_factor", "0 or more", lambda_factor)
        return self._run_plugin("rats", grey, float(noise), float(lambda_factor), int(leaf_size))

    def siox(
        self, rgb: Array, seeds: Array, *, smoothing: int = 6, size_factor: float = 0.0
    ) -> Array:
        """Extract the foreground of an RGB image with SIOX.

        Args:
            rgb: (H, W, 3) uint8.
            seeds: (H, W), where 0 is unknown, 1 foreground and 2 background. Both 1 and 2 must
                occur.
            smoothing: The number of outline smoothing passes, 0 to 100.
            size_factor: A component is kept if it touches a foreground seed, or is at least
                1/`size_factor` the size of the largest. The plugin's "allow multiple components"
                is 4, and `math.inf` keeps every component.

        Returns:
            (H, W) bool, True for the foreground.

        Raises:
            InputError: If an array has another shape or dtype, or a parameter is out of range.
        """
        rgb = validate_image(rgb, "rgb")
        seeds = np.asarray(seeds)
        require_value(
            seeds.shape == rgb.shape[:2], "seeds", f"of shape {rgb.shape[:2]}", seeds.shape
        )
        seed_values = set(np.unique_values(seeds).tolist())
        require_value(
            seed_values - {UNKNOWN} == {FOREGROUND, BACKGROUND},
            "seeds",
            "0 (unknown), 1 (foreground) and 2 (background), with some of both 1 and 2",
            sorted(seed_values)[:5],
        )
        _require_integer("smoothing", smoothing, 0, 100)
        require_value(size_factor >= 0, "size_factor", "0 or more", size_factor)
        return self._run_plugin(
            "siox", rgb, seeds.astype(np.uint8), int(smoothing), float(size_factor)
        )


def _require_integer(name: str, value: float, minimum: int, maximum: int) -> None:
    is_valid = minimum <= value <= maximum and value == int(value)
    require_value(is_valid, name, f"an integer from {minimum} to {maximum}", value)
