"""Finds an operator's *binding*: the function, such as `torch.add`, through which users call it.

A call through `torch.ops` costs about a microsecond more. An operator that was timed that way would
lose to an impl which only calls its binding.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ksweep._worker.dispatch import OperatorCall, watching
from ksweep._worker.structures import map_tensors

_C = torch._C
HOLDERS = (_C._VariableFunctions, _C._nn, _C._linalg, _C._special, _C._fft, _C.TensorBase)


class _Reached(Exception):
    """Ends a call before its first operator runs."""


def _first_operator(call: Callable[[], object]) -> tuple[Any, str] | None:
    """With its arguments as text, which has only the dtype and the shape of each tensor."""

    def stop(function: Any, _: list[Any], own: OperatorCall) -> None:
        arguments = map_tensors(lambda t: (t.dtype, t.shape), (own.args, own.kwargs))
        raise _Reached(function, repr(arguments))

    if (watch := watching(stop)) is not None:
        # A binding may not take these arguments. Without autograd, the watch sees a composite
        # operator itself, and not its parts.
        with contextlib.suppress(Exception), torch.inference_mode(), watch:
            try:
                call()
            except _Reached as reached:
                return reached.args[0], reached.args[1]
    return None


def binding_of(
    overload: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Callable[..., Any] | None:
    """None unless one reaches this very overload, with the same values for omitted arguments."""
    namespace, _, name = overload._schema.name.partition("::")
    functions = [getattr(holder, name, None) for holder in HOLDERS if namespace == "aten"]
    own = _first_operator(lambda: overload(*arguments, **keywords)) if any(functions) else None
    if own is None or own[0] is not overload:
        return None

    def is_same(function: Callable[..., Any]) -> bool:
        return _first_operator(lambda: function(*arguments, **keywords)) == own

    return next(filter(is_same, filter(callable, functions)), None)
