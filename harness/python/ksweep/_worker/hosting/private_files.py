"""Keeps a script from overwriting its results in a pass whose times are not the real ones."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import traceback
from typing import Any

from ksweep._home import PACKAGE, STANDARD_LIBRARY, split_installed
from ksweep._worker.hosting.sites import is_scripts

#: Scripts save their results through these packages.
SAVERS = ("triton/testing.py", "pandas/", "matplotlib/", "PIL/", "numpy/", "seaborn/", "plotly/")
#: A compiler may be about to read such a file.
CODE = (".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc", ".ninja", ".ptx", ".so")


def _is_saving_results() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        path = frame.f_code.co_filename
        site, relative = split_installed(path)
        if is_scripts(frame) or (site and not path.startswith(str(PACKAGE))):
            return is_scripts(frame) or relative.startswith(SAVERS)
        if not path.startswith((STANDARD_LIBRARY, str(PACKAGE), "<")):
            return False
    return False


class PrivateFiles:
    """Each file that the script opens for writing becomes one in memory, which it can read back."""

    def __init__(self) -> None:
        self._copies: dict[str, str] = {}

    def divert(self, file: Any, mode: str) -> Any:
        path = os.path.abspath(os.fsdecode(file))
        is_read = set(mode) <= set("rbt")
        if path in self._copies or is_read or "x" in mode or path.endswith(CODE):
            return self._copies.get(path, file)
        is_special = os.path.exists(path) and not os.path.isfile(path)
        if is_special or path.startswith(("/proc/", "/dev/")) or not _is_saving_results():
            return file
        self._copies[path] = f"/proc/self/fd/{os.memfd_create('ksweep')}"
        if "w" not in mode:
            with (
                contextlib.suppress(FileNotFoundError),
                open(os.open(path, os.O_RDONLY), "rb") as own,
                open(self._copies[path], "wb") as copy,
            ):
                shutil.copyfileobj(own, copy)
        return self._copies[path]
