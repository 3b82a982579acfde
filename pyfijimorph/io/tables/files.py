"""Table files: their suffixes, size limit and gzip compression."""

import gzip
import re
from pathlib import Path

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, decode_text, read_text

MAX_TABLE_BYTES = 500 * 2**20
WEKA_SUFFIXES = (".arff", ".xrff")
_CHUNK_BYTES = 2**24


def get_table_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, or the one before a final `.gz`."""
    return Path(re.sub(r"\.gz$", "", path.name.lower())).suffix


def check_table_size(path: Path) -> None:
    """Raise `InputError` if `path`, or its decompressed content, exceeds `MAX_TABLE_BYTES`."""
    byte_count = path.stat().st_size if path.is_file() else 0
    if _is_compressed(path) and 0 < byte_count <= MAX_TABLE_BYTES:
        try:
            with gzip.open(path) as file:
                byte_count = 0
                while byte_count <= MAX_TABLE_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                    byte_count += len(chunk)
        except CORRUPT_FILE_ERRORS:
            raise InputError(f"{path.name} is damaged or not a gzip file.") from None
    if byte_count > MAX_TABLE_BYTES:
        raise InputError(f"{path.name} is over the {MAX_TABLE_BYTES >> 20} MB limit for tables.")


def read_table_text(path: Path) -> str:
    """Read the plain or gzipped text file `path`.

    Raises:
        InputError: If the file is unreadable, too large or not text.
    """
    check_table_size(path)
    if _is_compressed(path) and path.is_file():
        return decode_text(gzip.decompress(path.read_bytes()), path.name)
    return read_text(path)


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
