"""Discovery of a Java runtime that this Python can load: the system's, or a Fiji's bundled one."""

import functools
import locale
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from pyfijimorph.core.errors import SetupError

INSTALL_ADVICE = "install Java 11 or later and put it on PATH, or set JAVA_HOME to it"
_MIN_JAVA_VERSION = 11
_FALLBACK_VARIABLE = "PYFIJIMORPH_FALLBACK_JAVA"  # a Fiji directory; workers inherit it
_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


class JavaRuntime(NamedTuple):
    """A Java installation: its home directory, version string and major version."""

    home: str
    version: str
    major: int


def find_java() -> JavaRuntime:
    """Return the system's Java or, if it is missing or unusable, the one bundled with the Fiji.

    Raises:
        SetupError: If neither is usable.
    """
    homes = filter(None, (os.environ.get("JAVA_HOME"), sys.prefix))  # conda uses sys.prefix
    search_path = [*(str(Path(home) / "bin") for home in homes), os.environ.get("PATH", "")]
    try:
        if not (executable := shutil.which("java", path=os.pathsep.join(search_path))):
            raise SetupError(f"No Java was found; {INSTALL_ADVICE}.")
        return _probe_java(executable)
    except SetupError:
        if _FALLBACK_VARIABLE in os.environ and (
            fallback := find_bundled_java(os.environ[_FALLBACK_VARIABLE])
        ):
            return fallback
        raise


def register_fallback_java(fiji: str) -> None:
    """Use the Java bundled with `fiji` for ImageJ and Weka too, if the system has none."""
    if Path(fiji, "java").is_dir():
        os.environ[_FALLBACK_VARIABLE] = fiji


@functools.cache
def find_bundled_java(fiji: str) -> JavaRuntime | None:
    """Return the newest usable Java in the directory `fiji`, or None."""
    runtimes = []
    for directory in Path(fiji, "java").glob("**/bin"):
        try:
            if executable := shutil.which("java", path=directory):
                runtimes.append(_probe_java(executable))
        except SetupError:
            continue
    return max(runtimes, key=lambda runtime: runtime.major, default=None)


def get_locale_overrides() -> dict[str, str]:
    """Return the variables that Java needs for non-ASCII paths: on Linux, a UTF-8 locale."""
    needs_utf8 = sys.platform == "linux" and locale.getencoding() != "UTF-8"
    return {"LC_ALL": "C.UTF-8"} if needs_utf8 else {}


@functools.cache
def _probe_java(executable: str) -> JavaRuntime:
    """Run `executable`, often a link or a launcher, to get its real home and its version."""
    command = [executable, "-XshowSettings:properties", "-XX:-UsePerfData", "-version"]
    environment = os.environ | get_locale_overrides()
    try:
        output = os.fsdecode(subprocess.run(command, capture_output=True, env=environment).stderr)
    except OSError:  # built for another platform
        output = ""
    properties = dict(
        re.findall(r"^\s*(java\.home|java\.version|os\.arch) = (.+?)\s*$", output, re.M)
    )
    if len(properties) < 3:
        raise SetupError(f"{executable} does not start; {INSTALL_ADVICE}.")
    version = properties["java.version"]
    major = int(re.split(r"\D", version)[0])
    if major < _MIN_JAVA_VERSION:
        raise SetupError(f"{executable} is Java {version}, which is too old; {INSTALL_ADVICE}.")
    # Java is loaded into Python's own process, so the architectures must match.
    java_architecture, python_architecture = (
        _ARCHITECTURE_ALIASES.get(name.lower(), name.lower())
        for name in (properties["os.arch"], platform.machine())
    )
    if java_architecture != python_architecture:
        raise SetupError(
            f"{executable} is built for {java_architecture}, but Python for "
            f"{python_architecture}; {INSTALL_ADVICE}."
        )
    return JavaRuntime(properties["java.home"], version, major)
