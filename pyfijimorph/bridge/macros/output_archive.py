"""The output of one macro run, stored as a zip file so that it need not stay in memory."""

import json
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from pyfijimorph.bridge.macros.prompts import AnsweredPrompt
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS

Rows = list[list[str]]  # the first row has the column headings


class MacroMetadata(NamedTuple):
    """The summary of a run, stored as a JSON array in the archive member `facts`."""

    headings: dict[str, list[str]]  # by the table's title
    prompts: list[AnsweredPrompt]
    used_answers: list[str]  # the keys of the answers that matched a prompt
    messages: list[str]
    roi_counts: dict[str, int]  # for each image that the macro opened
    saved_files: list[str]
    versions: dict[str, str]


class MacroOutput(NamedTuple):
    """A run's archive and its metadata.

    The members are `log`, `tables/TITLE`, `pictures/IMAGE/*`, `rois/IMAGE` and `files/NAME`.
    """

    path: Path
    metadata: MacroMetadata

    @classmethod
    def write(
        cls, path: Path, metadata: MacroMetadata, members: Mapping[str, bytes | str | Path]
    ) -> Self:
        """Write the archive `path` atomically. A `Path` in `members` is a file to include."""
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".part")
        with zipfile.ZipFile(temporary_path, "w", strict_timestamps=False) as archive:
            archive.writestr("facts", json.dumps(metadata))
            for name, content in members.items():
                if isinstance(content, Path):
                    archive.write(content, name)
                else:
                    archive.writestr(name, content)
        temporary_path.replace(path)
        return cls(path, metadata)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Open the archive `path`, or return None if it is missing or corrupt."""
        with suppress(*CORRUPT_FILE_ERRORS), zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:
                metadata = MacroMetadata(*json.loads(archive.read("facts")))
                return cls(
                    path,
                    metadata._replace(
                        prompts=[AnsweredPrompt(*fields) for fields in metadata.prompts]
                    ),
                )
        return None

    def read_member(self, name: str) -> bytes:
        """Return the content of the member `name`."""
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)

    def read_pictures(self, image: str) -> dict[str, bytes]:
        """Return the thumbnail and the viewer files of `image`, by name."""
        prefix = f"pictures/{image}/"
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if name.startswith(prefix)]
            return {name.removeprefix(prefix): archive.read(name) for name in names}

    def read_rows(self, title: str) -> Rows:
        """Return the cells of the table `title` as text, headings first."""
        return list(json.loads(self.read_member(f"tables/{title}")))

    def extract_member(self, name: str, target: BinaryIO) -> None:
        """Stream the member `name` to `target`."""
        with zipfile.ZipFile(self.path) as archive, archive.open(name) as source:
            shutil.copyfileobj(source, target)
