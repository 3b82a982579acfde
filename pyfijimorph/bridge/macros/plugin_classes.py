"""Reporting each plugin class as Java initializes it. This runs in the macro worker process.

Plugins load on first use, after ImageJ's `Snapshot` is taken. A class file transformer lets the
snapshot record their static fields before any command changes them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros.agent import get_instrumentation
from pyfijimorph.bridge.macros.patches import TRANSFORMER_CLASS


def watch_plugin_classes(directory: Path, on_initialized: Callable[[Any], None]) -> Any:
    """Call `on_initialized(java_class)` after the static initializer of a class in `directory`.

    Returns:
        A Java queue that receives the name of each loaded class that has no static initializer.
        Adding one would change the class's default serialVersionUID.
    """
    import jpype

    transformer = get_java_class(TRANSFORMER_CLASS)
    transformer.directory = get_java_class("java.io.File")(str(directory)).toPath()
    transformer.pool = get_java_class("javassist.ClassPool")(True)
    transformer.names = get_java_class("java.util.concurrent.ConcurrentLinkedQueue")()
    transformer.listener = jpype.JProxy("java.util.function.Consumer", {"accept": on_initialized})
    if instrumentation := get_instrumentation():
        instrumentation.addTransformer(transformer())
    return transformer.names
