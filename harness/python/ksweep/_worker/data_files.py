"""Notices the small files that a user's code reads for itself, such as a kernel's text."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ksweep._home import PACKAGE, is_users

MOST_BYTES = 16 << 20
MOST_FILES = 256


def _ignored_folders() -> tuple[str, ...]:
    """Those of the system, of caches, and of ksweep."""
    home = os.path.expanduser("~")
    system = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share", "/usr/lib", "/usr/local/cuda")
    hidden = (f"{home}/.{name}" for name in ("cache", "config", "nv", "triton"))
    caches = filter(None, [os.environ.get("XDG_CACHE_HOME")])
    return tuple(f"{folder}/" for folder in (*system, *hidden, *caches, PACKAGE))


_observers: list[Callable[[str, bool], None]] = []
#: Each takes a file and a mode, and gives the file that is to be opened in its place.
diversions: list[Callable[[Any, str], Any]] = []


def _watching(opener: Callable[..., Any]) -> Any:
    @functools.wraps(opener)
    def watched(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        for divert in [] if isinstance(file, int) else diversions:
            other = divert(file, mode)
            file = Path(other) if isinstance(file, Path) else other
        opened = opener(file, mode, *arguments, **options)
        for observe in [] if isinstance(file, int) else _observers:
            with contextlib.suppress(OSError):
                observe(os.path.abspath(os.fsdecode(file)), not set(mode) <= set("rbt"))
        return opened

    return watched


def watch_open() -> None:
    """Call it before NumPy is imported, which keeps the `open` that it finds then.

    An audit hook would see more, but would slow down timed code.
    """
    # As an attribute of a class, `open` is no method, and a Python function would be one.
    builtins.open = io.open = functools.partial(_watching(open))
    Path.open = _watching(Path.open)  # type: ignore[method-assign]


class DataFiles:
    """Chooses among the files that `watch_open` sees."""

    def __init__(self, announce: Callable[[str, bytes, bool], None]) -> None:
        """`announce` takes a file's path, its contents, and whether the run writes it."""
        self._announce = announce
        self._ignored = _ignored_folders()
        self._read: set[str] = set()
        self._settled: set[str] = set()
        _observers.append(self._note)

    def ignore(self, path: str) -> None:
        self._settled.add(path)

    def _note(self, path: str, writes: bool) -> None:
        if path in self._settled or (path in self._read and not writes):
            return
        if writes and path in self._read:
            self._announce(path, b"", True)
        if writes or not self._counts(path):
            self._settled.add(path)
            return
        self._read.add(path)
        with io.FileIO(path) as file:
            self._announce(path, file.read(), False)

    def _counts(self, path: str) -> bool:
        return (
            len(self._read) < MOST_FILES
            and is_users(path)
            and not path.startswith(self._ignored)
            and os.path.isfile(path)
            and os.path.getsize(path) <= MOST_BYTES
        )
