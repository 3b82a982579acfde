"""Telling the figures that this package saves from a user's images."""

from contextlib import suppress
from pathlib import Path

FIGURE_METADATA = {"Software": "pyfijimorph preview"}  # a PNG text chunk
_HEADER_BYTES = 512  # the chunk precedes the pixels


def is_saved_figure(path: Path) -> bool:
    """Return whether `path` is a PNG that was saved with `FIGURE_METADATA`."""
    if path.suffix.lower() == ".png" and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return f"Software\0{FIGURE_METADATA['Software']}".encode() in file.read(_HEADER_BYTES)
    return False
