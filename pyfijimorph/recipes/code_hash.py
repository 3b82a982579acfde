"""A hash of a user's function that covers its bytecode and all user code and data it refers to.

A pickle is unsuitable for this, because it depends on file names, line numbers and set order.
Classifiers store these hashes, so a change to the description of any object invalidates them.
"""

import dis
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import util
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from pyfijimorph.core.storage import compute_hash, hash_file

_ALREADY_VISITED = "again"


def compute_code_hash(function: Callable[..., Any]) -> str:
    """Return a hash that changes when the behaviour of `function` may have changed."""
    # A plugin's whole package counts as user code, because the user may be editing it.
    package = function.__module__.partition(".")[0]
    return compute_hash(_ObjectDescriber(package).describe_object(function))


def list_libraries(function: Callable[..., Any]) -> set[str]:
    """Return the top-level packages that `function`, or user code under it, refers to."""
    describer = _ObjectDescriber(function.__module__.partition(".")[0])
    describer.describe_object(function)
    return describer.libraries


def is_installed(module: ModuleType) -> bool:
    """Return whether `module` belongs to Python, a library or this package, and not to the user."""
    namespace = vars(module)  # `getattr` would trigger the import of a lazy module
    location = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    if not isinstance(location, str):
        return namespace.get("__name__") != "__main__"
    return location.startswith(get_library_directories())


class _ObjectDescriber:
    """Converts an object graph to nested lists of strings that are equal in every process.

    Args:
        package: A top-level package that counts as user code even if it is installed.

    Attributes:
        libraries: The installed top-level packages of the objects described so far.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self._visited_ids: set[int] = set()
        self.libraries: set[str] = set()

    def describe_object(self, value: Any) -> object:
        """Describe `value` and, recursively, what it refers to."""
        if isinstance(value, str | int | float | bytes | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(compute_hash(self.describe_object(item)) for item in value)
        if id(value) in self._visited_ids:
            return _ALREADY_VISITED
        self._visited_ids.add(id(value))
        try:
            return self._describe_by_type(value)
        finally:
            # Any other object may be temporary, and its id may be reused.
            if not isinstance(value, FunctionType | type | ModuleType):
                self._visited_ids.remove(id(value))

    def _describe_by_type(self, value: Any) -> object:
        if isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, dict) else value
            return [self.describe_object(item) for item in items]
        if isinstance(value, partial):
            return self.describe_object((value.func, value.args, value.keywords))
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.describe_object(value.co_consts)]
        if isinstance(value, ModuleType):
            return self._describe_module(value.__name__)
        if isinstance(value, FunctionType) and self._is_user_module(value.__module__):
            return self._describe_function(value)
        if isinstance(value, type) and self._is_user_module(value.__module__):
            return self._describe_class(value)
        # The function inside a decorator's wrapper, a method or a property.
        for attribute in ("__wrapped__", "__func__", "fget"):
            if callable(function := getattr(value, attribute, None)):
                return self.describe_object((function, getattr(value, "__self__", None)))
        if isinstance(value, FunctionType | type):
            return [value.__qualname__, self._describe_module(value.__module__)]
        if self._is_user_module(type(value).__module__):
            return self.describe_object((type(value), getattr(value, "__dict__", repr(value))))
        if isinstance(value, Path) and value.is_file():
            return hash_file(value)
        import joblib

        is_native_function = isinstance(value, BuiltinFunctionType)
        module_name = value.__module__ if is_native_function else type(value).__module__
        self.libraries.add(str(module_name).partition(".")[0])
        with suppress(Exception):
            return joblib.hash(value)
        return type(value).__qualname__

    def _describe_class(self, user_class: type) -> object:
        members = {
            name: member
            for name, member in vars(user_class).items()
            if name not in ("__dict__", "__weakref__")
        }
        return self.describe_object((user_class.__bases__, {**members, "__firstlineno__": 0}))

    def _describe_function(self, function: FunctionType) -> object:
        global_names = _list_operands(function.__code__, "LOAD_GLOBAL")
        imported_names = _list_operands(function.__code__, "IMPORT_NAME")
        definition = (function.__code__, function.__defaults__, function.__kwdefaults__)
        return [
            self.describe_object(definition),
            self.describe_object([function.__globals__.get(name) for name in global_names]),
            self.describe_object(inspect.getclosurevars(function).nonlocals),
            [self._describe_module(name or function.__module__) for name in imported_names],
        ]

    def _describe_module(self, name: str) -> object:
        """Describe a library by its version, and a user's module by its source and its imports."""
        package = name.partition(".")[0]
        spec = None
        with suppress(ImportError, ValueError):
            spec = util.find_spec(package)
        directories = (spec and spec.submodule_search_locations) or []
        location = (spec and spec.origin) or next(iter(directories), "")
        if package != self._package and (
            not Path(location).is_absolute() or location.startswith(get_library_directories())
        ):
            self.libraries.add(package)
            return [package, _get_version(package)]
        source_paths = [
            path for directory in directories for path in sorted(Path(directory).rglob("*.py"))
        ]
        user_members = [
            member
            for member in vars(sys.modules.get(name) or ModuleType(name)).values()
            if isinstance(member, ModuleType | FunctionType)
            and self._is_user_module(getattr(member, "__module__", member.__name__))
        ]
        return [
            [hash_file(path) for path in source_paths or [Path(location)] if path.is_file()],
            self.describe_object(user_members),
        ]

    def _is_user_module(self, name: str | None) -> bool:
        package = (name or "").partition(".")[0]
        return (
            package == self._package
            or package not in sys.modules
            or not is_installed(sys.modules[package])
        )


def _list_operands(code: CodeType, opname: str) -> list[str]:
    """Return the sorted, distinct operands of the `opname` instructions in and under `code`."""
    return sorted(
        {
            instruction.argval
            for nested_code in _walk_code(code)
            for instruction in dis.get_instructions(nested_code)
            if instruction.opname == opname
        }
    )


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of every function, class and comprehension nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


@cache
def get_library_directories() -> tuple[str, ...]:
    """Return the directories of this package, the standard library and installed packages."""
    package_directory = str(Path(__file__).parents[1])
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return package_directory, *standard, *site.getsitepackages(), site.getusersitepackages()


def _get_version(package: str) -> str | None:
    from importlib import metadata

    distributions = _get_package_distributions().get(package)
    return metadata.version(distributions[0]) if distributions else None


@cache
def _get_package_distributions() -> dict[str, list[str]]:
    from importlib import metadata

    return dict(metadata.packages_distributions())
