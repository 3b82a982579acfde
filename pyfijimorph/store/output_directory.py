"""A job's output directory: locked by one job at a time, with results committed together.

Results are written to a staging directory, and the previous ones stay in place until `commit`
exchanges them by renaming. `run.json` is the last file to be added and the first to be removed, so
a directory that has it holds a complete result.
"""

import json
import logging
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import filelock
import pandas as pd

from pyfijimorph.core.dependencies import Dependencies, are_unchanged
from pyfijimorph.core.errors import BatchError, InputError, PyfijimorphError
from pyfijimorph.core.notices import add_notice, get_notices
from pyfijimorph.core.storage import hash_file, write_atomically
from pyfijimorph.io.discovery import OUTPUT_MARKER, PathLike, to_absolute_paths
from pyfijimorph.io.tables.sheets import to_csv
from pyfijimorph.store.migrations import RECORD_FORMAT, migrate_directory_manifest
from pyfijimorph.store.run_record import RECORD_FILE_NAME, RunRecord

logger = logging.getLogger(__name__)

_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
# Trained models are expensive to reproduce, so no later job deletes them.
_MODEL_SUFFIXES = (".pfm", ".model", ".npz")


class OutputDirectory:
    """A context manager that locks an output directory and stages a job's results in it.

    If the block raises an exception, the previous results are unchanged.

    Args:
        path: The directory. It must be new, empty or written by a job of the same kind.
        kind: The name shared by the jobs that may replace each other's results.
        inputs: The job's input files, which must not be among the results that it replaces.

    Attributes:
        path: The absolute path of the directory.
        cache_directory: Where the results of single images are cached between jobs.
    """

    def __init__(self, path: PathLike, kind: str, inputs: Iterable[Path] = ()) -> None:
        self.path = to_absolute_paths(path)[0]
        self._kind = kind
        self._inputs = list(inputs)
        self._state_directory = self.path / OUTPUT_MARKER
        self.cache_directory = self._state_directory / "cache"
        self._staging_directory = self._state_directory / "staging"
        self._previous_directory = self._state_directory / "previous"
        self._manifest_path = self._state_directory / "manifest.json"
        self._lock = filelock.FileLock(self._state_directory / "lock", timeout=0)
        self._created_directories: list[Path] = []  # innermost first
        self._previous_hashes: dict[str, str] = {}  # of the previous job's files, by name
        self._staged_names: list[str] = []
        self._previous_dependencies: Dependencies = {}

    def __enter__(self) -> Self:
        """Create and lock the directory.

        Raises:
            InputError: If it is a file, is locked, holds unrelated files or another kind of
                result, or if one of its results is an input.
        """
        if self.path.is_file():
            raise InputError(f"{self.path} is a file; name a directory for the results.")
        entries = {path.name for path in self.path.glob("*")} - _SYSTEM_FILES
        if entries and OUTPUT_MARKER not in entries:
            raise InputError(f"{self.path} holds other files; name a new or empty directory.")
        directories = (self._state_directory, *self._state_directory.parents)
        self._created_directories = [path for path in directories if not path.exists()]
        self._state_directory.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another job is writing to {self.path}; wait, or name another directory."
            ) from None
        try:
            self._previous_hashes = self._read_previous_hashes()
        except BaseException:
            self._lock.release()
            raise
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Release the lock, and remove a new directory if the job was rejected before any work."""
        is_rejected = isinstance(error, PyfijimorphError) and not isinstance(error, BatchError)
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        self._lock.release()
        if is_rejected and not any(self.cache_directory.glob("*.zip")):
            self._remove_created_directories()

    def is_up_to_date(self, fingerprint: str) -> bool:
        """Return whether the results have this `fingerprint`, no failures and no changed file."""
        names = self._previous_hashes
        if RECORD_FILE_NAME not in names or not all(map(self._is_unchanged, names)):
            return False
        record = RunRecord.read(self.path)
        is_complete = record.fingerprint == fingerprint and not record.failures
        return is_complete and are_unchanged(self._previous_dependencies)

    def write(self, name: str, content: bytes | str | pd.DataFrame) -> None:
        """Stage `content` under the relative path `name`. A DataFrame is written as CSV."""
        data = to_csv(content) if isinstance(content, pd.DataFrame) else content
        write_atomically(self._staging_directory / name, data)
        self._staged_names.append(name)

    def write_all(self, files: Mapping[str, bytes | str | pd.DataFrame]) -> None:
        """Stage each of `files` under its key."""
        for name, content in files.items():
            self.write(name, content)

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Stage each of `tables` as `KEY.csv`."""
        for name, table in tables.items():
            self.write(f"{name}.csv", table)

    def open_stream(self, name: str) -> BinaryIO:
        """Open the staged file `name` for writing, for content too large to hold in memory."""
        path = self._staging_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._staged_names.append(name)
        return path.open("wb")

    def commit(self, record: RunRecord, dependencies: Dependencies | None = None) -> None:
        """Replace the previous results with the staged files and `record`, all or none.

        Args:
            record: The content of `run.json`.
            dependencies: The files that the job's tasks were seen to read.
        """
        staging = self._staging_directory
        hashes = {name: hash_file(staging / name) for name in self._staged_names}
        moves = [
            (self.path / name, backup_directory / name)
            for name in dict.fromkeys([RECORD_FILE_NAME, *self._previous_hashes, *hashes])
            if (backup_directory := self._choose_backup_directory(name, hashes.get(name)))
        ]
        record.notices = get_notices()
        self.write(RECORD_FILE_NAME, record.to_json())
        hashes[RECORD_FILE_NAME] = hash_file(staging / RECORD_FILE_NAME)
        manifest = self._build_manifest(hashes) | {"dependencies": dependencies or {}}
        staged_manifest = staging / OUTPUT_MARKER / self._manifest_path.name
        write_atomically(staged_manifest, json.dumps(manifest))
        if self._manifest_path.exists():
            moves.append((self._manifest_path, staged_manifest.with_suffix(".old")))
        moves.append((staged_manifest, self._manifest_path))
        moves += [(staging / name, self.path / name) for name in hashes]
        shutil.rmtree(self._previous_directory, ignore_errors=True)
        _move_all_or_none(moves)
        _remove_empty_parents(self.path, self._previous_hashes)
        logger.debug("Committed %d files to %s", len(hashes), self.path)

    def _build_manifest(self, hashes: dict[str, str]) -> dict[str, Any]:
        return {"format": RECORD_FORMAT, "kind": self._kind, "files": hashes}

    def _read_previous_hashes(self) -> dict[str, str]:
        """Validate the manifest, and return the hashes of its files that are in the directory."""
        manifest = self._build_manifest({})
        with suppress(FileNotFoundError, ValueError):
            manifest = json.loads(self._manifest_path.read_bytes())
        manifest = migrate_directory_manifest(manifest, self.path)
        if manifest["kind"] != self._kind:
            raise InputError(
                f"{self.path} holds results of `{manifest['kind']}`; name another directory."
            )
        self._previous_dependencies = manifest.get("dependencies", {})
        root = self.path.resolve()
        paths = {name: (root / name).resolve() for name in manifest["files"]}
        if conflicts := set(paths.values()) & {path.resolve() for path in self._inputs}:
            raise InputError(
                f"{min(conflicts)} is an input and would be replaced; name another directory."
            )
        return {
            name: manifest["files"][name] for name, path in paths.items() if root in path.parents
        }

    def _is_unchanged(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and hash_file(path) == self._previous_hashes[name]

    def _remove_created_directories(self) -> None:
        if not self._created_directories:
            return
        shutil.rmtree(self._state_directory, ignore_errors=True)
        for directory in self._created_directories[1:]:
            with suppress(OSError):
                directory.rmdir()

    def _choose_backup_directory(self, name: str, new_hash: str | None) -> Path | None:
        """Return where the existing file `name` moves to, or None if it stays.

        Args:
            name: The file's relative path.
            new_hash: The hash of the staged file with that name, or None if there is none.
        """
        path = self.path / name
        if not path.exists():
            return None
        if not name.endswith(_MODEL_SUFFIXES):
            if name in self._previous_hashes and self._is_unchanged(name):
                return self._previous_directory
            backup_name = f"edited-{self._timestamp}"
            add_notice(f"{name} was edited or added by hand, so it is kept in {backup_name}.")
        elif not new_hash:
            add_notice("The classifiers in this directory are an earlier job's, and are unchanged.")
            return None
        elif new_hash == hash_file(path):
            return self._previous_directory
        else:
            backup_name = f"earlier-{self._timestamp}"
            add_notice(f"The previous classifiers are kept in {backup_name}.")
        return self.path / backup_name

    @cached_property
    def _timestamp(self) -> str:
        """The suffix of this job's backup directories, numbered if another job has the same."""
        now = time.strftime("%Y%m%d-%H%M%S")
        candidates = (f"{now}-{number}".removesuffix("-1") for number in count(1))
        return next(suffix for suffix in candidates if not any(self.path.glob(f"*-{suffix}")))


def _move_all_or_none(moves: Iterable[tuple[Path, Path]]) -> None:
    """Rename each `(source, target)` in order, and undo all on an error or an interrupt."""
    started_moves = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started_moves.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started_moves):
            if not source.exists():
                target.replace(source)
        raise


def _remove_empty_parents(root: Path, names: Iterable[str]) -> None:
    """Remove each parent directory of the relative paths `names` under `root` that is empty."""
    parents = {parent for name in names for parent in Path(name).parents}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it is not empty
            (root / parent).rmdir()
