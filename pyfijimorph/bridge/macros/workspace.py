"""A macro's temporary directories. Macros get a copy of the images, never the originals."""

import os
import shutil
from pathlib import Path

from pyfijimorph.bridge.macros.script import MacroInputs


class Workspace:
    """The directories under `root`: ImageJ's home, the image copies, and the macro's output."""

    def __init__(self, root: Path) -> None:
        self.home = root.resolve() / "home"
        self._run_directory = root.resolve() / "run"
        self.output_directory = self._run_directory / "files"
        self._copy_parent = self._run_directory / "copy"
        self.image_directory = self._source_directory = self._copy_parent / "images"
        for directory in (self.output_directory, self.home / "plugins"):
            directory.mkdir(parents=True, exist_ok=True)
        self._copy_states: dict[Path, tuple[int, int]] = {}

    def prepare_inputs(self, inputs: MacroInputs) -> dict[str, Path]:
        """Clear the previous run and copy `inputs`; return each image's copy by name."""
        for entry in [*self._run_directory.iterdir(), *self.output_directory.iterdir()]:
            if entry != self.output_directory:  # the working directory
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        # Keep the directory name, which macros use as the sample name.
        self._source_directory = inputs.root
        self.image_directory = self._copy_parent / (inputs.root.name or "images")
        self.image_directory.mkdir(parents=True)
        self._copy_states = {}
        for name, source in inputs.files.items():
            (copy := self.image_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            os.utime(copy, ns=(0, source.stat().st_mtime_ns))  # so any write changes the mtime
            self._copy_states[copy] = _get_size_and_mtime(copy)
        return {
            name: self.image_directory / relative_path
            for name, relative_path in inputs.image_paths.items()
        }

    def resolve_copy(self, path: Path) -> Path:
        """Return the copy of `path`, or `path` itself if it was not copied."""
        if path.resolve().is_relative_to(original := self._source_directory.resolve()):
            copy = self.image_directory / path.resolve().relative_to(original)
            return copy if copy.exists() else path
        return path

    def contains(self, path: Path) -> bool:
        """Return whether the resolved `path` is a copy of an input, or was saved by the macro."""
        return path.is_relative_to(self._run_directory)

    def find_saved_files(self) -> dict[str, Path]:
        """Return every new or modified file, by its shortest relative name that is not taken."""
        roots = (
            self.output_directory,
            self.image_directory,
            self._copy_parent,
            self._run_directory,
        )
        paths = sorted(
            self._run_directory.rglob("*"),
            key=lambda path: (self.output_directory not in path.parents, path),
        )
        saved_files: dict[str, Path] = {}
        for path in paths:
            if path.is_file() and self._copy_states.get(path) != _get_size_and_mtime(path):
                names = (
                    path.relative_to(root).as_posix() for root in roots if root in path.parents
                )
                free_names = (name for name in names if name not in saved_files)
                saved_files[next(free_names, f"beside/{path.name}")] = path
        return saved_files

    def replace_temporary_paths(self, text: str) -> str:
        """Replace workspace paths in `text`, which vary between runs, by the user's paths."""
        if str(self._run_directory) not in text:
            return text
        return text.replace(str(self._copy_parent), str(self._source_directory.parent)).replace(
            str(self.output_directory), "files"
        )


def _get_size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
