"""The user's cache directory, file reading, content hashes and atomic writes."""

import hashlib
import json
import os
import re
import uuid
import zipfile
import zlib
from pathlib import Path

import platformdirs

from pyfijimorph.core.errors import InputError

# Three accented letters in a row indicate Cyrillic or Greek text decoded as Windows-1252.
_MISDECODED_PATTERN = "[À-ÿ]{3}"
# Exceptions from reading a corrupt or unrelated zip file, or the JSON and arrays in it.
_ZIP_ERRORS = OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error
CORRUPT_FILE_ERRORS = (*_ZIP_ERRORS, AttributeError, KeyError, TypeError, ValueError)


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name` of PYFIJIMORPH_CACHE or of the user's cache."""
    root = os.environ.get("PYFIJIMORPH_CACHE") or platformdirs.user_cache_path("pyfijimorph")
    directory = Path(root) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, raising `InputError` if it can't be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Read `path` as UTF-8, UTF-16 or Windows-1252 text, and normalize its line endings.

    Raises:
        InputError: If the file can't be read, is binary, or has another encoding.
    """
    return decode_text(read_bytes(path), path.name)


def decode_text(content: bytes, file_name: str) -> str:
    """Decode `content`, which was read from `file_name`; see `read_text`."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    encoding = decoded.original_encoding or "utf-8"
    is_western = encoding == "windows-1252" and not re.search(_MISDECODED_PATTERN, text)
    if "\0" in text or not (encoding.startswith("utf-") or is_western):
        raise InputError(
            f"{file_name} is not a text file in a supported encoding; save it as UTF-8."
        )
    return re.sub(r"\r\n?", "\n", text)


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the content of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def replace_invalid_xml_characters(text: str) -> str:
    """Replace each character of `text` that XML 1.0 forbids with U+FFFD."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the inode, size, mtime and ctime of `path`. Restoring an mtime changes the ctime."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def compute_hash(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts` as JSON. Stored files contain such hashes."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `content` to `path`, which holds the old or the new content even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
