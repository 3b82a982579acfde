"""A process-wide cache of idle workers, since starting one takes longer than most images do.

Workers are started while a job validates its inputs, and are kept for a script's next job. The
command line imports this module early, so it must import no heavy library.
"""

import atexit
import os
import sys
import threading
from importlib import import_module

from pyfijimorph.core.resources import count_usable_cores
from pyfijimorph.core.worker import Worker, pause_garbage_collection

_IDLE_TIMEOUT_SECONDS = 300
_WORKER_ENVIRONMENT = {
    # The matrices are small, and starting OpenBLAS's threads is slow.
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc unmaps every large array, and the next one causes a fault for each page.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}
# Prefixes of the environment variables that a worker's libraries and JVM read only at startup.
_STARTUP_VARIABLE_PREFIXES = ("PYFIJIMORPH_", "PYTHON", "JAVA", "PATH", "HF_", "CUDA_")

_idle_workers: list["ImageWorker"] = []
_lock = threading.Lock()


class ImageWorker(Worker):
    """A worker process that can be cached.

    Args:
        preload_steps: Whether the process imports the recipe steps as it starts.

    Attributes:
        startup_state: The parent's state at creation. Only a job with an equal state reuses it.
        idle_timer: Shuts the worker down after it has been idle for too long.
    """

    def __init__(self, *, preload_steps: bool = True) -> None:
        initializer = _import_steps if preload_steps else None
        super().__init__("The worker", initializer, _WORKER_ENVIRONMENT)
        self.startup_state = _get_startup_state()
        self.idle_timer: threading.Timer | None = None


def acquire_workers(count: int, *, preload_steps: bool = True) -> list[ImageWorker]:
    """Return `count` running or starting workers, from the cache where possible."""
    state = _get_startup_state()
    with _lock:
        compatible = [worker for worker in reversed(_idle_workers) if worker.startup_state == state]
        workers = compatible[:count]
        for worker in workers:
            _remove_idle_worker(worker)
    workers += [ImageWorker(preload_steps=preload_steps) for _ in range(count - len(workers))]
    for worker in workers:
        worker.prestart()
    return workers


def release_workers(workers: list[ImageWorker]) -> None:
    """Add `workers` to the cache, which holds at most one worker per core."""
    with _lock:
        # The first worker has run the most tasks, so it is the first to be acquired again.
        for worker in reversed(workers):
            worker.idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _shut_down, [worker])
            worker.idle_timer.daemon = True
            worker.idle_timer.start()
            _idle_workers.append(worker)
        surplus = _idle_workers[: -count_usable_cores()]
    _shut_down(*surplus)


def prestart_workers(count: int = 1) -> None:
    """Ensure that `count` workers are in the cache, without waiting for them to start."""
    release_workers(acquire_workers(count))


@atexit.register
def shut_down_idle_workers() -> None:
    """Stop every worker in the cache."""
    _shut_down(*_idle_workers)


def _shut_down(*workers: ImageWorker) -> None:
    """Stop those of `workers` that are still idle."""
    with _lock:
        for worker in workers:
            if worker in _idle_workers:
                _remove_idle_worker(worker)
                worker.close()


def _remove_idle_worker(worker: ImageWorker) -> None:
    _idle_workers.remove(worker)
    if worker.idle_timer:
        worker.idle_timer.cancel()


def _get_startup_state() -> object:
    """Return the process ID, the import path and the variables that workers read at startup."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_STARTUP_VARIABLE_PREFIXES)
    }
    return os.getpid(), list(map(os.path.abspath, sys.path)), variables


def _import_steps() -> None:
    with pause_garbage_collection():
        import_module("pyfijimorph.execute.scale_estimation")
        import_module("pyfijimorph.recipes.steps")
        import_module("scipy.ndimage")
