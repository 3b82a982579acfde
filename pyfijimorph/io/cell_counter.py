"""The reader for the marker files of ImageJ's Cell Counter plugin."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import read_bytes


class CellCounterFile(NamedTuple):
    """The content of a marker file.

    Attributes:
        image_name: The name of the image's window when it was annotated, or "".
        markers: A row for each marker: `x` and `y` in pixels, `class`, and `slice`, which is its
            one-based index in ImageJ's stack, where each channel counts as a slice.
    """

    image_name: str
    markers: pd.DataFrame


def read_cell_counter(path: Path) -> CellCounterFile:
    """Read the XML file that Cell Counter's Save Markers writes.

    Raises:
        InputError: If `path` is unreadable or is not such a file.
    """
    try:
        root = ElementTree.fromstring(read_bytes(path))
        if root.tag != "CellCounter_Marker_File":
            raise ValueError(root.tag)
        rows = [
            (
                float(marker.findtext("MarkerX", "")),
                float(marker.findtext("MarkerY", "")),
                counter.findtext("Name") or f"Type {counter.findtext('Type')}",
                int(marker.findtext("MarkerZ", "1")),
            )
            for counter in root.iter("Marker_Type")
            for marker in counter.iter("Marker")
        ]
    except (ElementTree.ParseError, LookupError, ValueError):
        raise InputError(f"{path.name} is not a marker file from Cell Counter.") from None
    image_name = root.findtext(".//Image_Filename", "").removeprefix("Counter Window - ")
    return CellCounterFile(image_name, pd.DataFrame(rows, columns=["x", "y", "class", "slice"]))
