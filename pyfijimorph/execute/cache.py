"""The on-disk result cache, and the file formats of its entries."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, write_atomically
from pyfijimorph.execute.results import FieldResult

T = TypeVar("T")
ResultT = TypeVar("ResultT", bound=FieldResult)

_INDEX_MEMBER = "index.json"


class EntryFormat(Protocol[T]):
    """Stores values of one type in files."""

    suffix: str

    def read(self, path: Path) -> T | None:
        """Read the value in `path`. A missing or corrupt file may raise or return None."""

    def write(self, path: Path, value: T) -> None:
        """Write `value` to `path` atomically."""


class JsonFormat(Generic[T]):
    """Stores a JSON-serializable value. `decode` restores its type from the parsed JSON."""

    def __init__(
        self, decode: Callable[[Any], T] = lambda value: value, suffix: str = ".json"
    ) -> None:
        self.suffix = suffix
        self._decode = decode

    def read(self, path: Path) -> T:
        return self._decode(json.loads(path.read_bytes()))

    def write(self, path: Path, value: T) -> None:
        write_atomically(path, json.dumps(value))


class ResultFormat(Generic[ResultT]):
    """Stores a result as a ZIP archive: a member for each binary value, and a JSON index."""

    suffix = ".zip"

    def __init__(self, result_type: type[ResultT]) -> None:
        self._result_type = result_type

    def read(self, path: Path) -> ResultT:
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            index = json.loads(archive.read(_INDEX_MEMBER))
            attributes = index["values"]
            for name in index["arrays"]:
                attributes[name] = np.load(io.BytesIO(archive.read(name)))
            for name in index["files"]:
                attributes[name] = archive.read(name)
            for name, keys in index["directories"].items():
                attributes[name] = {key: archive.read(f"{name}/{key}") for key in keys}
        return self._result_type(**attributes)

    def write(self, path: Path, value: ResultT) -> None:
        index: dict[str, Any] = {"values": {}, "arrays": [], "files": [], "directories": {}}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in (field.name for field in fields(value)):
                attribute = getattr(value, name)
                if isinstance(attribute, np.ndarray):
                    index["arrays"].append(name)
                    archive.writestr(name, _encode_array(attribute))
                elif isinstance(attribute, bytes):
                    index["files"].append(name)
                    archive.writestr(name, attribute)
                elif _is_file_mapping(attribute):
                    index["directories"][name] = list(attribute)
                    for key, content in attribute.items():
                        archive.writestr(f"{name}/{key}", content)
                else:
                    index["values"][name] = attribute
            archive.writestr(_INDEX_MEMBER, json.dumps(index))
        write_atomically(path, buffer.getvalue())


class Cache:
    """A directory with one file per key. If `directory` is None, nothing is stored."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory

    def load(self, key: str, entry_format: EntryFormat[T]) -> T | None:
        """Return the value stored under `key`, or None if the entry is missing or corrupt."""
        if self._directory is None:
            return None
        try:
            return entry_format.read(get_entry_path(self._directory, key, entry_format))
        except CORRUPT_FILE_ERRORS:
            return None

    def save(self, key: str, entry_format: EntryFormat[T], value: T) -> None:
        """Store `value` under `key`."""
        if self._directory is not None:
            entry_format.write(get_entry_path(self._directory, key, entry_format), value)

    def delete(self, key: str, entry_format: EntryFormat[T]) -> None:
        """Remove the entry for `key`, if there is one."""
        if self._directory is not None:
            get_entry_path(self._directory, key, entry_format).unlink(missing_ok=True)


def get_entry_path(directory: Path, key: str, entry_format: EntryFormat[T]) -> Path:
    """Return the file in the cache `directory` that holds the entry for `key`."""
    return directory / f"{key}{entry_format.suffix}"


def _encode_array(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _is_file_mapping(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(item, bytes) for item in value.values())
