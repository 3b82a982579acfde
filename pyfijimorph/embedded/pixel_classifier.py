"""The public class that loads and applies a Trainable Weka Segmentation model without Java."""

import gzip
import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pyfijimorph.core.arrays import Array, validate_image
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.storage import read_bytes, write_atomically
from pyfijimorph.embedded.feature_names import is_legacy_relation, parse_feature_name
from pyfijimorph.embedded.model_file import Forest, read_model
from pyfijimorph.io.java_stream import decompress_stream

if TYPE_CHECKING:
    from pyfijimorph.embedded.tiled_prediction import TiledPredictor


class PixelClassifier:
    """A Trainable Weka Segmentation `.model` file, parsed as data. Both engines accept it.

    Args:
        content: The bytes of a plain or gzipped `.model` file. Use `load` to read a path.
        name: Name of the model in error messages.

    Attributes:
        classes: Class names, in the order of the predicted indices.
        features: Feature names, in the column order of `predict_rows`.

    Raises:
        InputError: If `content` is not a valid model.

    Example:
        ```python
        model = pfm.PixelClassifier.load("classifier.model")
        nuclei = model.predict(image) == model.classes.index("nuclei")
        ```
    """

    def __init__(self, content: bytes, name: str = "The pixel model") -> None:
        self.content = content
        self.name = name
        self.digest = hashlib.sha256(content).hexdigest()
        self._header, self._forest = read_model(content, self.digest, name)
        self.features = self._header.features
        self.classes = self._header.classes
        self.trained_on = self._header.trained_on
        self.enhancements = self._header.enhancements
        self.is_rgb = "Hue" in self.features

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a plain or gzipped `.model` file.

        Args:
            path: The file.

        Returns:
            The classifier, named after the file.

        Raises:
            InputError: If the file can't be read or is not a valid model.
        """
        return cls(read_bytes(Path(path)), Path(path).name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a file that the plugin can load.

        Args:
            path: The file. It is gzipped if its name ends in `.gz`, as the plugin expects.
        """
        stream = decompress_stream(self.content, self.name)
        if Path(path).suffix == ".gz":
            stream = gzip.compress(stream, mtime=0)
        write_atomically(Path(path), stream)

    def predict(self, image: Array) -> Array:
        """Classify every pixel of `image`.

        Args:
            image: (H, W) or (H, W, 3) uint8, like the training images.

        Returns:
            (H, W) uint8 indices into `classes`.

        Raises:
            InputError: If `image` doesn't match the model, or the model requires Fiji.
        """
        return self._predictor.predict_classes(self.checked(image))

    def predict_proba(self, image: Array) -> Array:
        """Compute the plugin's probability maps of `image`. This is slower than `predict`.

        Args:
            image: (H, W) or (H, W, 3) uint8, like the training images.

        Returns:
            (H, W, classes) float32.

        Raises:
            InputError: If `image` doesn't match the model, or the model requires Fiji.
        """
        return self._predictor.predict_probability_maps(self.checked(image))

    def predict_rows(self, rows: Array) -> Array:
        """Classify precomputed feature vectors.

        Args:
            rows: (pixels, features) floats, with columns in the order of `features`.

        Returns:
            (pixels,) integer indices into `classes`.

        Raises:
            InputError: If the model requires Fiji.
        """
        return self._predictor.classify_values(rows.T)

    def checked(self, image: Array) -> Array:
        """Validate that the model can be applied to `image`.

        Args:
            image: An (H, W) or (H, W, 3) uint8 array.

        Returns:
            `image` as a C-contiguous (H, W) or (H, W, 3) uint8 array.

        Raises:
            InputError: If `image` has another shape or dtype, or is grey for an RGB model, or RGB
                for a grey model.
        """
        image = validate_image(image)
        if self.is_rgb and image.ndim == 2:
            raise InputError(
                f"{self.name} was trained on RGB images, but the image is grey; choose a grey "
                "--pixel-model, or a recipe that thresholds."
            )
        if not self.is_rgb and image.ndim == 3:
            raise InputError(
                f"{self.name} was trained on grey images, but the image is RGB; convert it first "
                "(to_grey, or --channel grey)."
            )
        return image

    def embedded_forest(self) -> Forest:
        """Validate that the embedded engine can apply the model.

        Returns:
            The model's random forest, as arrays.

        Raises:
            InputError: If the model uses features or a classifier that only Fiji implements.
        """
        unsupported = [name for name in self.features if not parse_feature_name(name)]
        if unsupported:
            families = dict.fromkeys(name.rstrip("_.-0123456789") for name in unsupported)
            examples = f"{format_list(families)}, as in {unsupported[0]}"
            reason = f"features that only Fiji computes ({examples})"
        elif self._forest is None:
            reason = f"the classifier {self._header.classifier}, which only Fiji applies"
        else:
            return self._forest
        raise InputError(f"{self.name} uses {reason}; pass a Fiji installation with --fiji.")

    @cached_property
    def _predictor(self) -> "TiledPredictor":
        # Imported late, so that loading a model doesn't import Numba.
        from pyfijimorph.embedded.tiled_prediction import TiledPredictor

        features = list(filter(None, map(parse_feature_name, self.features)))
        legacy_hessian = is_legacy_relation(self._header.relation)
        return TiledPredictor(self.embedded_forest(), features, self.is_rgb, legacy_hessian)
