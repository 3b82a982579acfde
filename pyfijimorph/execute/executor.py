"""The cached executor that runs image, slide tile and macro tasks."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pyfijimorph.bridge.jars import fetch_all_jars
from pyfijimorph.bridge.java_home import find_java
from pyfijimorph.core.dependencies import (
    Dependencies,
    add_dependencies,
    are_unchanged,
    call_with_dependencies,
)
from pyfijimorph.core.errors import BatchError, InputError
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.execute.cache import Cache, EntryFormat, JsonFormat
from pyfijimorph.execute.cluster import ClusterPool
from pyfijimorph.execute.pool import LocalPool, Pool, choose_worker_count
from pyfijimorph.execute.tasks import CacheableTask
from pyfijimorph.execute.versions import compute_software_hash
from pyfijimorph.execute.worker_cache import prestart_workers
from pyfijimorph.study.study import Study

logger = logging.getLogger(__name__)

T = TypeVar("T")
TaskT = TypeVar("TaskT", bound=CacheableTask)

_DEPENDENCY_FORMAT = JsonFormat[Dependencies](dict, suffix=".dependencies")


@dataclass(frozen=True)
class Operation(Generic[TaskT, T]):
    """A worker function whose results are cached.

    Attributes:
        function: Maps a task to its result. Workers import it by name.
        progress_label: The label of the progress bar.
        entry_format: How a result is stored in the cache.
        aborts_on_modified_input: Whether an input file that is modified during the run raises
            `InputError`, instead of failing only the tasks that read it.
    """

    function: Callable[[TaskT], T]
    progress_label: str
    entry_format: EntryFormat[T]
    aborts_on_modified_input: bool = False


class Executor:
    """Runs tasks in a worker pool, and caches each result under a hash of all its inputs.

    The files that a task was seen to read are stored beside its result, which is valid only while
    they are unchanged. Use the executor as a context manager, which closes the pool.

    Args:
        study: Provides the file hashes, the Fiji location and the worker options.
        cache_directory: Where results are stored. None disables caching.
        reuse_workers: Whether local workers stay alive for later jobs of this process.
        preload_steps: Whether local workers import the recipe steps as they start.
    """

    def __init__(
        self,
        study: Study,
        cache_directory: Path | None = None,
        *,
        reuse_workers: bool = False,
        preload_steps: bool = True,
    ) -> None:
        self.cache = Cache(cache_directory)
        self._study = study
        self._software_hash = compute_software_hash(study.fiji)
        self._reuse_workers = reuse_workers
        self._preload_steps = preload_steps
        self._pool: Pool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pool, if it is open."""
        if self._pool:
            self._pool.close()
            self._pool = None

    def open_pool(self, max_workers: int) -> Pool:
        """Return the pool. The first call opens it, with at most `max_workers` local workers.

        Raises:
            SetupError: If Java or the Dask scheduler is unavailable.
        """
        if self._pool:
            return self._pool
        # In the parent, so that missing Java gives one error and each jar is downloaded once.
        find_java()
        fetch_all_jars()
        study = self._study
        if study.options.scheduler is not None:
            self._pool = ClusterPool(study.fiji, study.options)
        else:
            self._pool = LocalPool(
                study.fiji,
                study.options,
                max_workers,
                reuse_workers=self._reuse_workers,
                preload_steps=self._preload_steps,
            )
        return self._pool

    def run_tasks(
        self,
        function: Callable[[Any], T],
        tasks: Mapping[str, Any],
        label: str,
        failures: dict[str, str] | None = None,
    ) -> Iterator[tuple[str, T]]:
        """Run `tasks` without the cache; see `Pool.run_tasks`."""
        if tasks:
            yield from self.open_pool(len(tasks)).run_tasks(function, tasks, label, failures)

    def compute_key(self, operation: Operation[TaskT, T], task: TaskT) -> str:
        """Return the cache key of the result of `operation` for `task`."""
        return compute_hash(
            {
                "software": self._software_hash,
                "operation": operation.function.__name__,
                "task": task.get_cache_fields(self._study.get_file_hash),
            }
        )

    def load_result(self, operation: Operation[TaskT, T], key: str) -> T | None:
        """Return the valid result under `key` or None, and add its dependencies to the job's."""
        dependencies = self.cache.load(key, _DEPENDENCY_FORMAT)
        if dependencies is None or not are_unchanged(dependencies):
            return None
        if (result := self.cache.load(key, operation.entry_format)) is not None:
            add_dependencies(dependencies)
        return result

    def load_cached(
        self, operation: Operation[TaskT, T], tasks: Mapping[str, TaskT]
    ) -> Iterator[tuple[str, T]]:
        """Yield `(name, result)` for each of `tasks` whose result is in the cache."""
        for name, task in tasks.items():
            result = self.load_result(operation, self.compute_key(operation, task))
            if result is not None:
                yield name, result

    def run_and_cache(
        self, operation: Operation[TaskT, T], tasks: Mapping[str, TaskT], failures: dict[str, str]
    ) -> Iterator[tuple[str, T]]:
        """Run `tasks`, cache the results, and yield `(name, result)` in order of completion.

        A result is discarded if an input file was modified after it was hashed, because the key
        would not describe the bytes that the worker read.

        Args:
            operation: The function to run.
            tasks: The tasks, by name.
            failures: Receives the error message of each failed task, by name.

        Raises:
            InputError: If an input file was modified and `operation.aborts_on_modified_input`.
            SetupError: If a worker reports an error that would affect every task.
        """
        logger.debug("Running %s on %d uncached tasks", operation.function.__name__, len(tasks))
        keys = {name: self.compute_key(operation, task) for name, task in tasks.items()}
        has_changed = self._study.file_hashes.has_changed
        for key in keys.values():  # an entry is invalid until its dependencies are written
            self.cache.delete(key, _DEPENDENCY_FORMAT)
        function = partial(call_with_dependencies, operation.function)
        results = self.run_tasks(function, tasks, operation.progress_label, failures)
        for name, (result, dependencies) in results:
            if modified_file := next(filter(has_changed, tasks[name].input_files), None):
                # Some operations write their cache entry from the worker.
                self.cache.delete(keys[name], operation.entry_format)
                failures[name] = f"{modified_file.name} changed while the job ran; run it again."
                if operation.aborts_on_modified_input:
                    raise InputError(failures[name])
            else:
                self.cache.save(keys[name], operation.entry_format, result)
                self.cache.save(keys[name], _DEPENDENCY_FORMAT, dependencies)
                add_dependencies(dependencies)
                yield name, result

    def load_or_run(
        self, operation: Operation[TaskT, T], tasks: Mapping[str, TaskT], failures: dict[str, str]
    ) -> Iterator[tuple[str, T]]:
        """Yield the results of `load_cached`, then those of `run_and_cache` for the other tasks."""
        pending = dict(tasks)
        for name, result in self.load_cached(operation, tasks):
            del pending[name]
            yield name, result
        yield from self.run_and_cache(operation, pending, failures)


def prestart_study_workers(study: Study) -> None:
    """Start the local workers of `study`, so that their imports overlap with input validation."""
    if study.options.scheduler is None:
        prestart_workers(choose_worker_count(study.fiji, study.options, len(study.images)))


def create_batch_error(failures: Mapping[str, str]) -> BatchError:
    """Return an error that quotes the first of `failures`, by name, and counts the others."""
    name = min(failures)
    message = f"{name}: {failures[name]}"
    if len(failures) > 1:
        message += f" The other {len(failures) - 1} failed too."
    return BatchError(message)
