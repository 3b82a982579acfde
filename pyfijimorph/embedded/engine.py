"""The default engine, and the public plugin functions that it provides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyfijimorph.core.arrays import Array, validate_image
from pyfijimorph.core.engine import Engine

if TYPE_CHECKING:
    from pyfijimorph.embedded.pixel_classifier import PixelClassifier


class EmbeddedEngine(Engine):
    """The engine that runs the NumPy and Numba implementations, and needs neither Fiji nor Java."""

    def _run_plugin(self, name: str, *args: Any) -> Array:
        """Call `apply_NAME` in the module NAME, which is imported late because it loads Numba."""
        return getattr(import_module(f"{__package__}.{name}"), f"apply_{name}")(*args)

    def classify(self, image: Array, model: "PixelClassifier") -> Array:
        return model.predict(image)

    def compute_pixel_features(self, image: Array, where: Array) -> Array:
        from pyfijimorph.embedded.pixel_features import compute_default_features

        return compute_default_features(validate_image(image), where)

    def get_runner_name(self, plugin: str) -> str:
        return "embedded"


EMBEDDED = EmbeddedEngine()
bilateral = EMBEDDED.bilateral
clahe = EMBEDDED.clahe
mixture_modeling = EMBEDDED.mixture_modeling
rats = EMBEDDED.rats
siox = EMBEDDED.siox
