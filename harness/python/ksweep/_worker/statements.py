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


def statement_loop(setup: str, case: Message, device: Any) -> tuple[Loop, Message]:
    """Runs the set-up now, and returns the loop and the variables that the statement sees."""
    names = {name: value for name, value in case.items() if name.isidentifier()}
    names = {name: value for name, value in names.items() if not keyword.iskeyword(name)}
    names |= {"torch": torch, "device": device}
    if "dtype" in names:
        names["dtype"] = getattr(torch, names["dtype"])
    before, timed = parse(setup, case["stmt"])
    module: Any = ast.parse(TEMPLATE.format(names=", ".join(names)))
    function = module.body[0]
    function.body[0].body[0].body = timed or function.body[0].body[0].body
    # A star import is legal only at the top of a module.
    starred = [n for n in before if isinstance(n, ast.ImportFrom) and n.names[0].name == "*"]
    function.body[:0] = [node for node in before if node not in starred]
    module.body[:0] = starred
    scope: dict[str, Any] = {"__name__": "__stmt__"}
    exec(compile(module, "<stmt>", "exec"), scope)
    generator = scope["_ksweep_run"](itertools.repeat, **names)
    next(generator)
    return generator.send, dict(generator.gi_frame.f_locals)
