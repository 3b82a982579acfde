"""Tracing the files that a user-defined step reads, through Python's audit events."""

import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from pyfijimorph.core.dependencies import (
    UNTRACED,
    VIRTUAL_DIRECTORIES,
    Dependencies,
    add_dependencies,
    is_collecting,
    read_path_state,
)
from pyfijimorph.core.storage import get_cache_directory
from pyfijimorph.recipes.code_hash import get_library_directories

# These read data files through Python. Any other library may read them in native code, unobserved.
TRACEABLE_LIBRARIES = sys.stdlib_module_names | {
    *("pyfijimorph", "numpy", "scipy", "skimage", "sklearn", "pandas", "numba", "matplotlib"),
    *("PIL", "tifffile", "imageio", "joblib", "pydantic", "pydicom"),
}
_LISTING_EVENTS = ("os.listdir", "os.scandir")
_EXTERNAL_INPUT_EVENTS = (
    *("subprocess.Popen", "os.system", "os.spawn", "os.posix_spawn", "os.fork"),
    *("socket.connect", "sqlite3.connect", "ctypes.dlopen"),
)


class _ReadTracer:
    """Records the state of each path at its first read in this process.

    The record is cumulative, because a step may keep a file's content for later images.
    """

    def __init__(self) -> None:
        self.dependencies: Dependencies = {}
        self.active_count = 0
        self._created_paths: set[str] = set()
        self._thread_state = threading.local()
        self._ignored_prefixes = (
            *(f"{directory}{os.sep}" for directory in get_library_directories()),
            f"{get_cache_directory('')}{os.sep}",
            *VIRTUAL_DIRECTORIES,
        )
        sys.addaudithook(self._handle_event)

    def wrap_stat(self, stat: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
        """Return `stat` with tracing. Existence checks call it, and it raises no audit event."""

        def call_stat(path: Any, **options: Any) -> os.stat_result:
            self._handle_event("open", (path, None, os.O_RDONLY))
            return stat(path, **options)

        return call_stat

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.active_count or getattr(self._thread_state, "is_recording", False):
            return
        self._thread_state.is_recording = True  # recording raises events too
        try:
            if event == "open" and not isinstance(arguments[0], int):
                self._record_open(os.fsdecode(arguments[0]), arguments[2])
            elif event in _LISTING_EVENTS and not isinstance(arguments[0], int):
                if not _is_importing():
                    self._record_read(os.fsdecode(arguments[0] or ".") + os.sep)
            elif event in _EXTERNAL_INPUT_EVENTS and not (_is_importing() or _is_internal_call()):
                self.dependencies.update(UNTRACED)
        finally:
            self._thread_state.is_recording = False

    def _record_open(self, path: str, flags: int) -> None:
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._created_paths.add(path)
        elif not flags & os.O_WRONLY:
            with suppress(ValueError):  # it is not cached bytecode
                path = source_from_cache(path)
            self._record_read(path.rstrip(os.sep))

    def _record_read(self, path: str) -> None:
        is_known = path in self.dependencies or path in self._created_paths
        if path and not is_known and not path.startswith(self._ignored_prefixes):
            self.dependencies[path] = read_path_state(path)


_get_tracer = cache(_ReadTracer)  # an audit hook can't be removed


@contextmanager
def trace_file_reads(*, is_traceable: bool) -> Iterator[None]:
    """Add the files that are read in this context as dependencies, if any are being collected.

    Args:
        is_traceable: Whether the code uses only `TRACEABLE_LIBRARIES`. If it doesn't, or if it
            starts a process or opens a connection, `UNTRACED` is added.
    """
    if not is_collecting():
        yield
        return
    tracer = _get_tracer()
    original_stat = os.stat
    os.stat = tracer.wrap_stat(original_stat)
    tracer.active_count += 1
    try:
        yield
    finally:
        tracer.active_count -= 1
        os.stat = original_stat
        add_dependencies(tracer.dependencies if is_traceable else UNTRACED)


def _list_caller_files() -> list[str]:
    """Return the source file of each frame outside this module, innermost first."""
    frames = traceback.walk_stack(sys._getframe())
    return [name for frame, _ in frames if (name := frame.f_code.co_filename) != __file__]


def _is_importing() -> bool:
    return any("importlib" in name for name in _list_caller_files())


def _is_internal_call() -> bool:
    """Return whether this package called the standard library, as it does to start ImageJ."""
    standard_library = sysconfig.get_path("stdlib")
    package = str(Path(__file__).parents[1]) + os.sep
    for name in _list_caller_files():
        if name.startswith(package) or not name.startswith(standard_library):
            return name.startswith(package)
    return False
