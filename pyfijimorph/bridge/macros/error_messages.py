"""Hints that complete ImageJ's macro error messages. This runs in the macro worker process."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from pyfijimorph.bridge.fiji_installation import build_class_path
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS

_IMAGEJ2_INDEX = "META-INF/json/org.scijava.plugin.Plugin"


def describe_missing_command(name: str, fiji: str | None) -> str:
    """Explain why the menu command `name` is unavailable, and how to fix it."""
    if fiji and _is_imagej2_command(name, fiji):
        return f"'{name}' is an ImageJ2 command or script, and only ImageJ 1 plugins can be run"
    fix = "install that plugin in this Fiji" if fiji else "name a Fiji that has it with --fiji"
    return f"the command '{name}' belongs to a plugin that is absent; {fix}"


def add_hint(cause: str, text: MacroText) -> str:
    """Return the error message `cause`, with a hint if it is a recognised kind."""
    window_manager = get_java_class("ij.WindowManager")
    if re.match("Undefined (variable|identifier)", cause) and "library" in text.code.lower():
        return f"{cause} The macro mentions a library; put it in Fiji's macros/Library.txt"
    if re.match("No window with the title|Image .* not found", cause):
        titles = [*window_manager.getImageTitles(), *window_manager.getNonImageTitles()]
        return f"{cause}. These are open: {format_list(map(str, titles), 8)}"
    if re.search(
        r"(?i)selection (is )?required|requires a selection|does not have a selection", cause
    ):
        return f"{cause}. If a person was to draw that region by hand, it can't run unattended"
    return cause


def _is_imagej2_command(name: str, fiji: str) -> bool:
    """Return whether `name` is a SciJava plugin or script in `fiji`."""
    scripts = [path.name for path in Path(fiji).glob("scripts/**/*.*")]
    for jar in build_class_path(fiji):
        with suppress(*CORRUPT_FILE_ERRORS), zipfile.ZipFile(jar) as archive:
            names = archive.namelist()
            scripts += [member for member in names if member.startswith("scripts/")]
            index = archive.read(_IMAGEJ2_INDEX).decode() if _IMAGEJ2_INDEX in names else ""
            if re.search(rf'("label":"|>\s*){re.escape(name)}"', index):
                return True
    return name in {Path(script).stem.replace("_", " ") for script in scripts}
