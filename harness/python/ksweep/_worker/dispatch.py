"""Shows a function each operator that some code calls."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import PLAIN_TYPES, is_plain


@dataclass
class OperatorCall:
    """Calling it runs the operator."""

    run: Callable[[], Any]
    args: Any
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.run()


#: Takes an operator, its tensor arguments and the call. Gives the result.
Watcher = Callable[[Any, list[Any], OperatorCall], Any]


def _kernel_key(function: Any, tensors: list[Any]) -> Any:
    """For a custom operator that a plain kernel serves, that kernel's dispatch key. Else None."""
    if not isinstance(function, torch._ops.OpOverload) or function.namespace == "aten":
        return None
    if any(not is_plain(t) or t.is_quantized or t.is_conj() or t.is_neg() for t in tensors):
        return None
    device = "CUDA" if any(tensor.is_cuda for tensor in tensors) else "CPU"
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(function.name(), device)
    return torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, device)) if has_kernel else None


class _Watch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operator would import the compiler, which takes seconds.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Compiled code stays compiled. Run eagerly, it could need far more memory.

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(kind not in PLAIN_TYPES for kind in types):
            return NotImplemented  # A subclass turns it into calls on plain tensors.
        tensors = tensors_in((args, kwargs), into_objects=False)

        def call() -> Any:
            if (key := _kernel_key(function, tensors)) is None:
                return function(*args, **kwargs or {})
            with self:  # It may make and use more tensors than it is given.
                return function.redispatch(key, *args, **kwargs or {})

        return self._watcher(function, tensors, OperatorCall(call, args, kwargs or {}))


class _WatchBesideCompiler(_Watch):
    """The same, in a form that the compiler does not try to compile."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return True

    __torch_dispatch__ = _Watch.__torch_dispatch__


def watching(watcher: Watcher) -> TorchDispatchMode | None:
    """None if there is compiled code, in a PyTorch that cannot run it under a watch."""
    dynamo: Any = sys.modules.get("torch._dynamo")
    if dynamo is None:
        return _Watch(watcher)
    is_able = hasattr(
        torch.utils._python_dispatch, "is_in_any_mode_without_ignore_compile_internals"
    )
    return _WatchBesideCompiler(watcher) if is_able or not dynamo.utils.counters["frames"] else None
