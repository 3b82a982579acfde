"""Finding the cause of a plugin's failure. This runs in Fiji's worker process.

Plugins print their threads' exceptions and continue, so the cause is often only in Java's output.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.errors import PyfijimorphError, SetupError, StepError

logger = logging.getLogger(__name__)

_MISSING_CLASS_PATTERN = r"(?:NoClassDefFoundError|ClassNotFoundException): (?!Could not)([\w./$]+)"
_EXCEPTION_PATTERN = r"^(?:Exception in thread \".*?\" |Caused by: )?(.+)\r?\n\tat "


@contextmanager
def capture_java_output() -> Iterator[Callable[[], str]]:
    """Yield a function that returns Java's stdout and stderr so far. Log them on exit."""
    system = get_java_class("java.lang.System")
    original_stdout, original_stderr = system.out, system.err
    buffer = get_java_class("java.io.ByteArrayOutputStream")()
    stream = get_java_class("java.io.PrintStream")(buffer, True)
    system.setOut(stream)
    system.setErr(stream)
    try:
        yield lambda: str(buffer.toString())
    finally:
        system.setOut(original_stdout)
        system.setErr(original_stderr)
        if buffer.size():
            logger.debug("Java output:\n%s", str(buffer.toString()).rstrip())


def extract_uncaught_exceptions(output: str) -> str:
    """Return Java's `output` from the first exception that ended a non-AWT thread, or ""."""
    return "".join(re.findall(r'(?ms)^Exception in thread "(?!AWT).*', output))


def describe_exception(output: str) -> str | None:
    """Describe the first exception in Java's `output` for the user, or return None."""
    if missing_class := describe_missing_class(output):
        return missing_class
    if "OutOfMemoryError" in output:
        return "it ran out of memory; lower --workers"
    match = re.search(_EXCEPTION_PATTERN, output, re.MULTILINE)
    return " ".join(match[1].split())[:300] if match else None


def describe_missing_class(output: str) -> str | None:
    """Describe the missing class that Java's `output` reports and the fix, or return None."""
    if not (match := re.search(_MISSING_CLASS_PATTERN, output)):
        return None
    class_name = match[1].replace("/", ".")
    if class_name.startswith("imagescience."):
        return f"this Fiji lacks ImageScience ({class_name}); add that update site in Help > Update"
    return f"this Fiji lacks the class {class_name}; install its plugin, or run Help > Update"


def call_plugin(plugin: str, function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, translating the failures of `plugin`.

    Raises:
        SetupError: If a class is missing, which would affect every image.
        StepError: For any other failure.
    """
    import jpype

    with capture_java_output() as get_output:
        try:
            result = function(*args)
            if not describe_missing_class(get_output()):
                return result
            reason = ""
        except PyfijimorphError:
            raise
        except Exception as error:
            is_java = isinstance(error, jpype.JException)
            reason = str(error.stacktrace() if is_java else error)  # type: ignore[attr-defined]
            logger.debug("The %s plugin raised: %s", plugin, reason)
        full_output = f"{get_output()}\n{reason}"
    error_type = SetupError if describe_missing_class(full_output) else StepError
    cause = describe_exception(full_output) or " ".join(reason.split())[:300]
    raise error_type(f"Fiji's {plugin} plugin failed: {cause}.")
