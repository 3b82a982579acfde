"""The engine that runs the real plugins, in headless Fiji."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pyfijimorph.bridge import fiji_plugins, fiji_startup, weka
from pyfijimorph.bridge.fiji_errors import call_plugin
from pyfijimorph.bridge.fiji_installation import locate_fiji
from pyfijimorph.bridge.macros.runner import MacroRunner
from pyfijimorph.core.arrays import Array, validate_image
from pyfijimorph.core.engine import Engine, TrainingPixels
from pyfijimorph.core.errors import SetupError, StepError
from pyfijimorph.core.worker import Worker
from pyfijimorph.embedded.engine import EMBEDDED

if TYPE_CHECKING:
    from pyfijimorph.embedded.pixel_classifier import PixelClassifier


class Fiji(Engine):
    """Headless Fiji in a separate process. Use it as a context manager, or call `close`.

    Args:
        path: Fiji's directory, or a version such as "2.16.0".
        share: The fraction of the machine's cores and memory that Fiji may use.

    Raises:
        SetupError: If `path` is not a Fiji, or Fiji fails to start.
    """

    def __init__(self, path: str | os.PathLike[str], *, share: float = 1.0) -> None:
        self.location = locate_fiji(path)
        self._worker = Worker("Fiji", partial(fiji_startup.start_fiji, self.location, share))
        self.macros = MacroRunner(self.location, share)
        try:
            self.versions: dict[str, str] = self._worker.call(fiji_startup.get_versions)
        except StepError as error:
            raise SetupError(f"Fiji at {path} did not start ({error}).") from error
        tws_version = [int(number) for number in re.findall(r"\d+", self.versions.get("tws", ""))]
        self.old_hessian = bool(tws_version) and tws_version < [3, 2, 35]

    def close(self) -> None:
        """Stop Fiji's processes."""
        self._worker.close()
        self.macros.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_runner_name(self, plugin: str) -> str:
        # Users install Mixture Modeling themselves; every other plugin is part of Fiji.
        is_missing = plugin == "mixture_modeling" and plugin not in self.versions
        return "embedded" if is_missing else "fiji"

    def _run_plugin(self, name: str, *args: Any) -> Array:
        if self.get_runner_name(name) == "embedded":
            return EMBEDDED._run_plugin(name, *args)
        return self.call(name, fiji_plugins.ARRAY_PLUGINS[name], *args)

    def classify(self, image: Array, model: "PixelClassifier") -> Array:
        """Apply a pixel model with the Trainable Weka Segmentation plugin.

        Args:
            image: (H, W) or (H, W, 3) uint8, as the model was trained.
            model: The pixel model.

        Returns:
            (H, W) uint8 indices into `model.classes`.

        Raises:
            InputError: If `image` is incompatible with `model`.
            SetupError: If Fiji lacks a plugin that the model needs.
        """
        return self.call("tws", fiji_plugins.classify_pixels, model.checked(image), model.content)

    def compute_pixel_features(self, image: Array, where: Array) -> Array:
        return self.call("tws", fiji_plugins.compute_pixel_features, validate_image(image), where)

    def macro(self, image: Array, code: str, *, argument: str = "", timeout: float = 300) -> Array:
        """Run ImageJ macro code on an image.

        Args:
            image: (H, W) of any numeric dtype, or (H, W, 3) uint8.
            code: The macro's source.
            argument: The text that `getArgument()` returns. It is never inserted into `code`.
            timeout: Seconds until the macro is stopped.

        Returns:
            The image that is active when the macro ends: (H, W) uint8, uint16 or float32, or
            (H, W, 3) uint8.

        Raises:
            StepError: If the macro fails, times out, or ends with no image or a stack active.
            SetupError: If it needs a missing plugin, or shows a prompt that has no default.
        """
        image = image if np.ndim(image) == 2 else validate_image(image)
        return self.macros.run_on_array(image, code, argument, {}, timeout)

    def call(self, plugin: str, function: Callable[..., Any], *args: Any) -> Any:
        """Run a function that uses a plugin in Fiji's process.

        Args:
            plugin: The plugin that `function` requires, such as "tws" or "bio_formats".
            function: A picklable function.
            *args: Its arguments.

        Returns:
            The result of `function(*args)`.

        Raises:
            SetupError: If Fiji lacks `plugin` or one of its classes.
            StepError: If the plugin fails.
        """
        for required_plugin in (plugin, "weka") if plugin == "tws" else (plugin,):
            if required_plugin not in self.versions:
                raise SetupError(
                    f"The Fiji at {self.location} lacks the {required_plugin} plugin "
                    f"({fiji_startup.PLUGIN_CLASSES[required_plugin]}); run Help > Update in it."
                )
        return self._worker.call(call_plugin, plugin, function, *args)


def train_forest(engine: Engine, pixels: TrainingPixels, tree_count: int, seed: int) -> bytes:
    """Train a pixel classifier: with the TWS plugin if `engine` is a Fiji, otherwise with Weka.

    Returns:
        The content of a TWS `.model` file.
    """
    if isinstance(engine, Fiji):
        return engine.call("tws", fiji_plugins.train_forest, pixels, tree_count, seed)
    return weka.train_pixel_forest(pixels, tree_count, seed)
