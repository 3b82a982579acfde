"""Tracing the files that a macro and its plugins read. This runs in the macro worker process.

Java's file classes are redefined to add each path to a set, a static field of a class that is
defined in `java.io`, since they can't refer to a class on the class path.
"""

import logging
import os
import time
from pathlib import Path
from typing import Any

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros.agent import get_instrumentation
from pyfijimorph.core.dependencies import (
    UNKNOWN_STATE,
    UNTRACED,
    VIRTUAL_DIRECTORIES,
    Dependencies,
    read_path_state,
)
from pyfijimorph.core.storage import get_cache_directory

logger = logging.getLogger(__name__)

_RECORD_CLASS = "java.io.PyfijimorphReads"
_THIS_PATH = "getPath()"
_ARGUMENT_PATH = "$1.toString()"
_UNTRACED_INPUT = '""'
# By class name and method name: a Java expression for the path that the method reads.
_TRACED_METHODS = {
    "java.io.FileInputStream": {"open": "$1"},
    "java.io.RandomAccessFile": {"open": "$1"},
    "java.io.File": {
        **dict.fromkeys(("exists", "isFile", "isDirectory", "length"), _THIS_PATH),
        **dict.fromkeys(("list", "listFiles"), f"{_THIS_PATH} + separator"),
    },
    "java.nio.file.Files": {
        **dict.fromkeys(("newInputStream", "newByteChannel", "exists"), _ARGUMENT_PATH),
        "newDirectoryStream": f"{_ARGUMENT_PATH} + java.io.File.separator",
    },
    "java.nio.channels.FileChannel": {"open": _ARGUMENT_PATH},
    "java.lang.ProcessBuilder": {"start": _UNTRACED_INPUT},
    "java.net.Socket": {"connect": _UNTRACED_INPUT},
}


class ReadTracer:
    """Records the paths that this JVM reads outside `workspace_root` and its own installation."""

    def __init__(self, workspace_root: Path) -> None:
        import jpype

        system = get_java_class("java.lang.System")
        directories = (workspace_root, get_cache_directory(""), system.getProperty("java.home"))
        self._ignored_prefixes = (
            *(f"{directory}{os.sep}" for directory in directories),
            *VIRTUAL_DIRECTORIES,
        )
        # The software hash covers these.
        self._class_path = set(str(system.getProperty("java.class.path")).split(os.pathsep))
        self._paths = get_java_class("java.util.concurrent.ConcurrentHashMap").newKeySet()
        self._start_time = 0
        try:
            self._is_installed = _redefine_file_classes(self._paths)
        except jpype.JException:
            logger.debug("Java's file classes can't be traced", exc_info=True)
            self._is_installed = False

    def reset(self) -> None:
        """Discard the recorded paths."""
        self._paths.clear()
        self._start_time = time.time_ns()

    def get_dependencies(self) -> Dependencies:
        """Return the state of each path that was read since `reset`."""
        paths = set(map(str, self._paths.toArray()))
        if not self._is_installed or "" in paths:
            return dict(UNTRACED)
        return {
            path: self._read_state(path)
            for path in sorted(paths - self._class_path)
            if Path(path).is_absolute()  # a relative path is in the workspace
            and not f"{path}{os.sep}".startswith(self._ignored_prefixes)
        }

    def _read_state(self, path: str) -> str:
        """Return the state of `path`, which is unknown if it changed after `reset`."""
        state = read_path_state(path)
        if state in ("missing", "directory"):
            return state
        status = Path(path).stat()
        change_time = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
        return UNKNOWN_STATE if change_time >= self._start_time else state


def _redefine_file_classes(paths: Any) -> bool:
    """Make them add to the Java set `paths`; return False if the JVM lacks the agent."""
    if not (instrumentation := get_instrumentation()):
        return False
    pool = get_java_class("javassist.ClassPool")(True)
    record_class = pool.makeClass(_RECORD_CLASS)
    field_source = "public static java.util.Set paths;"
    record_class.addField(get_java_class("javassist.CtField").make(field_source, record_class))
    record_class.toClass(get_java_class("java.io.File").class_).getField("paths").set(None, paths)
    definitions = []
    for class_name, expressions in _TRACED_METHODS.items():
        target = pool.get(class_name)
        for method in target.getDeclaredMethods():
            if expression := expressions.get(method.getName()):
                method.insertBefore(f'{_RECORD_CLASS}.paths.add("" + {expression});')
        definitions.append(
            get_java_class("java.lang.instrument.ClassDefinition")(
                get_java_class(class_name).class_, target.toBytecode()
            )
        )
    instrumentation.redefineClasses(*definitions)
    return True
