"""A worker pool on a Dask cluster, whose machines must see the input files at the same paths."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any

from pyfijimorph.core.errors import PyfijimorphError, SetupError, StepError
from pyfijimorph.core.resources import count_usable_cores
from pyfijimorph.execute.pool import Pool, run_task
from pyfijimorph.execute.versions import compute_source_hash
from pyfijimorph.execute.worker_cache import ImageWorker
from pyfijimorph.execute.worker_context import WorkerContext
from pyfijimorph.options.groups import WorkerOptions

# Pairs of a Dask future and the completed download of its result.
_CompletionQueue = queue.SimpleQueue[tuple[Any, Future[Any]]]

_thread_state = threading.local()


class ClusterPool(Pool):
    """A pool that submits tasks to Dask.

    Args:
        fiji: The location of Fiji on the cluster's machines, or None for the embedded engine.
        options: The scheduler's address or a `distributed.Client`, and the timeout of a task.

    Raises:
        SetupError: If Dask is not installed, or the scheduler is unreachable.
    """

    def __init__(self, fiji: str | None, options: WorkerOptions) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SetupError(
                'A cluster needs Dask; in the pyfijimorph directory, run: pip install ".[cluster]"'
            ) from None
        self._fiji = fiji
        self._timeout = options.timeout
        self._owns_client = isinstance(options.scheduler, str)
        try:
            self._client: Any = (
                Client(options.scheduler, timeout=min(self._timeout, 30), set_as_default=False)
                if self._owns_client
                else options.scheduler
            )
        except (OSError, ValueError) as error:
            raise SetupError(
                f"No Dask scheduler answers at {options.scheduler} ({error})."
            ) from None

    def close(self) -> None:
        if self._owns_client:
            with suppress(OSError):  # This includes TimeoutError.
                self._client.close(timeout=2)

    def _iter_results(
        self, function: Callable[[Any], Any], tasks: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        from distributed import KilledWorker

        run = partial(_run_on_cluster, self._fiji, self._timeout, compute_source_hash(), function)
        pending_names = {}
        completed: _CompletionQueue = queue.SimpleQueue()
        try:
            self._count_workers()  # Raises at once if the scheduler is lost.
            for name, task in tasks.items():
                # Dask searches arguments for nested tasks, so `task` is bound into the callable.
                future = self._client.submit(partial(run, task), pure=False)
                pending_names[future] = name
                self._start_download(future, completed)
            while pending_names:
                future, download = self._wait_for_download(completed)
                name = pending_names.pop(future)
                try:
                    yield name, download.result()
                except KilledWorker:
                    yield name, StepError("Several cluster workers died while running this task.")
        except ImportError as error:
            raise SetupError(f"Install pyfijimorph on the cluster's workers ({error}).") from None
        except (CancelledError, OSError):
            raise SetupError(
                "The connection to the Dask scheduler was lost; when it is available, run the job "
                "again to resume."
            ) from None
        finally:
            for future in pending_names:
                future.release()

    def _start_download(self, future: Any, completed: _CompletionQueue) -> None:
        """Add `future` to `completed` once its result is local; a remote result can be lost."""

        async def await_result() -> Any:
            return await future

        download = asyncio.run_coroutine_threadsafe(await_result(), self._client.loop.asyncio_loop)
        download.add_done_callback(lambda _: completed.put((future, download)))

    def _wait_for_download(self, completed: _CompletionQueue) -> tuple[Any, Future[Any]]:
        """Return the next item of `completed`. Unlike Dask, time out if there are no workers."""
        last_worker_time = time.monotonic()
        while True:
            with suppress(queue.Empty):
                return completed.get(timeout=min(self._timeout / 4, 2))
            if self._count_workers():
                last_worker_time = time.monotonic()
            elif time.monotonic() - last_worker_time > 0.75 * self._timeout:
                raise SetupError(
                    "The Dask cluster has no workers, and none joined within --timeout; start "
                    "some and run the job again to resume."
                )

    def _count_workers(self) -> int:
        client = self._client
        if client.status != "running":
            raise ConnectionError
        return len(client.sync(client.scheduler.ncores, callback_timeout=0.75 * self._timeout))


def _run_on_cluster(
    fiji: str | None, timeout: float, source_hash: str, function: Callable[[Any], Any], task: Any
) -> Any | PyfijimorphError:
    """Run `function(task)` in a child process that this Dask thread keeps alive between tasks."""
    if source_hash != compute_source_hash():
        raise SetupError("A cluster worker has another version of pyfijimorph; install the same.")
    workers = vars(_thread_state)
    if str(fiji) not in workers:
        workers[str(fiji)] = ImageWorker()
    context = WorkerContext.from_current_process(fiji, count_usable_cores())
    return run_task(workers[str(fiji)], context, function, task, timeout)
