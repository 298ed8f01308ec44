"""Statements, compiled into the timed loop as timeit does, so that no call surrounds them."""

from __future__ import annotations

import ast
import itertools
import keyword
import linecache
import textwrap
from typing import Any

import torch

from ksweep._worker.protocol import Message
from ksweep._worker.timer import Loop

TEMPLATE = """
def _ksweep_run(_ksweep_repeat, {names}):
    while True:
        for _ksweep_call in _ksweep_repeat(None, (yield)):
            pass
"""


def parse(setup: str, statement: str) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Both as one file, so that a traceback can quote either. Raises SyntaxError."""
    setup, statement = textwrap.dedent(setup), textwrap.dedent(statement)
    for name, text in (("<setup>", setup), ("<stmt>", statement)):
        compile(text, name, "exec")  # Also refuses return, yield, break and continue.
    source = f"{setup}\n{statement}\n"
    linecache.cache["<stmt>"] = (len(source), None, source.splitlines(True), "<stmt>")
    nodes = ast.parse(source).body
    count = len(ast.parse(setup).body)
    return nodes[:count], nodes[count:]


def variables_of_case(case: Message, device: Any) -> Message:
    """Those that a statement of --stmt finds."""
    names = {name: value for name, value in case.items() if name.isidentifier()}
    names = {name: value for name, value in names.items() if not keyword.iskeyword(name)}
    names |= {"torch": torch, "device": device}
    if "dtype" in names:
        names["dtype"] = getattr(torch, names["dtype"])
    return names


def names_in(statement: str) -> list[str]:
    nodes = ast.walk(ast.parse(textwrap.dedent(statement)))
    return [node.id for node in nodes if isinstance(node, ast.Name)]


def _result_of(statement: ast.stmt) -> ast.expr | None:
    """What an assignment leaves in its variables."""
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign))
    if not is_assignment or not isinstance(targets[0], (ast.Name, ast.Tuple)):
        return None
    return ast.parse(ast.unparse(targets[0]), mode="eval").body


class Statement:
    """Making one runs its set-up."""

    def __init__(self, setup: str, text: str, names: Message, scope: Message) -> None:
        """`names` become local variables, and `scope` has the global ones."""
        before, self._timed = parse(setup, text)
        module: Any = ast.parse(TEMPLATE.format(names=", ".join(names)))
        function = module.body[0]
        function.body[0].body[0].body = self._timed or function.body[0].body[0].body
        # A star import is legal only at the top of a module.
        starred = [n for n in before if isinstance(n, ast.ImportFrom) and n.names[0].name == "*"]
        function.body[:0] = [node for node in before if node not in starred]
        module.body[:0] = starred
        exec(compile(module, "<stmt>", "exec"), scope)
        generator = scope.pop("_ksweep_run")(itertools.repeat, **names)
        next(generator)
        self.loop: Loop = generator.send
        #: As the set-up left them.
        self.variables: Message = dict(generator.gi_frame.f_locals)
        self._visible = scope | self.variables
        self.used = {name: self._visible[name] for name in names_in(text) if name in self._visible}

    def call(self) -> Any:
        """Runs it once more. Gives the value of its last line, or what that line assigns."""
        *first, last = self._timed or [ast.Pass(lineno=1, col_offset=0)]
        lines, result = (
            (first, last.value)
            if isinstance(last, ast.Expr)
            else ([*first, last], _result_of(last))
        )
        scope = dict(self._visible)
        exec(compile(ast.Module(lines, []), "<stmt>", "exec"), scope)
        return result and eval(compile(ast.Expression(result), "<stmt>", "eval"), scope)
