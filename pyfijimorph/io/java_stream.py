"""Parser for Java-serialized model files, with a class allowlist. It executes no Java code."""

import gzip
import io
import sys
import zlib
from fnmatch import fnmatchcase
from typing import Any

from pyfijimorph.core.errors import InputError, format_list

MAX_MODEL_BYTES = 500 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_STREAM_MAGIC = b"\xac\xed"
_LANG_CLASSES = "Boolean Double Enum Float Integer Long Number Object String StringBuffer"
_UTIL_CLASSES = (
    "ArrayList BitSet HashMap HashSet Hashtable LinkedHashMap LinkedList Map$Entry Properties "
    "Random Vector"
)

# In the syntax of Java's serialization filter, which enforces the same list. The first match wins.
# Classes that run scripts, open files or contain a nested stream are excluded.
ALLOWED_CLASSES = (
    "hr.irb.fastRandomForest.*",
    *(
        f"weka.classifiers.{package}.**"
        for package in ("bayes", "evaluation", "functions", "lazy", "meta", "rules", "trees")
    ),
    "weka.classifiers.*",
    "weka.attributeSelection.*",
    "weka.clusterers.*",
    "weka.estimators.*",
    "weka.filters.**",
    "!weka.core.SerializedObject",
    "weka.core.*",
    "weka.core.matrix.*",
    "weka.core.neighboursearch.**",
    "no.uib.cipr.matrix.*",
    *(f"java.lang.{name}" for name in _LANG_CLASSES.split()),
    *(f"java.util.{name}" for name in _UTIL_CLASSES.split()),
)


def decompress_stream(content: bytes, name: str) -> bytes:
    """Return the serialization stream in `content`, which may be gzipped.

    Args:
        content: The bytes of a model file.
        name: The file's name in error messages.

    Raises:
        InputError: `content` is damaged, exceeds `MAX_MODEL_BYTES`, or is not such a stream.
    """
    if content.startswith(_GZIP_MAGIC):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_MODEL_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{name} is a damaged or incomplete gzip file.") from None
    if len(content) > MAX_MODEL_BYTES:
        raise InputError(f"{name} is larger than the {MAX_MODEL_BYTES >> 20} MB limit for models.")
    if not content.startswith(_STREAM_MAGIC):
        raise InputError(f"{name} is not a Weka model file.")
    return content


def read_objects(stream: bytes, name: str) -> list[Any]:
    """Parse a Java serialization `stream`.

    Args:
        stream: The result of `decompress_stream`.
        name: The file's name in error messages.

    Returns:
        The top-level objects, as `javaobj` represents them.

    Raises:
        InputError: The stream is damaged, is nested too deeply, or contains a class that is not
            in `ALLOWED_CLASSES`.
    """
    from javaobj.v2.core import JavaStreamParser
    from javaobj.v2.transformers import DefaultObjectTransformer

    class_names = set()

    class RecordingParser(JavaStreamParser):
        """Records the name of every class in the stream."""

        def _do_classdesc(self, opcode: int) -> Any:
            descriptor = super()._do_classdesc(opcode)
            if descriptor:
                class_names.add(descriptor.name or "a proxy class")
            return descriptor

    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(recursion_limit, 10_000))  # the parser uses ten frames a tree level
    try:
        objects = RecordingParser(io.BytesIO(stream), [DefaultObjectTransformer()]).run()
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to read; limit its trees' depth.") from None
    except Exception:
        raise InputError(f"{name} is a damaged or incomplete Weka model file.") from None
    finally:
        sys.setrecursionlimit(recursion_limit)
    if rejected := sorted(class_name for class_name in class_names if not _is_allowed(class_name)):
        raise InputError(
            f"{name} contains Java classes that aren't safe to load: {format_list(rejected)}."
        )
    return objects


def _is_allowed(class_name: str) -> bool:
    if class_name.startswith("["):  # an array, such as `[D` or `[Ljava.lang.String;`
        element_type = class_name.lstrip("[")
        return len(element_type) == 1 or _is_allowed(element_type[1:-1])
    for pattern in ALLOWED_CLASSES:
        matches_depth = pattern.endswith("**") or class_name.count(".") == pattern.count(".")
        if matches_depth and fnmatchcase(class_name, pattern.lstrip("!")):
            return not pattern.startswith("!")
    return False
