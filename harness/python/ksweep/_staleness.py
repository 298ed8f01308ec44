"""Whether a module in memory is still what a worker would get by importing its file."""

from __future__ import annotations

import ast
import contextlib
import sys
import types
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ksweep._home import Error, is_users
from ksweep._pickling import module_of, outline


def _bindings(tree: ast.Module) -> Counter[str]:
    """How often the file might give each name a value."""
    counts: Counter[str] = Counter()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            counts[node.id] += 1
        elif isinstance(node, (ast.FunctionDef, ast.alias)):
            counts[getattr(node, "asname", None) or node.name] += 1
    return counts


def _differing(names: dict[str, Any], path: str) -> Iterator[str]:
    """Among its functions and plain constants that the file sets once."""
    tree = ast.parse(Path(path).read_bytes())
    counts, whole = _bindings(tree), compile(tree, path, "exec", dont_inherit=True)
    codes = {c.co_name: c for c in whole.co_consts if isinstance(c, types.CodeType)}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and counts[node.name] == 1 and node.name in names:
            value = names[node.name]
            for _ in node.decorator_list:  # Triton's wrappers have it as `fn`.
                value = getattr(value, "fn", getattr(value, "__wrapped__", value))
            code = getattr(value, "__code__", None)
            is_own = code is not None and (code.co_filename, code.co_name) == (path, node.name)
            if (is_own or not node.decorator_list) and (
                code is None or outline(code) != outline(codes[node.name])
            ):
                yield node.name
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            with contextlib.suppress(ValueError, TypeError):  # It is no literal, or is mutable.
                hash(literal := ast.literal_eval(node.value))
                if counts[target.id] == 1 and repr(names.get(target.id, literal)) != repr(literal):
                    yield target.id


def require_fresh(modules: set[str], sent: str) -> None:
    """For the user's modules among these and those that they use, but the one that is `sent`."""
    pending, seen = list(modules), {sent, "__main__"}
    while pending:
        if (module := pending.pop()) in seen:
            continue
        seen.add(module)
        names = getattr(sys.modules.get(module), "__dict__", {})
        path = names.get("__file__") or ""
        # pytest rewrites the modules that it gives this name.
        if not path.endswith(".py") or not is_users(path) or "@py_builtins" in names:
            continue
        with contextlib.suppress(OSError, SyntaxError):  # The worker will say so.
            for name in _differing(names, path):
                raise Error(
                    f"{module}.{name} is not what {path} says, and the worker imports that file; "
                    "reload the module, or make the change in the file or inside the function"
                )
        pending += map(module_of, names.values())
