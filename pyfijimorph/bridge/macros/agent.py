"""A Java agent for the macro worker's JVM, which can modify Java's own classes."""

import io
import zipfile
from pathlib import Path
from typing import Any

from pyfijimorph.bridge.java_home import JavaRuntime
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.storage import write_atomically

_AGENT_CLASS = "javassist.util.HotSwapAgent"  # only stores its Instrumentation in a static field
_MANIFEST = f"Manifest-Version: 1.0\nPremain-Class: {_AGENT_CLASS}\nCan-Redefine-Classes: true\n"


def build_agent_options(directory: Path, runtime: JavaRuntime) -> list[str]:
    """Write the agent's jar to `directory`; return the JVM options, or none if it can't load."""
    path = directory / "agent.jar"
    has_native_library = any(Path(runtime.home).glob("*/*instrument.*"))
    if not has_native_library or "=" in str(path):  # "=" would start the agent's argument
        return []
    if not path.exists():
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("META-INF/MANIFEST.MF", _MANIFEST)
        write_atomically(path, buffer.getvalue())
    return [f"-javaagent:{path}"]


def get_instrumentation() -> Any:
    """Return the JVM's `Instrumentation`, or None if it started without the agent."""
    field = get_java_class(_AGENT_CLASS).class_.getDeclaredField("instrumentation")
    field.setAccessible(True)
    return field.get(None)
