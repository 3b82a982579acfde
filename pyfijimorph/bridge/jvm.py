"""Starting a JVM in a worker process, and Java class lookup and serialization."""

import atexit
import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pyfijimorph.bridge.java_home import (
    INSTALL_ADVICE,
    JavaRuntime,
    find_java,
    get_locale_overrides,
)
from pyfijimorph.core.errors import SetupError
from pyfijimorph.core.worker import Worker
from pyfijimorph.io.java_stream import ALLOWED_CLASSES

P = ParamSpec("P")
T = TypeVar("T")
HEADLESS = "-Djava.awt.headless=true"


def configure_jvm(*options: str, runtime: JavaRuntime | None = None) -> list[str]:
    """Set the environment for `runtime` (default: `find_java()`), and return all JVM options."""
    os.environ["JAVA_HOME"] = (runtime or find_java()).home
    os.environ.update(get_locale_overrides())
    return ["-Dfile.encoding=UTF-8", "-XX:-UsePerfData", *options]


def start_jvm(
    jars: Iterable[Path | str], *options: str, runtime: JavaRuntime | None = None
) -> None:
    """Start a JVM in this process with `jars` as its class path, or raise `SetupError`."""
    import jpype

    jvm_options = configure_jvm(*options, runtime=runtime)
    class_path = list(map(str, jars))
    try:
        # python-weka-wrapper3 expects Python's strings.
        jpype.startJVM(*jvm_options, classpath=class_path, convertStrings=True, interrupt=True)
    except Exception as error:
        raise SetupError(
            f"Java at {os.environ['JAVA_HOME']} did not start ({error}); {INSTALL_ADVICE}."
        ) from None


@functools.cache
def get_java_class(class_name: str) -> Any:
    """Return the JPype class `class_name`. JPype raises `TypeError` if it does not exist."""
    import jpype

    return jpype.JClass(class_name)


def serialize_objects(*objects: Any) -> bytes:
    """Return `objects` as one Java serialization stream."""
    buffer = get_java_class("java.io.ByteArrayOutputStream")()
    with get_java_class("java.io.ObjectOutputStream")(buffer) as stream:
        for item in objects:
            stream.writeObject(item)
    return bytes(buffer.toByteArray())


def deserialize_model(content: bytes) -> tuple[Any, Any]:
    """Return the classifier and header in `content`. Only `ALLOWED_CLASSES` are loaded."""
    # A plain ObjectInputStream finds classes through its Java caller, and here there is none.
    source = get_java_class("java.io.ByteArrayInputStream")(content)
    stream = get_java_class("weka.core.SerializationHelper").getObjectInputStream(source)
    patterns = ";".join([*ALLOWED_CLASSES, "!*"])
    stream.setObjectInputFilter(
        get_java_class("java.io.ObjectInputFilter$Config").createFilter(patterns)
    )
    return stream.readObject(), stream.readObject()


class SharedJvm(Worker):
    """A worker with a JVM that serves the whole process, from first use until Python exits."""

    def __init__(self, name: str, initializer: Callable[[], object]) -> None:
        super().__init__(name, initializer)
        atexit.register(self.close)

    def wrap_remote(self, function: Callable[P, T]) -> Callable[P, T]:
        """Decorate a module-level `function` so that it runs in this worker."""

        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            return self.call(_call_wrapped, wrapper, args, kwargs)

        return wrapper


def _call_wrapped(wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return wrapper.__wrapped__(*args, **kwargs)
