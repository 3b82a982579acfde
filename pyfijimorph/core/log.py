"""Destinations for the package's log records: a job's log file and stderr.

Modules log to `logging.getLogger(__name__)`. `core.worker` forwards the records and the output of
worker processes to the same loggers. Destinations are process-wide, so jobs that run concurrently
in one process receive each other's records.
"""

import io
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TextIO

PACKAGE_LOGGER = logging.getLogger("pyfijimorph")
PACKAGE_LOGGER.addHandler(logging.NullHandler())  # disables logging's fallback to stderr

_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
_lock = threading.Lock()
_active_handlers: list[logging.Handler] = []
_logger_override = ExitStack()


class LogFile(logging.Handler):
    """A handler that buffers records in memory until `open` gives it a file."""

    def __init__(self) -> None:
        super().__init__()
        self._stream: TextIO = io.StringIO()

    def open(self, path: Path) -> None:
        """Append the buffered records and all later ones to `path`, creating its directory."""
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
        self.acquire()
        try:
            with self._stream as previous_stream:
                self._stream = file
                if isinstance(previous_stream, io.StringIO):
                    file.write(previous_stream.getvalue())
        finally:
            self.release()

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk, or a record that arrives during `close`, must not fail the job.
        with suppress(OSError, ValueError):
            self._stream.write(self.format(record) + "\n")

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()
        super().close()


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(self.format(record) + "\n")


class _RootForwarder(logging.Handler):
    """Passes records to the application's root handlers, if it has any."""

    def emit(self, record: logging.LogRecord) -> None:
        if logging.root.handlers:
            logging.root.callHandlers(record)


@contextmanager
def log_to_file(path: Path | None = None) -> Iterator[LogFile]:
    """Append the package's log records of every level to a file within the context.

    Args:
        path: The log file. If None, records are buffered until `open(path)` is called on the
            yielded handler, and are discarded if it never is.

    Yields:
        The handler. Its file is closed on exit.

    Raises:
        OSError: If `path` can't be opened.
    """
    with closing(LogFile()) as handler, _attach_handler(handler):
        if path is not None:
            handler.open(path)
        yield handler


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write the package's log records of every level to stderr within the context."""
    with _attach_handler(_StderrHandler()):
        yield


@contextmanager
def _attach_handler(handler: logging.Handler) -> Iterator[None]:
    """Attach `handler`. Contexts may overlap in any order, since jobs may run in threads."""
    handler.setFormatter(_FORMATTER)
    with _lock:
        if not _active_handlers:
            _logger_override.enter_context(_enable_all_levels())
        _active_handlers.append(handler)
        PACKAGE_LOGGER.addHandler(handler)
    try:
        yield
    finally:
        with _lock:
            PACKAGE_LOGGER.removeHandler(handler)
            _active_handlers.remove(handler)
            if not _active_handlers:
                _logger_override.close()


@contextmanager
def _enable_all_levels() -> Iterator[None]:
    """Lower the package's level to DEBUG without sending more records to the root handlers."""
    level = PACKAGE_LOGGER.level
    propagate = PACKAGE_LOGGER.propagate
    forwarder = _RootForwarder(PACKAGE_LOGGER.getEffectiveLevel())
    PACKAGE_LOGGER.propagate = False
    if propagate:
        PACKAGE_LOGGER.addHandler(forwarder)
    PACKAGE_LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        PACKAGE_LOGGER.setLevel(level)
        PACKAGE_LOGGER.removeHandler(forwarder)
        PACKAGE_LOGGER.propagate = propagate
