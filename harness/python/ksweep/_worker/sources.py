"""Tells the supervisor of each module that is loaded, so that it notices when one changes."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import zlib
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.metadata import Distribution
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from ksweep._home import STANDARD_LIBRARY, split_installed
from ksweep._worker.data_files import DataFiles
from ksweep._worker.protocol import PACKAGE, Message


def _source(name: str, path: str, content: bytes, version: str | None = None) -> Message:
    return {
        "env": "",
        "impl": "",
        "name": name,
        "kind": "text" if version is None else "package",
        "path": path,
        "digest": f"{zlib.crc32(content):08x}-{len(content)}",
        "version": version or "",
        "generated": False,
    }


@functools.cache
def _metadata_folders(site: str) -> list[Path]:
    return sorted(Path(site).glob("*-info"))


def _owner(site: str, relative: str) -> Path | None:
    """The metadata of the installed package that has this file."""
    top = relative.partition("/")[0].removesuffix(".py").lower()
    for folder in _metadata_folders(site):
        if folder.stem.partition("-")[0].lower() == top:
            return folder
    for folder in _metadata_folders(site):
        with contextlib.suppress(OSError):
            if b"\n" + os.fsencode(relative) + b"," in b"\n" + (folder / "RECORD").read_bytes():
                return folder
    return None


def _package_source(folder: Path) -> Message:
    # One that was installed from a checkout keeps its version while its files change.
    names = ["RECORD"] * (folder / "direct_url.json").exists() + ["METADATA", "PKG-INFO"]
    path = next((folder / name for name in names if (folder / name).exists()), folder)
    metadata = Distribution.at(folder).metadata
    return _source(metadata["Name"], str(path), path.read_bytes(), metadata["Version"])


def _may_have_stale_bytecode(path: str) -> bool:
    """A .pyc misses an edit that keeps the file's size and is made within the same second."""
    try:
        return os.stat(cache_from_source(path)).st_mtime < os.stat(path).st_mtime + 2
    except OSError:
        return False


class Sources:
    """A module is announced before it runs, since it may crash the worker."""

    def __init__(self) -> None:
        self._waiting: list[Message] = []
        self._send: Callable[[Message], None] = self._waiting.append
        self._pid: int | None = None
        self._lock = threading.RLock()
        self._modules: set[str] = set()
        self._count = 0
        self._sent: set[tuple[str, str]] = set()
        self._packages: set[tuple[str, str]] = set()
        self._data = DataFiles(self._announce_data)
        get_code = SourceFileLoader.get_code

        def announce_and_get_code(loader: SourceFileLoader, name: str) -> Any:
            self._modules.add(name)
            content = self._announce_module(name, os.path.abspath(loader.path))
            if content is not None and _may_have_stale_bytecode(loader.path):
                return loader.source_to_code(content, loader.path)
            return get_code(loader, name)

        SourceFileLoader.get_code = announce_and_get_code  # type: ignore[method-assign, assignment]

    def send_to(self, send: Callable[[Message], None]) -> None:
        """Announcements wait until this, since the fork server has nobody to send them to."""
        self._send, self._pid = send, os.getpid()
        while self._waiting:
            send(self._waiting.pop(0))

    def read_code(self, name: str, path: str) -> bytes:
        """Announces a module or a script, and returns its text."""
        self._data.ignore(path)
        content = Path(path).read_bytes()
        self._announce(_source(name, path, content))
        return content

    def _announce_data(self, path: str, content: bytes, is_written: bool) -> None:
        source = _source(os.path.basename(path), path, content)
        self._announce(source | {"kind": "data", "generated": is_written})

    def announce_the_rest(self) -> None:
        """Those that came earlier, or by another loader."""
        if self._count == len(sys.modules):
            return
        self._count = len(sys.modules)
        for name in sorted(sys.modules.keys() - self._modules):
            self._modules.add(name)
            # Any other attribute of a lazy module would load it.
            with contextlib.suppress(AttributeError, KeyError):
                spec = object.__getattribute__(sys.modules[name], "__dict__")["__spec__"]
                if spec.has_location:
                    self._announce_module(name, os.path.abspath(spec.origin))

    def _announce_module(self, name: str, path: str) -> bytes | None:
        """Returns the text of a module that is known by it, and not by a version."""
        site, relative = split_installed(path)
        if path.startswith(f"{PACKAGE}/") or (not site and path.startswith(STANDARD_LIBRARY)):
            return None
        with contextlib.suppress(OSError):
            if site and self._announce_package(site, relative):
                return None
            if ".so" not in Path(path).suffixes:  # The supervisor sees libraries itself.
                return self.read_code(name, path)
        return None

    def _announce_package(self, site: str, relative: str) -> bool:
        top = (site, relative.partition("/")[0])
        if top not in self._packages:
            if (folder := _owner(site, relative)) is None:
                return False
            # Several packages may share a folder that is a namespace.
            if "/" not in relative or Path(*top, "__init__.py").exists():
                self._packages.add(top)
            if not folder.name.startswith("torch-"):  # The provenance has its version.
                self._announce(_package_source(folder))
        return True

    def _announce(self, source: Message) -> None:
        key = (source["path"], source["digest"])
        if self._pid not in (None, os.getpid()):  # The scenario has forked.
            return
        with self._lock:
            if key not in self._sent:
                self._sent.add(key)
                self._send({"source": source})
