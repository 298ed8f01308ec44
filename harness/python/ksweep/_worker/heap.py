"""Keeps glibc's heap alike for every case on the CPU.

A page that the process has just got from the system costs a fault, which can take longer than the
arithmetic on it. Left alone, glibc decides what to give back by the process's history, and the time
of one case can then differ fivefold between processes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
NEVER = -1
#: glibc maps a larger block by itself, and gives it back when it is freed. It raises its threshold
#: as a process frees large blocks, up to this value.
LARGEST_IN_HEAP = 32 * 2**20

_libc = ctypes.CDLL(None)
_libc.sbrk.restype = _libc.malloc.restype = ctypes.c_size_t
_libc.sbrk.argtypes = _libc.malloc.argtypes = _libc.free.argtypes = [ctypes.c_size_t]


def mallopt(option: int, value: int) -> None:
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        _libc.mallopt(option, value)


def _has_users_thresholds() -> bool:
    tunables = os.getenv("GLIBC_TUNABLES", "")
    return any(
        f"MALLOC_{name.upper()}_" in os.environ or f"glibc.malloc.{name}=" in tunables
        for name in ("mmap_threshold", "trim_threshold")
    )


def _has_large_hole() -> bool:
    """Whether a block that should be mapped by itself would reuse free memory in the heap."""
    end, block = _libc.sbrk(0), _libc.malloc(LARGEST_IN_HEAP + 1)
    _libc.free(block)
    return bool(0 < block < end)


class Heap:
    """It changes nothing if the user has set malloc's thresholds."""

    def __init__(self) -> None:
        self._is_ours = hasattr(_libc, "mallopt") and not _has_users_thresholds()
        self._is_sparing = self._began_with_hole = False
        self._first_end: int | None = None
        self._set_thresholds(LARGEST_IN_HEAP)

    def _set_thresholds(self, largest: int) -> None:
        if self._is_ours:
            mallopt(M_MMAP_THRESHOLD, largest)
            mallopt(M_TRIM_THRESHOLD, 2 * largest)

    def begin_case(self) -> None:
        if self._first_end is None:
            self._first_end, self._began_with_hole = _libc.sbrk(0), _has_large_hole()

    def keep_freed_memory(self) -> None:
        """Whether a call's freed blocks end up at the heap's top, and so are trimmed, is chance."""
        if self._is_ours and not self._is_sparing:
            mallopt(M_TRIM_THRESHOLD, NEVER)

    def spare(self, large_bytes: int) -> None:
        """Holes in the heap count towards the limit, so under a tight one large blocks stay out."""
        self._is_sparing = True
        self._set_thresholds(min(large_bytes, LARGEST_IN_HEAP))

    def restore(self) -> bool:
        """Whether the next case would get its large blocks as the first case did."""
        self._is_sparing = False
        self._set_thresholds(LARGEST_IN_HEAP)
        grown = 0 if self._first_end is None else _libc.sbrk(0) - self._first_end
        if not self._is_ours or grown < LARGEST_IN_HEAP:
            return True
        _libc.malloc_trim(0)
        return self._began_with_hole or not _has_large_hole()
