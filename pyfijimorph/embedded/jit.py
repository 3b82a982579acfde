"""Numba compilation settings and the thread pool shared by all kernels."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

from pyfijimorph.core.resources import get_thread_count
from pyfijimorph.core.storage import get_cache_directory

T = TypeVar("T")
R = TypeVar("R")

_NUMBA_CONFIG: Any = numba.config

# Decorator for small functions that Numba must inline into the kernels that call them.
compile_inline = numba.njit(inline="always", error_model="numpy")


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Decorate `function` for Numba compilation, with the GIL released and an on-disk cache.

    The machine code is stored in the user's cache directory, because the package directory may be
    read-only.
    """
    # Numba reads CACHE_DIR only at decoration time, so the user's kernels are unaffected.
    previous_cache_directory = _NUMBA_CONFIG.CACHE_DIR
    _NUMBA_CONFIG.CACHE_DIR = str(get_cache_directory("compiled"))
    try:
        # fastmath would reorder sums. With the NumPy error model, 0 / 0 is NaN, as in Java.
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    finally:
        _NUMBA_CONFIG.CACHE_DIR = previous_cache_directory


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to `items` in a pool with as many threads as this process is allotted."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        return list(pool.map(function, items))
