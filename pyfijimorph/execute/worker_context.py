"""The state of a worker process: its environment, its Fiji and its macro runner.

A worker that only runs macros imports this module, so it must not import pandas or the steps.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pyfijimorph.bridge.fiji import Fiji
from pyfijimorph.bridge.macros.output_archive import MacroOutput
from pyfijimorph.bridge.macros.runner import MacroRunner
from pyfijimorph.bridge.macros.script import MacroInputs, Script
from pyfijimorph.core.engine import Engine
from pyfijimorph.core.resources import THREADS_VARIABLE, count_usable_cores
from pyfijimorph.embedded.engine import EMBEDDED

T = TypeVar("T")


class WorkerContext(NamedTuple):
    """The environment of a job. It is sent with every task, as a worker can outlive a job.

    Attributes:
        fiji: The location of the job's Fiji, or None for the embedded engine.
        resource_fraction: The fraction of the machine's cores and memory for this worker.
        working_directory: The directory that relative paths start from.
        environment: The environment variables, including the thread limits.
    """

    fiji: str | None
    resource_fraction: float
    working_directory: Path
    environment: dict[str, str]

    @classmethod
    def from_current_process(cls, fiji: str | None, worker_count: int) -> Self:
        """Capture this process's environment, for one of `worker_count` concurrent workers."""
        thread_count = str(max(1, count_usable_cores() // worker_count))
        limits = {THREADS_VARIABLE: thread_count, "NUMBA_NUM_THREADS": thread_count}
        return cls(fiji, 1 / worker_count, Path.cwd(), {**os.environ, **limits})


class MacroTask(NamedTuple):
    """One run of a macro.

    Attributes:
        script: The macro, with its answers and argument.
        inputs: The files that are copied for the macro to read.
        archive_path: Where the worker writes the output. It is not part of the cache key.
    """

    script: Script
    inputs: MacroInputs
    archive_path: Path | None = None

    @property
    def input_files(self) -> list[Path]:
        """The files that are copied for the macro."""
        return list(self.inputs.files.values())

    def get_cache_fields(self, hash_file: Callable[[Path], str]) -> dict[str, object]:
        """See `CacheableTask.get_cache_fields`. Paths count, as outputs can contain them."""
        return {
            "code": self.script.text.code,
            "input_kind": self.script.input_mode,
            "answers": self.script.answers,
            "subject": self.script.subject,
            "argument": self.script.argument,
            # A relative path in an answer starts there.
            "directory": str(self.script.directory) if self.script.answers else None,
            "root": str(self.inputs.root),
            "image_paths": self.inputs.image_paths,
            "file_hashes": {name: hash_file(path) for name, path in self.inputs.files.items()},
        }


_context = WorkerContext(None, 1, Path(), {})
_fiji_instances: dict[str, Fiji] = {}
_get_macro_runner = cache(MacroRunner)


def run_in_context(context: WorkerContext, function: Callable[[Any], T], task: Any) -> T:
    """Apply `context` to this worker process, and return `function(task)`."""
    global _context
    if context != _context:
        for name in _context.environment.keys() - context.environment.keys():
            os.environ.pop(name, None)
        os.environ.update(context.environment)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(int(context.environment[THREADS_VARIABLE]))
        _context = context
    os.chdir(context.working_directory)
    return function(task)


def get_worker_fiji(*, start: bool = True) -> Fiji | None:
    """Return the job's Fiji, which stays alive between tasks, or None if the job has none.

    Args:
        start: Whether to start Fiji if it isn't running, instead of returning None.
    """
    location = _context.fiji
    if not location:
        return None
    if start and location not in _fiji_instances:
        _fiji_instances[location] = Fiji(location, share=_context.resource_fraction)
    return _fiji_instances.get(location)


def get_worker_engine() -> Engine:
    """Return the job's Fiji, or the embedded engine if the job has none."""
    return get_worker_fiji() or EMBEDDED


def run_macro(task: MacroTask) -> MacroOutput:
    """Run `task` in this worker's ImageJ, and write its output to `task.archive_path`."""
    assert task.archive_path
    runner = _get_macro_runner(_context.fiji, _context.resource_fraction)
    return runner.run_on_files(task.script, task.inputs, task.archive_path)
