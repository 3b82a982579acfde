"""The network's file format: plain arrays in an .npz, with no pickle and no executable code."""

import io
import zipfile
from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, check_format

FORMAT = 3
_MAX_UNCOMPRESSED_BYTES = 2**28


class NetworkWeights(NamedTuple):
    """The contents of a network file.

    Attributes:
        arrays: float32 `LAYER.weight`, of shape (outputs, inputs, size, size), and `LAYER.bias`.
        trained_on: The hashes of the training image files.
        credit: The authors and licences of the training data.
        min_peak_distance: An object is discarded unless the predicted distance map, from 0 to 1,
            exceeds this somewhere in it. Formats 1 and 2 discard none.
    """

    arrays: dict[str, Array]
    trained_on: list[str]
    credit: str
    min_peak_distance: float = 0

    def to_bytes(self) -> bytes:
        """Serialise in the current format, with the kernels as float16."""
        arrays = {
            name: array.astype(np.float16) if array.ndim > 1 else array
            for name, array in self.arrays.items()
        }
        metadata = {
            "format": FORMAT,
            "trained_on": self.trained_on,
            "credit": self.credit,
            "min_peak_distance": self.min_peak_distance,
        }
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **metadata, **arrays)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "NetworkWeights":
        """Parse a file of any released format; `name` identifies it in error messages.

        Raises:
            InputError: If the file is too large when uncompressed, or has a newer format.
        """
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise InputError(f"{name} unpacks to over {_MAX_UNCOMPRESSED_BYTES >> 20} MB.")
        with np.load(io.BytesIO(content)) as stored:
            check_format(name, int(stored["format"]), FORMAT)
            keys = [key for key in stored if key.endswith((".weight", ".bias"))]
            arrays = {key: stored[key].astype(np.float32) for key in keys}
            return cls(
                _convert_format_1(arrays) if stored["format"] == 1 else arrays,
                [str(digest) for digest in stored["trained_on"]],
                str(stored.get("credit", "")),
                float(stored.get("min_peak_distance", 0)),
            )


def _convert_format_1(arrays: dict[str, Array]) -> dict[str, Array]:
    """Transpose (size, size, inputs, outputs) kernels, and unfold the first one's 2×2 blocks."""
    transposed = {
        name: array.transpose(3, 2, 0, 1) if array.ndim > 1 else array
        for name, array in arrays.items()
    }
    blocks = transposed["enter0.weight"].reshape(-1, 3, 2, 2, 3, 3)
    return transposed | {"enter0.weight": blocks.transpose(0, 1, 4, 2, 5, 3).reshape(-1, 3, 6, 6)}
