"""Has a worker import a project's modules from one copy of the project, and from no other."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ksweep._home import PACKAGE, is_users

#: The worker runs on these, so no other copy can take their place.
IN_USE = ("__main__", "ksweep", "torch")


class Redirection:
    """An import hook. Whatever would be found under `source` is taken from `target` instead.

    It asks the other hooks first, since an editable install may find its modules by any means.
    """

    def __init__(self, source: str, target: str) -> None:
        self._source, self._target = source, target

    def moved(self, path: str) -> str:
        real = os.path.realpath(path)
        is_inside = f"{real}/".startswith(f"{self._source}/")
        stays = f"{real}/".startswith(f"{self._target}/") or real.startswith(str(PACKAGE))
        if stays or not is_inside or not is_users(real):
            return path
        return self._target + real.removeprefix(self._source)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if not isinstance(finder, Redirection))
        specs = (f.find_spec(name, path, target) for f in finders if hasattr(f, "find_spec"))
        if (spec := next(filter(None, specs), None)) is None:
            return None
        folders = spec.submodule_search_locations
        if not spec.has_location or spec.origin is None:  # A namespace, or a built-in module.
            if folders and list(map(self.moved, folders)) != list(folders):
                spec.submodule_search_locations = list(map(self.moved, folders))
            return spec
        origin = self.moved(spec.origin)
        if origin == spec.origin:
            return spec
        if os.path.exists(origin):
            return importlib.util.spec_from_file_location(name, origin)
        # In the other copy, a module may be a package or a package a module.
        if other := PathFinder.find_spec(name, [str(Path(origin).parents[bool(folders)])]):
            return other
        if origin.endswith(tuple(EXTENSION_SUFFIXES)):
            return spec  # The supervisor then refuses the run, and says why.
        raise ModuleNotFoundError(f"{self._target} has no module named {name!r}", name=name)


def enter_revision(working_tree: str, revision_tree: str) -> None:
    """From now on, this process sees the revision wherever it would have seen the working tree."""
    redirection = Redirection(working_tree, revision_tree)
    sys.meta_path.insert(0, redirection)
    moved = ((entry, redirection.moved(entry)) for entry in sys.path)
    sys.path[:] = [new if os.path.exists(new) else old for old, new in moved]
    if os.path.isdir(directory := redirection.moved(os.getcwd())):
        os.chdir(directory)
    # Both arms give an extension the same name, and PyTorch names its folder after that.
    os.environ["TORCH_EXTENSIONS_DIR"] = f"{revision_tree}-extensions"


def _place_of(spec: ModuleSpec | None) -> str:
    """A package's folder, or a module's file. Empty if it has neither."""
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return ""
    return os.path.realpath(next(iter(spec.submodule_search_locations or [str(spec.origin)])))


def _forget(top: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == top]:
        del sys.modules[name]


def prefer_folder(folder: Path) -> None:
    """Later imports find this folder's modules, even where the user's code had others so named."""
    sys.path.insert(0, str(folder))
    for name, module in list(sys.modules.items()):
        if "." in name or name in IN_USE or not isinstance(module, ModuleType):
            continue
        own = PathFinder.find_spec(name, [str(folder)])
        if own is not None and own.has_location:
            loaded = _place_of(object.__getattribute__(module, "__dict__").get("__spec__"))
            if loaded and is_users(loaded) and _place_of(own) != loaded:
                _forget(name)


def prefer_package(package: Path) -> None:
    """The same for a top-level package, of which another copy may be installed."""
    own = os.path.realpath(package)
    loaded = _place_of(getattr(sys.modules.get(package.name), "__spec__", None))
    if loaded and loaded != own:
        _forget(package.name)
    prefer_folder(package.parent)
    found = _place_of(importlib.util.find_spec(package.name))
    if found and found != own:  # An import hook comes before sys.path.
        sys.meta_path.insert(0, Redirection(found, own))
