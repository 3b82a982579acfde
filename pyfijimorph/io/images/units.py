"""Conversion of stored pixel sizes to µm, ignoring print resolutions, and of times to seconds."""

import math
import re
from collections.abc import Iterable
from unicodedata import normalize

from pyfijimorph.core.image import Spacing

_MICRONS_PER_INCH = 25_400.0
_MICRONS_BY_METRIC_PREFIX = {
    **{"": 1e6, "k": 1e9, "d": 1e5, "c": 1e4, "m": 1e3, "μ": 1.0, "u": 1.0, "n": 1e-3, "p": 1e-6},
    **{"centi": 1e4, "milli": 1e3, "micro": 1.0, "nano": 1e-3, "pico": 1e-6},
}
_MICRONS_BY_UNIT = {
    **dict.fromkeys(("micron", "μ"), 1.0),
    **dict.fromkeys(("å", "angstrom", "ångström"), 1e-4),
    **dict.fromkeys(("in", "inch", "inche"), _MICRONS_PER_INCH),
    "thou": _MICRONS_PER_INCH / 1000,
}
_SECONDS_BY_UNIT = {
    **dict.fromkeys(("μs", "us", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86_400.0),
}
_PRINT_DPI = (72, 96, 120, 144, 150, 200, 300, 600, 1200, 1440, 2400, 3200, 3600, 4000, 4800, 6400)
_MAX_INTEGER_PRINT_DPI = 1250
_MAX_RESOLUTION_TAG_MICRONS = 80


def compute_spacing(
    sizes: tuple[float | None, float | None],
    units: tuple[str, str],
    *,
    is_resolution_tag: bool = False,
) -> Spacing | None:
    """Convert pixel `sizes` in `units` to a spacing in µm.

    Args:
        sizes: The pixel width and height. A missing height equals the width.
        units: The unit of each size.
        is_resolution_tag: Whether `sizes` come only from TIFF's resolution tags. Nearly every
            program writes those, so they count only if they are finer than a print resolution.

    Returns:
        µm per pixel in x and y, or None if the sizes are not a physical calibration.
    """
    lengths = [
        (size or 0) * (_parse_length_unit(unit) or 0)
        for size, unit in zip(sizes, units, strict=True)
    ]
    x, y = lengths if sizes[1] else (lengths[0], lengths[0])
    if not (0 < x < math.inf and 0 < y < math.inf):
        return None
    if _is_print_resolution(x) or (is_resolution_tag and x > _MAX_RESOLUTION_TAG_MICRONS):
        return None
    return x, y


def convert_to_seconds(times: Iterable[float], unit: str) -> list[float]:
    """Convert `times` in `unit` to seconds. Return nothing if `unit` is not a unit of time."""
    name = normalize("NFKC", unit).strip().lower()
    factor = _SECONDS_BY_UNIT.get(name) or _SECONDS_BY_UNIT.get(name.removesuffix("s"))
    return [time * factor for time in times] if factor else []


def _parse_length_unit(unit: str) -> float | None:
    """Return `unit` in µm, or None if it is not a length, such as `pixel`."""
    # ImageJ escapes non-ASCII characters, as in \u00B5.
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), unit)
    name = normalize("NFKC", unescaped).strip().lower().removesuffix("s")
    if name in _MICRONS_BY_UNIT:
        return _MICRONS_BY_UNIT[name]
    match = re.fullmatch(r"(.*?)(?:m|meter|metre)", name)
    return _MICRONS_BY_METRIC_PREFIX.get(match[1]) if match else None


def _is_print_resolution(microns: float) -> bool:
    """Return whether a pixel size of `microns` equals a typical dpi setting.

    The unit is no evidence, because ImageJ and Bio-Formats convert dpi to a length on saving.
    """
    dpi = _MICRONS_PER_INCH / microns
    if any(math.isclose(dpi, print_dpi, rel_tol=1e-3) for print_dpi in _PRINT_DPI):
        return True
    rounded = round(dpi)
    is_round_length = rounded % 127 == 0  # 100 µm is 254 dpi
    return rounded <= _MAX_INTEGER_PRINT_DPI and abs(dpi - rounded) < 2e-3 and not is_round_length
