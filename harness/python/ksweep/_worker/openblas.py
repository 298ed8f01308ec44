"""The threads of the copies of OpenBLAS that NumPy and SciPy bring."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
import sys
from pathlib import Path

_libraries_set: set[str] = set()


@functools.lru_cache(maxsize=1)
def _loaded(module_count: int) -> set[str]:
    """Their paths. The argument makes the cache expire after any import."""
    return set(re.findall(r"/.*\.libs/.*openblas.*", Path("/proc/self/maps").read_text()))


def _set_threads(path: str, count: int) -> None:
    library = ctypes.CDLL(path)
    for prefix, suffix in itertools.product(("", "scipy_"), ("", "64_")):
        read = getattr(library, f"{prefix}openblas_get_num_threads{suffix}", None)
        if read is not None and read() != count:
            getattr(library, f"{prefix}openblas_set_num_threads{suffix}")(count)
            # Loading the library or setting the number starts a thread for every core, and each
            # then spins for a tenth of a second, beside the timed work. This ends those threads,
            # as OpenBLAS itself does before a fork. A call that needs them starts them again.
            getattr(library, "blas_thread_shutdown_", int)()
    _libraries_set.add(path)


def set_threads(count: int) -> None:
    for path in _loaded(len(sys.modules)):
        _set_threads(path, count)


def set_threads_of_new_libraries(count: int) -> None:
    """For after the user's code has run: it may have imported SciPy, or set a number itself."""
    for path in _loaded(len(sys.modules)) - _libraries_set:
        _set_threads(path, count)
