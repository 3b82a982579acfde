"""Starting ImageJ with off-screen windows. This runs in the macro worker process.

Caciocavallo is an AWT toolkit that needs no screen. Java starts headless, so that it loads none of
the system's display libraries, and the toolkit is installed afterwards.
"""

import os
from pathlib import Path
from typing import Any

import filelock

from pyfijimorph.bridge import fiji_startup, jars, jvm
from pyfijimorph.bridge.fiji_installation import build_class_path
from pyfijimorph.bridge.java_home import find_bundled_java, find_java
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros import agent, patches
from pyfijimorph.core.errors import SetupError
from pyfijimorph.core.storage import compute_hash, get_cache_directory, hash_file

_TOOLKIT_PACKAGE = "com.github.caciocavallosilano.cacio.ctc"
_OPENED_PACKAGES = [
    *(f"java.desktop/{name}" for name in "java.awt java.awt.peer java.awt.dnd.peer".split()),
    *(
        f"java.desktop/sun.{name}"
        for name in "awt awt.event awt.image awt.datatransfer font java2d".split()
    ),
    *(f"java.desktop/{name}" for name in "sun.java2d.pipe sun.swing javax.swing".split()),
    *(f"java.base/java.{name}" for name in "io lang lang.reflect util".split()),
    "java.base/java.util.concurrent.atomic",
]
# These classes load native display libraries, unless they are initialized while headless.
_NATIVE_AWT_CLASSES = """
    AWTEvent Button Checkbox CheckboxMenuItem Choice Color Component Container Cursor Dialog
    Dimension Event FileDialog FontMetrics Frame Insets KeyboardFocusManager Label List Menu MenuBar
    MenuComponent MenuItem Rectangle Scrollbar ScrollPane ScrollPaneAdjustable SystemColor TextArea
    TextField Toolkit TrayIcon Window event.InputEvent event.KeyEvent event.MouseEvent
"""


def start_jvm(fiji: str | None, resource_fraction: float, home: Path) -> Path:
    """Start a JVM with the patched classes and the off-screen toolkit; return ImageJ's jar.

    If `fiji` is None, plain ImageJ runs with `home` as its directory.
    """
    jar_paths = jars.fetch_all_jars()
    runtime = (fiji and find_bundled_java(fiji)) or find_java()
    imagej_class_path = _get_fiji_class_path(fiji) if fiji else [jar_paths[jars.IMAGEJ]]
    imagej_jar = next(
        (jar for jar in imagej_class_path if jar.match("ij-1.*.jar") or jar.name == "ij.jar"), None
    )
    if imagej_jar is None:
        raise SetupError(f"The Fiji at {fiji} has no ImageJ jar; run Help > Update in it.")
    toolkit = [jar_paths[jar] for jar in jars.TOOLKIT]
    patch_directory = get_cache_directory("patches") / compute_hash(
        hash_file(imagej_jar), hash_file(Path(patches.__file__))
    )
    patch_directory.mkdir(exist_ok=True)
    os.environ.pop("DISPLAY", None)
    imagej_directory = fiji if fiji and Path(fiji).is_dir() else home
    jvm.start_jvm(
        [patch_directory, jar_paths[jars.JAVASSIST], *toolkit, *imagej_class_path],
        jvm.HEADLESS,
        *agent.build_agent_options(patch_directory, runtime),
        *fiji_startup.build_jvm_options(resource_fraction),
        *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENED_PACKAGES),
        *(f"-D{name}.dir={imagej_directory}" for name in ("plugins", "imagej", "ij", "fiji")),
        "-Xms128m",  # with the next option, the heap grows only when it is full
        "-XX:-UseAdaptiveSizePolicy",
        "-Dsun.misc.unsafe.memory.access=allow",  # from Java 24, its warning needs a caller in Java
        "-Dcacio.managed.screensize=1280x1024",
        runtime=runtime,
    )
    with filelock.FileLock(patch_directory / "lock"):
        if not (patch_directory / "complete").exists():
            patches.write_patches(patch_directory, [imagej_jar], toolkit)
            (patch_directory / "complete").touch()
    _install_toolkit()
    return imagej_jar


def _get_fiji_class_path(fiji: str) -> list[Path]:
    if not Path(fiji).is_dir():
        raise SetupError(
            f"For macros, --fiji must be a directory and not a version; received {fiji}."
        )
    return build_class_path(fiji)


def _install_toolkit() -> None:
    environment = get_java_class("java.awt.GraphicsEnvironment")
    environment.getLocalGraphicsEnvironment()
    try:
        get_java_class("java.awt.Font")("Dialog", 0, 12).getNumGlyphs()
    except Exception as error:
        raise SetupError(
            f"Java can't load a font ({error}), which ImageJ's windows need; install fontconfig "
            "and one font, as with: apt install fontconfig fonts-dejavu-core"
        ) from None
    for name in _NATIVE_AWT_CLASSES.split():
        get_java_class("java.lang.Class").forName(f"java.awt.{name}")
    for name in ("headless", "defaultHeadless"):
        _set_static_field(environment.class_, name, get_java_class("java.lang.Boolean").FALSE)
    get_java_class("java.lang.System").setProperty("java.awt.headless", "false")
    holder = get_java_class("java.lang.Class").forName("java.awt.GraphicsEnvironment$LocalGE")
    _set_static_field(
        holder,
        "INSTANCE",
        get_java_class(f"{_TOOLKIT_PACKAGE}.CTCGraphicsEnvironment").getInstance(),
    )
    splash = get_java_class("java.awt.Window").class_.getDeclaredField("beforeFirstWindowShown")
    splash.setAccessible(True)
    splash.get(None).set(False)  # closing a splash screen also needs a display library
    toolkit = get_java_class(f"{_TOOLKIT_PACKAGE}.CTCToolkit")()
    _set_static_field(get_java_class("java.awt.Toolkit").class_, "toolkit", toolkit)
    toolkit.getSystemEventQueue().push(get_java_class("pyfijimorph.Events")())


def _set_static_field(owner: Any, name: str, value: Any) -> None:
    """Set a static field through `Unsafe`, which also works if it is final."""
    unsafe_field = get_java_class("sun.misc.Unsafe").class_.getDeclaredField("theUnsafe")
    unsafe_field.setAccessible(True)
    unsafe = unsafe_field.get(None)
    field = owner.getDeclaredField(name)
    unsafe.putObjectVolatile(unsafe.staticFieldBase(field), unsafe.staticFieldOffset(field), value)
