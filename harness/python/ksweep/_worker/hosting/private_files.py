"""Keeps a script from overwriting its results in a pass whose times are not the real ones."""

from __future__ import annotations

import contextlib
import functools
import os
import pathlib
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import torch

from ksweep._home import PACKAGE, STANDARD_LIBRARY, split_installed
from ksweep._worker import data_files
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


def _absolute(file: Any) -> str:
    return os.path.abspath(os.fsdecode(file))


def _may_hold_results(path: str) -> bool:
    is_special = os.path.exists(path) and not os.path.isfile(path)
    is_ordinary = not (is_special or path.endswith(CODE) or path.startswith(("/proc/", "/dev/")))
    return is_ordinary and _is_saving_results()


def _copy(source: str, target: str) -> None:
    with (
        open(os.open(source, os.O_RDONLY), "rb") as own,
        open(os.open(target, os.O_WRONLY | os.O_TRUNC), "wb") as copy,
    ):
        shutil.copyfileobj(own, copy)


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """The replacement gets the original first. Calls with a `dir_fd` are left alone."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        if any(key.endswith("dir_fd") and value is not None for key, value in kwargs.items()):
            return original(*args, **kwargs)
        return replacement(original, *args, **kwargs)

    setattr(owner, name, replaced)


class PrivateFiles:
    """Each file that the script writes becomes one in memory, which it can read back.

    A file that it deletes only seems empty from then on.
    """

    def __init__(self) -> None:
        self._copies: dict[str, str] = {}
        self._deleted_folders: set[str] = set()
        self._start = time.time() - 0.01  # The file system's clock is coarse.

    def names(self) -> list[str]:
        return sorted(map(os.path.basename, self._copies))

    def install(self) -> None:
        data_files.diversions.append(self._divert)
        replacements: dict[str, Any] = {"rename": self._rename, "replace": self._rename}
        replacements |= {"unlink": self._delete, "mkdir": self._make_folder}
        for name, replacement in replacements.items():
            _replace(os, name, replacement)
            if hasattr(pathlib, "_normal_accessor"):  # Python 3.10 has kept the originals there.
                setattr(pathlib._normal_accessor, name, getattr(os, name))
        _replace(os, "remove", self._delete)
        _replace(shutil, "rmtree", self._delete_folder)
        _replace(torch, "save", self._save)
        _replace(torch, "load", self._load)

    def _empty_copy(self, path: str) -> str:
        self._copies[path] = f"/proc/self/fd/{os.memfd_create('ksweep')}"
        return self._copies[path]

    def _divert(self, file: Any, mode: str) -> Any:
        path = _absolute(file)
        is_read = set(mode) <= set("rbt")
        if path in self._copies or is_read or "x" in mode or not _may_hold_results(path):
            return self._copies.get(path, file)
        copy = self._empty_copy(path)
        if "w" not in mode:
            with contextlib.suppress(FileNotFoundError):
                _copy(path, copy)
        return copy

    def _save(self, save: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(f, (str, os.PathLike)):
            return save(obj, f, *args, **kwargs)
        with open(f, "wb") as file:
            return save(obj, file, *args, **kwargs)

    def _load(self, load: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
        own = self._divert(f, "rb") if isinstance(f, (str, os.PathLike)) else f
        return load(own, *args, **kwargs)

    def _is_from_before(self, path: str) -> bool:
        return os.path.exists(path) and os.path.getmtime(path) < self._start

    def _delete(self, delete: Any, path: Any, **_: Any) -> None:
        own = _absolute(path)
        if own in self._copies or (self._is_from_before(own) and _may_hold_results(own)):
            self._empty_copy(own)
        else:
            delete(path)

    def _rename(self, rename: Any, src: Any, dst: Any, **_: Any) -> None:
        source, target = _absolute(src), _absolute(dst)
        if source not in self._copies and not all(map(_may_hold_results, (source, target))):
            rename(src, dst)
        elif source != target:
            _copy(self._copies.get(source, source), self._empty_copy(target))
            os.remove(source)

    def _delete_folder(self, delete: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        tree = list(os.walk(_absolute(path)))
        files = [os.path.join(folder, name) for folder, _, names in tree for name in names]
        if not (any(map(self._is_from_before, files)) and _is_saving_results()):
            delete(path, *args, **kwargs)
            return
        self._deleted_folders.update(folder for folder, _, _ in tree)
        for file in files:
            os.remove(file)

    def _make_folder(self, make: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        if _absolute(path) not in self._deleted_folders:
            make(path, *args, **kwargs)
