"""Worker pools. A worker that hangs or dies fails only the task that it was running."""

import logging
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from pyfijimorph.core.errors import PyfijimorphError, SetupError
from pyfijimorph.core.progress import track_progress
from pyfijimorph.core.resources import count_usable_cores, get_usable_memory
from pyfijimorph.core.worker import Worker
from pyfijimorph.execute.worker_cache import acquire_workers, release_workers
from pyfijimorph.execute.worker_context import WorkerContext, run_in_context
from pyfijimorph.options.groups import WorkerOptions

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FIJI_WORKER_BYTES = 4 * 2**30
_EMBEDDED_WORKER_BYTES = 2**30


def choose_worker_count(fiji: str | None, options: WorkerOptions, task_count: int) -> int:
    """Return `options.workers`, or as many as cores and memory allow; at most `task_count`."""
    memory_limit = get_usable_memory() // (_FIJI_WORKER_BYTES if fiji else _EMBEDDED_WORKER_BYTES)
    return max(1, min(options.workers or min(count_usable_cores(), memory_limit), task_count))


def run_task(
    worker: Worker, context: WorkerContext, function: Callable[[Any], T], task: Any, timeout: float
) -> T | PyfijimorphError:
    """Run `function(task)` in `worker` for up to `timeout` seconds; return its result or error.

    Raises:
        SetupError: Raised instead of returned, because it would affect every task.
    """
    try:
        return worker.call_with_timeout(timeout, run_in_context, context, function, task)
    except SetupError:
        raise
    except PyfijimorphError as error:
        return error


class Pool(ABC):
    """Runs tasks in parallel, each in a worker process."""

    def run_tasks(
        self,
        function: Callable[[Any], T],
        tasks: Mapping[str, Any],
        label: str,
        failures: dict[str, str] | None = None,
    ) -> Iterator[tuple[str, T]]:
        """Yield `(name, function(task))` for each successful task, in order of completion.

        Args:
            function: A picklable function of one task.
            tasks: The picklable tasks, by name.
            label: The label of the progress bar.
            failures: Receives the error message of each failed task, by name.

        Raises:
            PyfijimorphError: If a task fails and `failures` is None.
            SetupError: If a task fails in a way that would affect every task.
        """
        for name, result in track_progress(self._iter_results(function, tasks), label, len(tasks)):
            if not isinstance(result, PyfijimorphError):
                yield name, result
            elif failures is None:
                raise type(result)(f"{name}: {result}") from result
            else:
                logger.debug("Task %r failed", name, exc_info=result)
                failures[name] = str(result)

    @abstractmethod
    def close(self) -> None:
        """Stop or release the workers."""

    @abstractmethod
    def _iter_results(
        self, function: Callable[[Any], Any], tasks: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        """Yield each task's name and the return value of `run_task`, in order of completion."""


class LocalPool(Pool):
    """A pool of child processes.

    Args:
        fiji: The location of the job's Fiji, or None for the embedded engine.
        options: The requested number of workers, and the timeout of a task.
        max_workers: An upper limit on the number of workers.
        reuse_workers: Whether `close` keeps idle workers alive for later jobs.
        preload_steps: Whether new workers import the recipe steps as they start.
    """

    def __init__(
        self,
        fiji: str | None,
        options: WorkerOptions,
        max_workers: int,
        *,
        reuse_workers: bool,
        preload_steps: bool,
    ) -> None:
        worker_count = choose_worker_count(fiji, options, max_workers)
        logger.debug("Opening a pool of %d local workers", worker_count)
        self._context = WorkerContext.from_current_process(fiji, worker_count)
        self._timeout = options.timeout
        self._workers = acquire_workers(worker_count, preload_steps=preload_steps)
        self._reuse_workers = reuse_workers
        self._threads = ThreadPoolExecutor(worker_count)
        self._is_busy = False

    def close(self) -> None:
        workers = self._workers
        self._workers = []
        if self._reuse_workers and not self._is_busy:
            self._threads.shutdown()
            release_workers(workers)
            return
        # Two passes, because a thread that has just taken a task restarts its worker.
        for wait in (False, True):
            self._threads.shutdown(wait=wait, cancel_futures=True)
            for worker in workers:
                worker.close()

    def _iter_results(
        self, function: Callable[[Any], Any], tasks: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        idle_workers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            idle_workers.put(worker)

        def run_on_idle_worker(name: str) -> tuple[str, Any]:
            worker = idle_workers.get()
            try:
                return name, run_task(worker, self._context, function, tasks[name], self._timeout)
            finally:
                idle_workers.put(worker)

        self._is_busy = True
        # A list of the futures would keep every result in memory.
        futures = (self._threads.submit(run_on_idle_worker, name) for name in tasks)
        for future in as_completed(futures):
            yield future.result()
        self._is_busy = False
