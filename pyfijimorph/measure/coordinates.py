"""Translation of the measurements that are positions, from one coordinate origin to another."""

from collections.abc import Mapping

import pandas as pd

from pyfijimorph.core.feature_kinds import FeatureKind


def translate_coordinates(
    values: pd.DataFrame | dict[str, float],
    kinds: Mapping[str, FeatureKind],
    offset: tuple[int, int],
    scale: float,
) -> None:
    """Add `offset` to every coordinate in `values`, in place.

    Args:
        values: An object table, or the features of one sample.
        kinds: The kinds of its columns, by name.
        offset: x and y, in pixels.
        scale: Side of a pixel, in the unit of the calibrated coordinates.
    """
    offsets = dict(zip("xy", offset, strict=True))
    for name, kind in kinds.items():
        if kind.axis:
            values[name] += offsets[kind.axis] * (1 if kind.in_pixels else scale)
