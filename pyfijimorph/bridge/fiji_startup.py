"""Starting headless Fiji and listing its plugins. This runs in Fiji's worker process."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pyfijimorph.bridge import jvm
from pyfijimorph.bridge.fiji_installation import build_class_path
from pyfijimorph.bridge.java_home import find_bundled_java, find_java
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.errors import SetupError
from pyfijimorph.core.resources import count_usable_cores
from pyfijimorph.core.storage import get_cache_directory

PLUGIN_CLASSES = {
    "clahe": "mpicbg.ij.clahe.Flat",
    "bilateral": "vib.BilateralFilter",
    "mixture_modeling": "MixtureModeling_",
    "rats": "RATS_",
    "siox": "org.siox.SioxSegmentator",
    "tws": "trainableSegmentation.WekaSegmentation",
    "weka": "weka.core.Version",
    "bio_formats": "loci.formats.ImageReader",
}
_PATCHER_CLASS = "net.imagej.patcher.LegacyInjector"


def start_fiji(location: str, resource_fraction: float) -> None:
    """Start Fiji without a display.

    Args:
        location: The result of `locate_fiji`.
        resource_fraction: The fraction of the machine's cores and memory that Fiji may use.
    """
    if Path(location).is_dir():
        _start_from_directory(location, jvm.HEADLESS, *build_jvm_options(resource_fraction))
        try:
            patcher = get_java_class(_PATCHER_CLASS)
        except TypeError:  # JPype's error for a missing class
            raise SetupError(
                f"The Fiji at {location} lacks ij1-patcher, so it can't run without a display; "
                "run Help > Update in it."
            ) from None
        patcher.preinit()  # like Fiji's --headless, so that dialogs need no display
    else:
        _start_with_pyimagej(location, jvm.HEADLESS, *build_jvm_options(resource_fraction))
    get_java_class("ij.Prefs").setThreads(count_threads(resource_fraction))
    get_java_class("ij.Prefs").blackBackground = True
    get_java_class("ij.macro.Interpreter").batchMode = True  # keeps plugins' result images


def build_jvm_options(resource_fraction: float) -> list[str]:
    """Return Fiji's JVM options for `resource_fraction` of the machine, and set WEKA_HOME."""
    os.environ["WEKA_HOME"] = str(get_cache_directory("weka"))
    return [
        f"-XX:ActiveProcessorCount={count_threads(resource_fraction)}",
        f"-XX:MaxRAMPercentage={70 * resource_fraction:.2f}",
        "-XX:+UseParallelGC",
        "-Xss64m",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Dimagej.updater.disableAutocheck=true",
        "-Dpython.cachedir.skip=true",  # Jython's cache would go into the Fiji
        "-Dweka.packageManager.loadPackages=false",
    ]


def _start_from_directory(directory: str, *jvm_options: str) -> None:
    jvm.start_jvm(
        build_class_path(directory),
        *jvm_options,
        f"-Dplugins.dir={directory}",
        runtime=find_bundled_java(directory),
    )


def _start_with_pyimagej(endpoint: str, *jvm_options: str) -> None:
    import imagej  # this import adds the endpoint of the two jars that pyimagej itself needs
    import scyjava

    # Never download Java. A version constraint would fail on conda-forge's "-internal" suffix.
    scyjava.config.set_java_constraints(fetch="never", version="")
    scyjava.config.add_options(jvm.configure_jvm(*jvm_options))
    # pyimagej 1.8.0 fails to guess the version of a Java that it did not download.
    imagej._guess_java_version = lambda: find_java().major
    if not imagej.init(endpoint, mode="headless"):
        raise SetupError(f"pyimagej could not start {endpoint}; pass a Fiji directory instead.")


def count_threads(resource_fraction: float) -> int:
    """Return `resource_fraction` of the usable cores, and at least 1."""
    return max(1, int(count_usable_cores() * resource_fraction))


def get_versions() -> dict[str, str]:
    """Return the versions of ImageJ and Java, and the jar name of each installed plugin."""
    versions = {
        "imagej": str(get_java_class("ij.IJ").getVersion()),
        "java": str(get_java_class("java.lang.System").getProperty("java.version")),
    }
    loader = get_java_class("java.lang.ClassLoader").getSystemClassLoader()
    for plugin, class_name in {"fiji": "sc.fiji.Main", **PLUGIN_CLASSES}.items():
        # Looked up as a file: a plugin that lacks one of its libraries is still installed.
        with suppress(AttributeError):
            url = loader.getResource(f"{class_name.replace('.', '/')}.class").getPath()
            versions[plugin] = Path(unquote(str(url)).partition("!/")[0]).stem
    return versions
