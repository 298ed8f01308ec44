"""Finds the modules and the parameters that a callable can reach."""

from __future__ import annotations

import gc
import sys
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import torch

from ksweep._home import PACKAGE, is_users
from ksweep._worker.tensors import Tensor

MOST_OBJECTS = 20_000


def is_users_file(path: str) -> bool:
    return is_users(path) and not path.startswith(str(PACKAGE))


def names_in(code: types.CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, types.CodeType))
    return [*code.co_names, *(name for inner in nested for name in names_in(inner))]


def referents(value: Any) -> Iterable[Any]:
    """What it holds. Global variables and classes count only in the user's own code."""
    if isinstance(value, types.FunctionType):
        is_own = value.__module__ == "__main__" or is_users_file(value.__code__.co_filename)
        names = names_in(value.__code__) if is_own else []
        own = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        return own + [value.__globals__.get(name) for name in names]
    if isinstance(value, type):
        module = sys.modules.get(str(vars(value).get("__module__")))
        path = getattr(module, "__dict__", {}).get("__file__")
        return vars(value).values() if path and is_users_file(path) else ()
    return () if isinstance(value, (types.ModuleType, types.FrameType)) else gc.get_referents(value)


def _persistent_buffers(module: Any) -> list[tuple[str, Tensor]]:
    """Those that a checkpoint holds. The others are derived tables, or workspaces."""
    transient = {
        f"{path}.{key}".lstrip(".")
        for path, inner in module.named_modules()
        for key in getattr(inner, "_non_persistent_buffers_set", ())
    }
    return [(path, buffer) for path, buffer in module.named_buffers() if path not in transient]


class Reached:
    """The outermost modules that some callables and inputs reach, and any other parameters."""

    def __init__(self, roots: Any) -> None:
        modules, parameters = [], []
        seen, pending = {id(roots): roots}, deque([roots])
        while pending and len(seen) < MOST_OBJECTS:
            value = pending.popleft()
            if issubclass(type(value), torch.nn.Module):  # isinstance could wake a lazy proxy.
                modules.append(value)
            elif issubclass(type(value), torch.nn.Parameter):
                parameters.append(value)
            elif not issubclass(type(value), torch.Tensor):
                new = {id(o): o for o in referents(value) if gc.is_tracked(o) and id(o) not in seen}
                seen |= new
                pending += new.values()
        inner = {id(sub) for module in modules for sub in module.modules() if sub is not module}
        self.modules: list[Any] = [module for module in modules if id(module) not in inner]
        owned = {id(parameter) for module in self.modules for parameter in module.parameters()}
        self._loose = [parameter for parameter in parameters if id(parameter) not in owned]

    def weights(self) -> list[tuple[str, Tensor]]:
        """Parameters and persistent buffers, each once. A parameter of no module has no name."""
        named = [p for m in self.modules for p in (*m.named_parameters(), *_persistent_buffers(m))]
        named += [("", parameter) for parameter in self._loose]
        return list({id(t): (plain_name(name), t) for name, t in reversed(named)}.values())[::-1]


def plain_name(name: str) -> str:
    """As it was before torch.compile wrapped a module."""
    return name.replace("_orig_mod.", "")
