"""Samples that are masses on mammograms: the sample `a.pgm#2` is the second mass of `a.pgm`.

The positions come from a label sheet, from mini-MIAS's Info.txt, or from ROI files.
"""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.shapes import read_shapes
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.storage import read_text
from pyfijimorph.io.tables.numbers import parse_numeric_columns
from pyfijimorph.io.tables.sheets import WORKBOOK_SUFFIXES

_POSITION_COLUMNS = ("x", "y", "radius")
_MAX_POINT_PIXELS = 9  # an ROI up to this size is a point, and has no radius
_SEVERITIES = {"B": "benign", "M": "malignant"}
_MIAS_MASS_TYPES = ("CIRC", "SPIC", "MISC")
_MIAS_ROW = re.compile(
    r"^\W*(mdb(\d+))"  # the image's name, and its number
    r"\W+[FGD]"  # background tissue
    r"\W+([A-Z]{4})\b"  # type of finding
    r"(?:[^\w\n]+([BM])\b)?"  # severity
    r"(?:[^\w\n]+(\d+)[^\w\n]+(\d+)(?:[^\w\n]+(\d+))?)?",  # x, y and radius
    re.IGNORECASE | re.MULTILINE,
)


class SampleInputs(NamedTuple):
    """The inputs of a job, from which a segmenter's `list_samples` defines the samples.

    Attributes:
        images: The path of each image, by name.
        sheet: The label sheet, if there is one.
        read_rows: Returns the sheet's rows, with the additional columns that it is given.
        match_images: Returns the names of the images that a name in a sheet matches.
        annotation_files: The step's annotation file for each image name.
    """

    images: Mapping[str, Path]
    sheet: Path | pd.DataFrame | None
    read_rows: Callable[[Collection[str]], pd.DataFrame]
    match_images: Callable[[str], list[str]]
    annotation_files: Mapping[str, Path]


class SampleDefinitions(NamedTuple):
    """The samples that a segmenter's `list_samples` defines.

    Attributes:
        table: Indexed by sample name, with `image`, any additional features, and `class` and
            `group` if they are known.
        metadata: Each sample's `field.sample_metadata`, by sample name.
    """

    table: pd.DataFrame
    metadata: dict[str, dict[str, Any]]


def list_masses(inputs: SampleInputs) -> SampleDefinitions:
    """Define a sample for each mass that has a position, in the order of `inputs.images`.

    Raises:
        InputError: If no mass on these images has a position.
    """
    masses = _read_masses(inputs)
    if masses.empty:
        raise InputError("No mass is listed for any of these images.")
    if unlisted := sorted(inputs.images.keys() - set(masses["image"])):
        add_notice(f"These have no mass listed, and are not measured: {format_list(unlisted)}.")
    image_order = {name: index for index, name in enumerate(inputs.images)}
    masses = masses.sort_values("image", key=lambda names: names.map(image_order), kind="stable")
    numbers = masses.groupby("image").cumcount() + 1
    masses.index = [
        f"{image}#{number}" for image, number in zip(masses["image"], numbers, strict=True)
    ]
    has_position = masses.reindex(columns=["x", "y"]).notna().all(axis=1)
    if not has_position.any():
        raise InputError("None of the masses on these images has a position.")
    if not has_position.all():
        skipped = format_list(masses.index[~has_position], 20)
        add_notice(f"Of {len(masses)} masses, these have no position to measure at: {skipped}.")
    masses = masses[has_position]
    metadata = masses.filter([*_POSITION_COLUMNS, "from_bottom"]).to_dict("index")
    return SampleDefinitions(masses.filter(["image", "age", "class", "group"]), metadata)


def get_mass_position(metadata: Mapping[str, Any]) -> tuple[float, float, float | None]:
    """Return a mass's x, y and radius from its `metadata`, in resampled pixels from the top left.

    The radius is None if it is unknown.

    Raises:
        InputError: If the sample has no position.
    """
    if "x" not in metadata:
        raise InputError("It has no position.")
    y = metadata["height"] - 1 - metadata["y"] if metadata.get("from_bottom") else metadata["y"]
    zoom = metadata["zoom"]
    radius = metadata.get("radius", 0)
    return metadata["x"] * zoom, y * zoom, radius * zoom if radius > 0 else None


def read_mias_masses(path: Path, match_images: Callable[[str], list[str]]) -> pd.DataFrame | None:
    """Read the masses in mini-MIAS's Info.txt, whose y coordinates count from the bottom.

    Args:
        path: A label sheet.
        match_images: Returns the names of the images that a name in the file matches.

    Returns:
        A row for each mass on a matching image, or None if `path` is another kind of sheet.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return None
    rows = _MIAS_ROW.findall(read_text(path))
    if not rows:
        return None
    masses = []
    missing_images = []
    for name, number, finding_type, severity, *position in rows:
        if finding_type.upper() not in _MIAS_MASS_TYPES:
            continue
        coordinates = [float(value or "nan") for value in position]
        mass = {
            **dict(zip(_POSITION_COLUMNS, coordinates, strict=True)),
            "from_bottom": True,
            "class": _SEVERITIES.get(severity.upper()),
            "group": f"patient {(int(number) + 1) // 2:03}",  # images 1 and 2 are patient 1
        }
        images = match_images(name)
        masses += [{"image": image, **mass} for image in images]
        if not images:
            missing_images.append(name)
    if missing_images:
        add_notice(
            f"These films have a mass, but are not among the images: {format_list(missing_images)}."
        )
    return pd.DataFrame(masses, columns=None if masses else ["image"])


def _read_masses(inputs: SampleInputs) -> pd.DataFrame:
    """Return a row for each listed mass, from the ROIs if there are any and else from the sheet."""
    if inputs.annotation_files:
        masses = _read_roi_masses(inputs.annotation_files)
        if inputs.sheet is None:
            return masses
        image_rows = inputs.read_rows(()).drop_duplicates("image").set_index("image")
        return masses.combine_first(image_rows.reindex(masses["image"]).set_axis(masses.index))
    if inputs.sheet is None:
        raise InputError(
            "Masses need positions; give --labels (a sheet or Info.txt) or --seeds (ROIs)."
        )
    if not isinstance(inputs.sheet, Path):
        return _read_sheet_masses(inputs, "the table")
    mias_masses = read_mias_masses(inputs.sheet, inputs.match_images)
    return _read_sheet_masses(inputs, inputs.sheet.name) if mias_masses is None else mias_masses


def _read_sheet_masses(inputs: SampleInputs, sheet_name: str) -> pd.DataFrame:
    numeric_columns = [*_POSITION_COLUMNS, "age"]
    masses = inputs.read_rows(numeric_columns)
    cells = masses.filter(numeric_columns)
    if not {"x", "y"} <= set(cells):
        raise InputError(
            "The sheet needs the columns x and y, or give the masses as ROIs with --seeds."
        )
    return masses.assign(**parse_numeric_columns(cells.fillna(""), sheet_name, all_columns=True))


def _read_roi_masses(roi_files: Mapping[str, Path]) -> pd.DataFrame:
    """Return a row for each ROI, with its centroid and the radius of a disc of equal area."""
    rows = []
    for image, path in roi_files.items():
        for shape in read_shapes(path):
            if (area := shape.pixels.area) and not shape.is_ignored:
                x, y = np.subtract(shape.pixels.compute_centroid(), 0.5)
                radius = np.sqrt(area / np.pi) if area > _MAX_POINT_PIXELS else np.nan
                rows.append((image, x, y, radius, _parse_severity(shape.class_name)))
    return pd.DataFrame(rows, columns=["image", *_POSITION_COLUMNS, "class"])


def _parse_severity(roi_name: str) -> str | None:
    """Return "benign" or "malignant" if that is `roi_name` without a trailing number."""
    name = normalize_name(roi_name).rstrip("0123456789 _")
    return name if name in _SEVERITIES.values() else None
