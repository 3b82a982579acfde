"""A sheet that describes the regions of slides, such as the patient of each microarray core."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.tables.sheets import read_sheet
from pyfijimorph.segment.cores import format_row_name
from pyfijimorph.study.pairing import ImageIndex

_KEY_COLUMNS = ["image", "region"]
_REGION_HEADING = r"(tma )?(core|region)( (name|id))?|position"
_IMAGE_HEADING = r"(image|slide|file)( ?(name|id))?"


def read_region_sheet(path: Path, slides: Mapping[str, Path]) -> pd.DataFrame:
    """Read a sheet with a row for each region.

    Args:
        path: A table with a column `core` or `region`, or with `row` and `column`; and with a
            column `slide` or `image` if there are several `slides`.
        slides: The path of each slide, by name.

    Returns:
        The sheet's other columns, indexed by slide name and normalized region name. Rows of other
        slides are left out.

    Raises:
        InputError: A column is absent, a region is listed twice, or no row matches a slide.
    """
    table = read_sheet(path)

    def pop_column(pattern: str) -> pd.Series | None:
        headings = [
            name for name in table if re.fullmatch(pattern, normalize_name(name).replace("_", " "))
        ]
        return table.pop(headings[0]).fillna("").astype(str) if headings else None

    names = pop_column(_REGION_HEADING)
    if names is None:
        rows = pop_column("row")
        columns = pop_column("col(umn)?")
        if rows is None or columns is None:
            raise InputError(f"{path.name} needs a column core or region, or row and column.")
        names = rows.map(_format_row) + "-" + columns
    queries = pop_column(_IMAGE_HEADING)
    if queries is not None:
        index = ImageIndex(slides)
        matches = queries.map({query: index.find_matches(query) for query in set(queries)})
        if len(ambiguous := queries[matches.map(len) > 1]):
            raise InputError(f"In {path.name}, {ambiguous.iloc[0]} matches several slides.")
        images = matches.map(lambda match: match[0] if match else "")
    elif len(slides) == 1:
        images = pd.Series(next(iter(slides)), table.index)
    else:
        raise InputError(f"{path.name} needs a column slide, as there are {len(slides)} slides.")
    is_listed = (images != "") & (names != "")
    if not is_listed.any():
        raise InputError(f"No row of {path.name} names a region of {format_list(slides)}.")
    keys = pd.MultiIndex.from_arrays([images, names.map(_normalize_region_name)])
    if len(repeated := names[keys.duplicated() & is_listed]):
        raise InputError(f"{path.name} lists these more than once: {format_list(repeated)}.")
    return table.set_axis(keys)[is_listed.to_numpy()]


def join_region_sheet(regions: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """Insert the columns of `sheet` after `image` and `region`, and report the unmatched rows."""
    keys = pd.MultiIndex.from_arrays(
        [regions["image"], regions["region"].map(_normalize_region_name)]
    )
    unlisted = (regions["region"] + " of " + regions["image"])[~keys.isin(sheet.index)]
    if len(unlisted):
        add_notice(f"The sheet has no row for these regions: {format_list(unlisted)}.")
    if absent := [f"{name.upper()} of {image}" for image, name in sheet.index.difference(keys)]:
        add_notice(f"These are in the sheet, and were not measured: {format_list(absent)}.")
    columns = sheet.reindex(keys).set_axis(regions.index)
    columns = columns.rename(columns=lambda name: f"{name} (sheet)" if name in regions else name)
    return pd.concat([regions[_KEY_COLUMNS], columns, regions.drop(columns=_KEY_COLUMNS)], axis=1)


def _format_row(row: str) -> str:
    return format_row_name(int(row) - 1) if row.isdecimal() and int(row) else row


def _normalize_region_name(name: str) -> str:
    """Return "a-1" for "A1", "A-01" and "a 1"."""
    return re.sub(r"^([a-z]{1,2})[-_ ]?0*(\d+)$", r"\1-\2", normalize_name(name))
