"""The files that a computation read, which decide whether its cached result is still valid.

Dependencies map a path to its state: the hash of a file's content, "directory" or "missing". A path
with a trailing separator stands for the list of a directory's entries.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pyfijimorph.core.storage import compute_hash, get_file_signature, hash_file

T = TypeVar("T")
TaskT = TypeVar("TaskT")
Dependencies = dict[str, str]

UNKNOWN_STATE = "unknown"  # equals the state of no path
# The dependencies of code whose reads can't be observed. Its result is never reused.
UNTRACED: Mapping[str, str] = {"": UNKNOWN_STATE}
VIRTUAL_DIRECTORIES = ("/proc/", "/sys/", "/dev/")

_collector: ContextVar[Dependencies | None] = ContextVar("dependencies", default=None)


@contextmanager
def collect_dependencies() -> Iterator[Dependencies]:
    """Yield the mapping that `add_dependencies` fills in this context."""
    token = _collector.set(dependencies := Dependencies())
    try:
        yield dependencies
    finally:
        _collector.reset(token)


def is_collecting() -> bool:
    """Return whether this context is inside `collect_dependencies`."""
    return _collector.get() is not None


def add_dependencies(dependencies: Mapping[str, str]) -> None:
    """Add to the innermost collector, if any. A path with two states gets `UNKNOWN_STATE`."""
    if (collected := _collector.get()) is not None:
        for path, state in dependencies.items():
            if collected.setdefault(path, state) != state:
                collected[path] = UNKNOWN_STATE


def call_with_dependencies(function: Callable[[TaskT], T], task: TaskT) -> tuple[T, Dependencies]:
    """Return `function(task)` and the dependencies that it added."""
    with collect_dependencies() as dependencies:
        return function(task), dependencies


def are_unchanged(dependencies: Mapping[str, str]) -> bool:
    """Return whether every path in `dependencies` still has its recorded state."""
    return all(read_path_state(path) == state for path, state in dependencies.items())


def read_path_state(path: str) -> str:
    """Return the current state of `path`. A relative path starts at the working directory."""
    try:
        if path.endswith(os.sep):
            return compute_hash(sorted(entry.name for entry in Path(path).iterdir()))
        if Path(path).is_file():
            return _hash_file_version(Path(path).absolute(), get_file_signature(Path(path)))
        return "directory" if Path(path).is_dir() else "missing"
    except (OSError, ValueError):
        return "missing"


@lru_cache(4096)
def _hash_file_version(path: Path, _signature: object) -> str:
    return hash_file(path)
