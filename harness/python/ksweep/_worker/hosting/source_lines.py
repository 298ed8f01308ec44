"""What a script's source says of the variables at one of its lines."""

from __future__ import annotations

import ast
import functools
import linecache
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)
COMPREHENSIONS = {
    "<listcomp>": ast.ListComp,
    "<setcomp>": ast.SetComp,
    "<dictcomp>": ast.DictComp,
    "<genexpr>": ast.GeneratorExp,
}
#: These have frames of their own. From Python 3.12 on, most comprehensions do not.
SCOPES: tuple[type, ...] = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
SCOPES += tuple(COMPREHENSIONS.values()) if sys.version_info < (3, 12) else ()
#: Calls of these give the same result every time.
PURE = ("abs", "bool", "getattr", "int", "len", "max", "min", "range", "round", "str", "tuple")


@dataclass
class Origin:
    #: As core/script.h names it. Or "unsteady", if its value may differ from run to run, or
    #: "stale", if it may also be left from an earlier turn of a loop.
    kind: str
    binding: int = 0


@dataclass
class Line:
    variables: dict[str, Origin] = field(default_factory=dict)
    result: str = ""
    is_last: bool = True  # Its function, or its module, has nothing left to do after it.


@functools.cache
def _tree(path: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _spans(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line) <= line <= getattr(node, "end_lineno", line))


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the scope's own frame, each before those inside it."""
    for child in ast.iter_child_nodes(scope):
        if not isinstance(child, SCOPES):
            yield child
            yield from _within(child)


def _scope_of(path: str, name: str, line: int) -> ast.AST | None:
    def is_it(node: ast.AST) -> bool:
        is_named = isinstance(node, FUNCTIONS) and node.name == name
        return (is_named or isinstance(node, COMPREHENSIONS.get(name, ()))) and _spans(node, line)

    return _tree(path) if name == "<module>" else [None, *filter(is_it, ast.walk(_tree(path)))][-1]


def _names(node: ast.AST, context: type) -> list[str]:
    return [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def _callee(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "id", getattr(function, "attr", "")))


def _loop_variables(target: ast.expr, source: Any) -> dict[str, Origin]:
    while _callee(source) in ("tqdm", "list", "reversed") and source.args:
        source = source.args[0]
    binding = 0 if _callee(source) == "product" else target.lineno
    kind = "counter" if _callee(source) in ("range", "trange") else "named"
    if _callee(source) == "enumerate" and isinstance(target, ast.Tuple) and source.args:
        counters = dict.fromkeys(_names(target.elts[0], ast.Store), Origin("counter", binding))
        return counters | _loop_variables(target.elts[-1], source.args[0])
    return dict.fromkeys(_names(target, ast.Store), Origin(kind, binding))


def _unsteady_names(scope: ast.AST) -> set[str]:
    """Those that ever get the result of a call, such as a time, or a value made from it."""
    kinds = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr)
    assignments = [node for node in _within(scope) if isinstance(node, kinds) and node.value]
    found: set[str] = set()
    while True:
        count = len(found)
        for node in assignments:
            calls = (n for n in ast.walk(node) if isinstance(n, ast.Call))
            if any(_callee(call) not in PURE for call in calls) or found & set(
                _names(node, ast.Load)
            ):
                found.update(_names(node, ast.Store))
        if len(found) == count:
            return found


def _assignments_before(node: ast.AST, line: int) -> Iterator[ast.Assign | ast.AnnAssign]:
    """Those that have run on the way to the line, and not only in an earlier loop."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt) or isinstance(child, SCOPES) or child.lineno > line:
            continue
        if isinstance(child, (ast.Assign, ast.AnnAssign)):
            yield from [] if _spans(child, line) else [child]
        elif isinstance(child, ast.If) and _spans(child, line):
            branches = (child.body, child.orelse)
            own = next((b for b in branches if any(_spans(one, line) for one in b)), [])
            yield from _assignments_before(ast.Module(own, []), line)
        elif _spans(child, line) or not isinstance(child, LOOPS):
            yield from _assignments_before(child, line)


def _is_last(node: ast.AST, line: int) -> bool:
    for name in ("body", "orelse", "finalbody", "handlers"):
        block = getattr(node, name, [])
        for own in block if isinstance(block, list) else []:
            if _spans(own, line):
                return own is block[-1] and not isinstance(own, LOOPS) and _is_last(own, line)
    return True


@functools.cache
def _read(path: str, name: str, line: int) -> Line:
    if (scope := _scope_of(path, name, line)) is None:
        return Line()
    found, unsteady = Line(is_last=_is_last(scope, line)), _unsteady_names(scope)
    for node in _assignments_before(scope, line):
        is_unpacked = isinstance(getattr(node, "targets", [node])[0], (ast.Tuple, ast.List))
        for own in _names(node, ast.Store):
            kind = "unsteady" if own in unsteady else "parameter" if is_unpacked else "derived"
            found.variables[own] = Origin(kind, node.lineno)
    for around in (n for n in [scope, *_within(scope)] if _spans(n, line)):
        if isinstance(around, ast.For) and line >= around.body[0].lineno:
            found.variables |= _loop_variables(around.target, around.iter)
        elif isinstance(around, ast.While):
            steady = sorted(set(_names(around.test, ast.Load)) - unsteady)
            found.variables |= dict.fromkeys(steady, Origin("parameter"))
        elif isinstance(around, ast.Assign) and not found.result:
            first = (
                around.targets[0].elts[0]
                if isinstance(around.targets[0], ast.Tuple)
                else around.targets[0]
            )
            found.result = first.id if isinstance(first, ast.Name) and first.id != "_" else ""
        for loop in getattr(around, "generators", ()):
            found.variables |= _loop_variables(loop.target, loop.iter)
    for own in unsteady - found.variables.keys():  # A parameter may be given another value.
        found.variables[own] = Origin("stale")
    return found


def line_of(frame: FrameType, number: int | None = None) -> Line:
    return _read(frame.f_code.co_filename, frame.f_code.co_name, number or frame.f_lineno)
