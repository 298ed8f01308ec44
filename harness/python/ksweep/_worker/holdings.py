"""The tensors that a callable holds, and digests by which two arms' tensors are matched."""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from ksweep._worker.marks import leaves_behind, nodes_behind
from ksweep._worker.modules import MOST_OBJECTS, names_in, referents
from ksweep._worker.pieces import pieces
from ksweep._worker.tensors import Tensor, dtype_name, is_plain

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def has_values(tensor: Tensor) -> bool:
    is_ordinary = is_plain(tensor) and not tensor.is_quantized and not tensor.is_meta
    return is_ordinary and tensor.numel() > 0


def digest_of(tensor: Tensor, is_exact: bool = True) -> str:
    """It ignores the elements' order, and so any transposing.

    Unless it `is_exact`, it is that of protocol::Examined, and sees only what bfloat16 holds.
    """
    sums, first = 0, None
    for _, (piece,) in pieces(tensor):
        own = piece.resolve_conj().resolve_neg()
        own = torch.view_as_real(own) if own.is_complex() else own
        own = own if is_exact or own.dtype not in (torch.float32, torch.float64) else own.bfloat16()
        bits = own.view(INTEGERS[own.itemsize]).reshape(-1).long()
        first = bits[0] if first is None else first
        sums = sums + torch.stack([bits.sum(), (bits * bits).sum(), (bits != first).sum()])
    total, squares, others = torch.as_tensor(sums).tolist()
    return f"{'' if others else '='}{dtype_name(own.dtype)} {tensor.numel()} {total} {squares}"


def _is_namespace(value: Any) -> bool:
    return type(value) is dict and "__name__" in value and "__builtins__" in value


def held_objects(roots: Any) -> Iterator[Any]:
    """All that some objects reach, nearest first, with the leaves of tensors that have a graph."""
    seen, pending = {id(roots): roots}, deque([roots])
    while pending and len(seen) < MOST_OBJECTS:
        yield (value := pending.popleft())
        inner: Any = ()
        if not issubclass(type(value), torch.Tensor):  # isinstance could wake a lazy proxy.
            inner = () if _is_namespace(value) else referents(value)
        elif has_values(value):
            inner = leaves_behind([value])
        else:
            inner = vars(value).values()  # A subclass keeps its data in plain tensors.
        new = {id(o): o for o in inner if gc.is_tracked(o) and id(o) not in seen}
        seen |= new
        pending += new.values()


def held_tensors(roots: Any) -> list[Tensor]:
    return [t for t in held_objects(roots) if issubclass(type(t), torch.Tensor) and has_values(t)]


def saved_by_kernels(tensors: list[Tensor]) -> list[Tensor]:
    """What the autograd Functions behind these have saved. Their backward may overwrite it."""
    saved: list[Tensor] = []
    for node in nodes_behind(tensors):
        with contextlib.suppress(RuntimeError):  # A backward pass has freed it.
            saved += getattr(node, "saved_tensors", ())
    return [tensor for tensor in saved if tensor is not None and has_values(tensor)]


@functools.cache
def _rebound_by(code: types.CodeType) -> frozenset[str]:
    stores = ("STORE_GLOBAL", "STORE_DEREF")
    return frozenset(one.argval for one in dis.get_instructions(code) if one.opname in stores)


def _variables_of(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, functools.partial):
        yield from _variables_of(function.func)
        yield from {"args": function.args, **function.keywords}.items()
    elif isinstance(function, types.FunctionType):
        code, defaults = function.__code__, function.__defaults__ or ()
        own = {name: function.__globals__.get(name) for name in names_in(code)}
        own |= zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It has no value yet.
                own[name] = cell.cell_contents
        yield from ((name, value) for name, value in own.items() if name not in _rebound_by(code))


def variables_named_by(source: Any) -> dict[str, Any]:
    """Of a function, or a dictionary of variables."""
    return source if isinstance(source, dict) else dict(_variables_of(source))


def named_by(source: Any) -> dict[str, Tensor]:
    """The tensors that a function, or a dictionary of variables, names directly.

    These do not depend on whether the function has ever been called.
    """
    named = {}
    for name, value in variables_named_by(source).items():
        items = enumerate(value) if type(value) is tuple else [(None, value)]
        for place, item in items:
            if issubclass(type(item), torch.Tensor) and not item.is_nested:
                named[name if place is None else f"{name}[{place}]"] = item
    return named
