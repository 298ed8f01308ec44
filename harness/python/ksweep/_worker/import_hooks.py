"""Changes a module as it is imported, before anyone can take a name from it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from types import ModuleType


def patch_on_import(names: Iterable[str], patch: Callable[[ModuleType], None]) -> None:
    """Those of the modules that are already there are patched at once."""
    wanted, run_module = set(names), SourceFileLoader.exec_module

    def run_and_patch(loader: SourceFileLoader, module: ModuleType) -> None:
        run_module(loader, module)
        if module.__name__ in wanted:
            patch(module)

    SourceFileLoader.exec_module = run_and_patch  # type: ignore[method-assign, assignment]
    for name in wanted & sys.modules.keys():
        patch(sys.modules[name])
