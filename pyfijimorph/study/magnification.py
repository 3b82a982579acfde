"""Magnifications in the names of images and their directories, such as `20x`."""

import re
from collections.abc import Iterable, Mapping

from pyfijimorph.core.errors import InputError, format_list

# "20x" or "63xOil" as a word of a name, but not the size "20x40"; or a directory called "x20".
_MAGNIFICATION = re.compile(
    r"(?<![a-z\d.])(\d{1,4}(?:\.\d+)?) ?[x×](?=oil|air|water|dry|[^a-z\d]|$)"
    r"|(?<![^/])[x×](\d{1,4})(?=/)",
    re.IGNORECASE,
)
_OBJECTIVES = (2, 2.5, 4, 5, 10, 16, 20, 25, 32, 40, 50, 60, 63, 100, 200, 250, 400, 600, 630, 1000)


def parse_magnification(name: str) -> str | None:
    """Return the last magnification in the sample `name`, or None if it has none.

    >>> parse_magnification("control/40X/mouse1.tif")
    '40x'
    """
    numbers = [float("".join(groups)) for groups in _MAGNIFICATION.findall(name)]
    return next((f"{number:g}x" for number in reversed(numbers) if number in _OBJECTIVES), None)


def find_stated_pixel_size(name: str, pixel_sizes: Mapping[str, float]) -> float | None:
    """Look up the sample `name` by its file, its nearest directory or its magnification."""
    sizes = {key.casefold(): size for key, size in pixel_sizes.items()}
    keys = [name, *reversed(name.split("/")), parse_magnification(name) or ""]
    return next((sizes[key] for key in map(str.casefold, keys) if key in sizes), None)


def check_single_magnification(names: Iterable[str]) -> None:
    """Check `names`, the samples that have no pixel size of their own.

    Raises:
        InputError: If they state different magnifications.
    """
    examples = {parse_magnification(name): name for name in reversed(list(names))}
    magnifications = sorted(filter(None, examples), key=lambda text: float(text[:-1]))
    if len(magnifications) < 2:
        return
    setting = ",".join(f'"{magnification}"=UM' for magnification in magnifications)
    listed_names = format_list(examples[key] for key in magnifications)
    raise InputError(
        f"The names state different magnifications ({listed_names}), and those images have no "
        "pixel size of their own, so their lengths aren't comparable. Give the µm per pixel "
        f"of each with --set 'input.pixel_sizes={{{setting}}}' and --resample-to; or, if the scale "
        "is the same, pass --set input.calibrated=false."
    )
