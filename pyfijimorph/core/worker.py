"""A child process that runs functions on request.

A JVM can't be restarted or share its process with another JVM, plugins print and hang, and decoders
crash. Such code runs in a `Worker`, which can be killed and replaced. Unlike `multiprocessing`, a
worker never imports the user's script, and it exits as soon as its parent does.
"""

import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, ParamSpec, TypeVar

from pyfijimorph.core.errors import PyfijimorphError, StepError
from pyfijimorph.core.worker_log import LogReceiver, LogSender

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

_BOOTSTRAP_CODE = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_requests; "
    "serve_requests()"
)
EXIT_CALLBACKS: list[Callable[[], object]] = []  # run in a worker after its parent has exited


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector during imports, which create many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Worker:
    """A child process that starts on the first call, and restarts on the call after it exited.

    Its log records, stdout and stderr go to this process's loggers.

    Args:
        name: Identifies the worker in error messages and in the log.
        initializer: A picklable function that runs once in each new process.
        environment: Environment variables to add for the process.
    """

    def __init__(
        self,
        name: str,
        initializer: Callable[[], object] | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        self.name = name
        self._environment = environment or {}
        self._initializer = initializer
        self._process: subprocess.Popen[bytes] | None = None
        self._log_receiver: LogReceiver | None = None
        self._is_initializing = False
        self._parent_pid = os.getpid()
        self._lock = threading.Lock()

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `call_with_timeout`, with no timeout."""
        return self.call_with_timeout(None, function, *args, **kwargs)

    def call_with_timeout(
        self, timeout: float | None, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `function(*args, **kwargs)`, computed in the worker.

        Args:
            timeout: Seconds until the worker is killed, not counting its initializer; or None.
            function: A picklable function.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Raises:
            PyfijimorphError: If `function` raises one.
            StepError: If `function` raises any other exception, times out or ends the process.
        """
        with self._lock:
            self._ensure_started()
            if self._is_initializing:
                self._is_initializing = False
                try:
                    self._execute_request(None, None)
                except BaseException:
                    self.close()
                    raise
            return self._execute_request((function, args, kwargs), timeout)

    def prestart(self) -> None:
        """Start the process without waiting. The first call raises any start-up error."""
        with self._lock:
            self._ensure_started()

    def close(self) -> None:
        """Kill the process, if it is running."""
        process, self._process = self._process, None
        if process and self._parent_pid == os.getpid():
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()

    def _ensure_started(self) -> None:
        if self._parent_pid != os.getpid():  # a forked copy must not share its parent's pipes
            self._parent_pid = os.getpid()
            self._process = None
        if self._process and self._process.poll() is None:
            return
        self.close()
        self._process = process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP_CODE, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | self._environment,
            start_new_session=True,  # only the parent handles Ctrl-C
        )
        assert process.stdin and process.stderr
        source = f"{self.name}, pid {process.pid}"
        logger.debug("[%s] Started", source)
        self._log_receiver = LogReceiver(process.stderr, source)
        self._is_initializing = bool(self._initializer)
        if self._initializer:
            with suppress(OSError):  # the process has already exited
                _send_message(pickle.dumps((self._initializer, (), {})), process.stdin)

    def _execute_request(self, request: object, timeout: float | None) -> Any:
        """Send `request` and return its result. With None, return a pending request's result."""
        process = self._process
        log_receiver = self._log_receiver
        if not (process and process.stdin and process.stdout and log_receiver):
            raise StepError(f"{self.name} was stopped.")
        message = pickle.dumps(request)
        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, process.kill)
        timer.daemon = True
        timer.start()
        try:
            if request:
                _send_message(message, process.stdin)
            succeeded, value = pickle.load(process.stdout)
            timer.cancel()
            log_receiver.drain()
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            timer.join(0.1)
            timed_out = timer.finished.is_set()
            self.close()
            log_receiver.drain()
            logger.debug("[%s, pid %d] Exit status %s", self.name, process.pid, process.returncode)
            cause = f"took over {timeout:g} s" if timed_out else "died (out of memory?)"
            raise StepError(f"{self.name} {cause} and was stopped.") from None
        except BaseException:
            self.close()  # otherwise the next call would receive this call's response
            raise
        finally:
            timer.cancel()
        if not succeeded:
            raise value
        return value


def _send_message(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve_requests() -> None:
    """Run the worker's main loop.

    The request and response pipes move to private descriptors, and stdout is redirected to stderr,
    so that output from Java or from a step can't corrupt a response.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    request_pipe = os.fdopen(os.dup(0), "rb")
    response_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    log_sender = LogSender()
    log_sender.install()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_pipe, requests), daemon=True).start()
    while True:
        response = _handle_request(requests.get())
        log_sender.mark_end_of_call()
        response_pipe.write(response)
        response_pipe.flush()
        del response  # an idle worker holds no result


def _read_requests(pipe: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        for callback in EXIT_CALLBACKS:
            callback()
        os._exit(0)  # the parent has exited, and Java's threads may never finish


def _handle_request(message: bytes) -> bytes:
    """Run a pickled call, and return a pickled `(succeeded, result or error)`."""
    try:
        function, args, kwargs = pickle.loads(message)
        return pickle.dumps((True, function(*args, **kwargs)))
    except PyfijimorphError as error:
        return pickle.dumps((False, error))
    except Exception as error:  # Java's exceptions can't be pickled
        logger.debug("Unexpected exception", exc_info=True)
        step_error = StepError(" ".join(f"{type(error).__name__}: {error}".split()))
        step_error.add_note(traceback.format_exc())
        return pickle.dumps((False, step_error))
