"""Locating a Fiji installation and listing its jars, without starting it."""

import os
import re
from pathlib import Path
from typing import Literal

from pyfijimorph.bridge.java_home import register_fallback_java
from pyfijimorph.core.errors import SetupError

_LAUNCHER_DEPTH = 4  # Fiji/Fiji.app/Contents/MacOS/fiji-macos


def resolve_fiji(fiji: str | os.PathLike[str] | Literal[False] | None) -> str | None:
    """Return the location of `fiji`, which defaults to FIJI_HOME. None if unset or False."""
    path = os.environ.get("FIJI_HOME") if fiji is None else fiji
    return locate_fiji(path) if path else None


def locate_fiji(path: str | os.PathLike[str]) -> str:
    """Return the directory that contains `jars` and `plugins`, or a version's Maven endpoint.

    Raises:
        SetupError: If `path` is neither in or just above a Fiji nor a version number.
    """
    resolved = Path(path).expanduser().resolve()
    # Also accept the launcher, and directories just above or below the installation.
    for directory in (
        resolved,
        resolved / "Fiji",
        resolved / "Fiji.app",
        *resolved.parents[:_LAUNCHER_DEPTH],
    ):
        if resolved.exists() and (directory / "jars").is_dir() and (directory / "plugins").is_dir():
            register_fallback_java(str(directory))
            return str(directory)
    if version := re.fullmatch(r"(?:sc\.fiji:fiji:)?(\d+\.\d+\.\d+)", str(path)):
        return f"sc.fiji:fiji:{version[1]}"
    raise SetupError(
        f"{path} is not a Fiji; --fiji and FIJI_HOME take the directory that contains jars "
        "and plugins, or a version such as 2.16.0."
    )


def _list_jars(fiji: str) -> list[Path]:
    """List jars in the launcher's order: libraries before plugins, and shallow before deep."""
    return [
        jar
        for subdirectory in ("jars", "plugins")
        for jar in sorted(
            Path(fiji, subdirectory).rglob("*.jar"), key=lambda jar: (len(jar.parts), jar)
        )
        if not jar.name.startswith(".")
    ]


def build_class_path(fiji: str) -> list[Path]:
    """Return the jars of `fiji`, then `plugins` and its subdirectories if they have classes."""
    plugins = Path(fiji, "plugins")
    class_directories = {
        file.parent for pattern in ("*.class", "*/*.class") for file in plugins.glob(pattern)
    }
    return [*_list_jars(fiji), *sorted(class_directories)]
