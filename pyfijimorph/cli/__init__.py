"""The command line: a thin layer over the jobs."""

import gc
import io
import os
import sys

from pyfijimorph.core.errors import PyfijimorphError

# Allocations between garbage collections. At Python's default, importing SciPy and Matplotlib
# triggers hundreds of collections that free nothing.
_GC_THRESHOLD = 100_000


def main() -> None:
    """Run the command in `sys.argv`. An expected error prints one line and exits with status 2."""
    gc.set_threshold(_GC_THRESHOLD)
    from pyfijimorph.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name may contain characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (PyfijimorphError, OSError) as error:
        if os.environ.get("PYFIJIMORPH_DEBUG"):
            raise
        print(f"Error: {_format_error(error)}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # the interpreter's shutdown then skips its full collections


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
