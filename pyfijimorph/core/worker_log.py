"""Forwarding a worker's log records and output to the loggers of its parent process.

Both travel through the worker's stderr pipe, line by line. A nested worker's lines are logged in
the worker that started it, and so are forwarded again.
"""

import json
import logging
import os
import sys
import threading
from contextlib import suppress
from typing import IO

from pyfijimorph.core.log import PACKAGE_LOGGER

logger = logging.getLogger(__name__)

_RECORD_PREFIX = b"\x1erecord "
_END_OF_CALL = b"\x1eend of call"
_MAX_LINE_BYTES = 2**20
_DRAIN_TIMEOUT = 5  # seconds


class LogSender(logging.Handler):
    """The worker's end of the pipe."""

    def __init__(self) -> None:
        super().__init__()
        self._descriptor = os.dup(2)  # unaffected by code that redirects stderr

    def install(self) -> None:
        """Send all of the package's records in this process to the parent."""
        PACKAGE_LOGGER.addHandler(self)
        PACKAGE_LOGGER.setLevel(logging.DEBUG)
        PACKAGE_LOGGER.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        fields = [record.name, record.levelno, self.format(record)]
        self._write_line(_RECORD_PREFIX + json.dumps(fields).encode())

    def mark_end_of_call(self) -> None:
        """Flush the standard streams, and send the marker that `LogReceiver.drain` waits for."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):  # closed or replaced by a step
                stream.flush()
        self._write_line(_END_OF_CALL)

    def _write_line(self, line: bytes) -> None:
        with suppress(OSError):  # the parent has exited
            # The leading newline terminates any partial line of other output.
            os.write(self._descriptor, b"\n" + line + b"\n")


class LogReceiver:
    """The parent's end of the pipe: a thread that logs each line until the worker exits.

    Args:
        pipe: The worker's stderr, which the thread closes.
        source: The prefix of each message, which identifies the worker.
    """

    def __init__(self, pipe: IO[bytes], source: str) -> None:
        self._source = source
        self._finished_calls = threading.Semaphore(0)
        threading.Thread(target=self._read_lines, args=(pipe,), daemon=True).start()

    def drain(self) -> None:
        """Wait until the output of one finished call, or of the exited worker, has been logged."""
        self._finished_calls.acquire(timeout=_DRAIN_TIMEOUT)

    def _read_lines(self, pipe: IO[bytes]) -> None:
        with pipe:
            while raw_line := pipe.readline(_MAX_LINE_BYTES):
                line = raw_line.rstrip()
                if line == _END_OF_CALL:
                    self._finished_calls.release()
                elif line:
                    self._log_line(line)
        self._finished_calls.release()

    def _log_line(self, line: bytes) -> None:
        logger_name, level, message = _parse_line(line)
        logging.getLogger(logger_name).log(level, "[%s] %s", self._source, message)
        if os.environ.get("PYFIJIMORPH_DEBUG") and not _is_worker_process():
            print(message, file=sys.stderr)


def _parse_line(line: bytes) -> tuple[str, int, str]:
    """Return the logger name, level and message. Plain output has the level DEBUG."""
    if line.startswith(_RECORD_PREFIX):
        with suppress(ValueError):  # truncated, or interleaved with other output
            logger_name, level, message = json.loads(line.removeprefix(_RECORD_PREFIX))
            return logger_name, level, message
    return logger.name, logging.DEBUG, line.decode(errors="replace")


def _is_worker_process() -> bool:
    return any(isinstance(handler, LogSender) for handler in PACKAGE_LOGGER.handlers)
