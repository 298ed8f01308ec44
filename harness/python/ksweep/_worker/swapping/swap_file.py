"""The replacements that a swap's file offers."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from ksweep._worker.protocol import Refusal

#: In a file that `ksweep.run` wrote, the replacements by their names.
FROM_PYTHON = "swap"


def _bound_by(node: ast.stmt) -> list[str]:
    """The names that a statement defines. An import counts only if it renames something."""
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return [node.name]
    if isinstance(node, ast.ImportFrom):
        return [alias.asname for alias in node.names if alias.asname]
    targets = node.targets if isinstance(node, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _names_read_by(node: ast.stmt) -> set[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)} - set(_bound_by(node))


def _is_a_tool(name: str, value: Any) -> bool:
    """`from torch.nn.functional import silu` replaces nothing."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    own_name = getattr(value, "__name__", "").lstrip("_")
    return package in ("torch", "math", "_operator", "builtins", "einops") and own_name == name


class SwapFile:
    def __init__(self, module: ModuleType) -> None:
        path = Path(str(module.__file__))
        given = vars(module).get(FROM_PYTHON)
        self.title = "the swap" if isinstance(given, dict) else path.name
        offered = given if isinstance(given, dict) else vars(module)
        self.replacements: dict[str, Any] = {
            name: value
            for name, value in offered.items()
            if callable(value) and not _is_a_tool(name, value)
        }
        #: Nothing else in the file uses these, so they are there to replace something.
        self._meant = list(self.replacements)
        if not isinstance(given, dict):
            statements = ast.parse(path.read_bytes()).body
            used = set().union(*map(_names_read_by, statements))
            bound = (name for node in statements for name in _bound_by(node))
            self._meant = [
                n for n in bound if n in self.replacements and n not in used and n[0] != "_"
            ]

    def idle_names(self, replaced: set[str]) -> list[str]:
        return [name for name in self._meant if name not in replaced]

    def refusal(self, idle: list[str], classes: Iterable[str], operators: Iterable[str]) -> Refusal:
        """For a swap that has idle names or replaces nothing, in a model that calls these."""
        known = [*classes, *operators]
        texts = []
        for name in idle:
            if name in known:
                texts.append(
                    f"{name} replaced nothing, although the model has it: it always raised Skip, "
                    "or lies in another replacement, in compiled code or in an uncalled module"
                )
                continue
            near = [other for other in known if name.lower() in other.lower()]
            near = list(dict.fromkeys(near + difflib.get_close_matches(name, known)))[:5]
            texts.append(f"{name} replaced nothing" + f" (near it: {', '.join(near)})" * bool(near))
        return Refusal(
            f"in {self.title}, {'; '.join(texts) or 'nothing replaced anything'}. Name a class or "
            "function after a module class or an operator that the model calls, and start a "
            f"helper's name with _\nIts module classes: {', '.join(classes) or 'none'}\n"
            f"Its operators: {', '.join(operators)}"
        )
