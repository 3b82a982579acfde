"""Software versions and hashes. A cached result is reused only while they are unchanged."""

import platform
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pyfijimorph
from pyfijimorph.bridge.fiji_installation import build_class_path
from pyfijimorph.bridge.jars import JARS
from pyfijimorph.core.storage import compute_hash, get_file_signature, hash_file

_REQUIRED_PACKAGES = (
    "numpy",
    "numba",
    "scipy",
    "scikit-image",
    "scikit-learn",
    "pandas",
    "tifffile",
    "imagecodecs",
    "pillow",
    "pydicom",
    "nd2",
    "liffile",
    "oiffile",
    "openslide-bin",
    "zarr",
    "onnxruntime",
    "matplotlib",
    "python-weka-wrapper3",
)
_OPTIONAL_PACKAGES = ("torch", "timm", "pylibCZIrw")


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of pyfijimorph, Python, and the packages and jars that affect results."""
    return {
        "pyfijimorph": pyfijimorph.__version__,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _REQUIRED_PACKAGES},
        **{name: metadata.version(name) for name in _OPTIONAL_PACKAGES if find_spec(name)},
        **{jar.name: jar.version for jar in JARS},
    }


@cache
def compute_source_hash() -> str:
    """Hash this package's files, which change more often than its version number."""
    package = Path(pyfijimorph.__file__).parent
    paths = sorted(path for path in package.rglob("*.*") if "__pycache__" not in path.parts)
    return compute_hash([hash_file(path) for path in paths if path.is_file()])


def compute_software_hash(fiji: str | None) -> str:
    """Hash this package, its dependencies' versions and, if given, the Fiji at `fiji`."""
    return compute_hash(
        {
            "source": compute_source_hash(),
            "versions": get_versions(),
            "fiji_location": fiji,
            "fiji_code": _list_fiji_code(fiji) if fiji else None,
        }
    )


def _list_fiji_code(location: str) -> dict[str, object]:
    """Return the signature of each jar, class file and macro library: too much data to hash."""
    paths = [
        *build_class_path(location),
        *Path(location, "plugins").rglob("*.class"),
        *Path(location, "macros").glob("Library.txt"),
    ]
    # The inode differs between mounts of some file systems.
    return {str(path): get_file_signature(path)[1:] for path in paths if path.is_file()}
