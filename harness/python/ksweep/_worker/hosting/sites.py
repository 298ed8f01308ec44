"""Describes a call of a timer by the script's own variables, as core/script.h has a site."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import enum
import functools
import inspect
import itertools
import linecache
import math
import os
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from ksweep._worker.holdings import named_by, variables_named_by
from ksweep._worker.hosting.source_lines import Origin, line_of
from ksweep._worker.modules import is_users_file
from ksweep._worker.protocol import Message
from ksweep._worker.tensors import Tensor, dtype_name

MOST_ITEMS, MOST_LETTERS = 8, 200
#: Such text may differ from run to run: a path, a date or an address.
UNSTEADY_TEXT = re.compile(r"/|\d{6}|\d-\d\d-\d|\d:\d\d|.{61}", re.DOTALL)


def plain(value: Any) -> Any:
    """As the value of an axis. None if it cannot be one."""
    kind = type(value)
    if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return plain(value.item())
    if issubclass(kind, enum.Enum):
        return value.name
    if kind in (torch.dtype, torch.device):
        return dtype_name(value)
    if kind is str:
        return " ".join(value.split())[:MOST_LETTERS]
    if kind in (int, float, bool):
        return value if abs(value) < 2**63 and not math.isnan(value) else str(value)
    if issubclass(kind, (tuple, list)) and 0 < len(value) <= MOST_ITEMS:
        items = ["None" if item is None else plain(item) for item in value]
        separator = "x" if all(type(item) is int for item in items) else "/"
        return None if None in items else separator.join(map(str, items))
    return None


def _function_name(value: Any) -> str | None:
    kind = type(value)
    if kind is functools.partial:
        return _function_name(value.func)
    if issubclass(kind, torch.nn.Module):
        return kind.__name__
    name = getattr(value, "__name__", "") if inspect.isroutine(value) or kind is type else ""
    return name if name.isidentifier() else None


def _fields(value: Any, of_loop: bool) -> dict[Any, Any]:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {one.name: getattr(value, one.name, None) for one in dataclasses.fields(value)}
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return dict(zip(value._fields, value))
    if kind is argparse.Namespace and of_loop:
        return dict(vars(value))
    return dict(value) if kind is dict and of_loop else {}  # Any other may be collecting results.


def variable(name: str, value: Any, kind: str) -> Message:
    """Of a value that must have a label, whatever it is."""
    own = plain(value)
    text = "None" if value is None else _function_name(value) or type(value).__name__
    return {"name": name, "value": text if own is None else own, "kind": kind}


def _variables_in(name: str, value: Any, origin: Origin, sizes: set[int]) -> Iterator[Message]:
    of_loop = origin.kind in ("named", "field")
    if fields := _fields(value, of_loop) if origin.kind in ("named", "parameter") else {}:
        for key, member in fields.items():
            if isinstance(key, str) and key.isidentifier():
                yield from _variables_in(
                    key, member, Origin("field" if of_loop else "derived"), sizes
                )
        return
    own, kind = "None" if value is None and of_loop else plain(value), origin.kind
    if type(own) is int and own in sizes and not of_loop and (own > 4 or kind != "unsteady"):
        kind = "size"
    elif own is None:
        own, kind = _function_name(value), "function"
    elif isinstance(value, (tuple, list)) and kind != "field":
        kind = "tuple"
    may_be_a_time = any(type(item) is float for item in (value if kind == "tuple" else [own]))
    is_unsteady = may_be_a_time or isinstance(value, list) or UNSTEADY_TEXT.search(str(own))
    is_steady = kind == "size" or (origin.kind != "unsteady" and (of_loop or not is_unsteady))
    if own is not None and is_steady and name != "_":
        yield {"name": name, "value": own, "kind": kind, "binding": origin.binding}


def _locals_of(frame: FrameType) -> dict[str, Any]:
    own = frame.f_locals
    values = dict(own)
    # Before Python 3.13 the frame keeps this dictionary, which would keep its tensors alive.
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(own) is dict:
        own.clear()
    return values


def scripts_frames() -> list[FrameType]:
    """Those of the user's code that lead here, outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())][::-1]
    main = vars(sys.modules["__main__"])
    return list(filter(is_scripts, itertools.dropwhile(lambda f: f.f_globals is not main, frames)))


def is_scripts(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    is_main = frame.f_globals is vars(sys.modules["__main__"])
    return not path.startswith("<") and (is_main or is_users_file(os.path.abspath(path)))


def _place_of(frame: FrameType) -> Message:
    path = frame.f_code.co_filename
    return {
        "line": f"{os.path.basename(path)}:{frame.f_lineno}",
        "result": line_of(frame).result,
        "code": f"{frame.f_code.co_name}: {linecache.getline(path, frame.f_lineno).strip()}",
    }


def _traits_of(tensors: dict[str, Tensor]) -> list[Message]:
    dtypes = " ".join(dict.fromkeys(dtype_name(tensor.dtype) for tensor in tensors.values()))
    shapes = " ".join("x".join(map(str, tensor.shape)) or "()" for tensor in tensors.values())
    return [variable("dtype", dtypes, "trait"), variable("shapes", shapes, "trait")] * bool(tensors)


def _settings_of(source: Any) -> Iterator[Message]:
    """The timed work depends on these, even if the script chose them by its earlier times."""
    for name, value in variables_named_by(source).items():
        is_number = type(value) in (int, bool) and abs(value) < 2**32  # A larger may be an address.
        if is_number or (type(value) is str and not UNSTEADY_TEXT.search(value)):
            yield variable(name, value, "derived")


def describe_site(own: list[Message], source: Any, has_labels: bool) -> Message:
    """`own` are the timer's variables. If it `has_labels`, they go before the script's loops.

    `source` is that of the Timed.
    """
    frames, tensors = scripts_frames(), named_by(source)
    scopes = list(map(_locals_of, frames))
    near = [value for scope in scopes for value in scope.values() if type(value) is torch.Tensor]
    sizes = {n for t in [*near, *tensors.values()] if not t.is_nested for n in t.shape}
    sizes = set() if has_labels else sizes
    variables: list[Message] = []
    for depth, (frame, scope) in enumerate(zip(frames, scopes)):
        code = frame.f_code
        origins = dict.fromkeys(
            code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], Origin("parameter")
        )
        for name, origin in (origins | line_of(frame).variables).items():
            if name in scope and name.isidentifier() and origin.kind != "stale":
                with contextlib.suppress(Exception):  # An object may have any kind of attribute.
                    found = _variables_in(name, scope[name], origin, sizes)
                    variables += [one | {"depth": depth} for one in found]
    for one in variables if has_labels else []:
        one["kind"] = "derived" if one["kind"] in ("named", "field") else one["kind"]
    known = {one["name"] for one in variables + own}
    own = own + [one for one in _settings_of(source) if one["name"] not in known]
    variables += [one | {"depth": len(frames)} for one in own + _traits_of(tensors)]
    return {"variables": variables, "places": list(map(_place_of, frames))}
