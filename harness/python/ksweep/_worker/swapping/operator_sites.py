"""Replacing one of ATen's operators in the dispatcher, at no cost to the model's other calls."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ksweep._scenario import Skip

#: Every call passes this key after autograd and just before its device's kernel.
KEY = "BackendSelect"


def overloads_of(name: str) -> list[Any]:
    """Those that a function of this name replaces. Empty if ATen has no such operator."""
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, one) for one in getattr(packet, "overloads", list)()]
    return [
        overload
        for overload in overloads
        if torch._C._dispatch_has_kernel(overload.name())
        and not any(argument.is_out for argument in overload._schema.arguments)
        and not _has_kernel(overload, KEY)  # A factory has, to choose its device.
    ]


def _has_kernel(overload: Any, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), key))


def _redispatch(overload: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    return overload.redispatch(keys.remove(getattr(torch._C.DispatchKey, KEY)), *args, **kwargs)


def _decompose(overload: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    return overload._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


class OperatorSite:
    path = ""

    def __init__(
        self, name: str, function: Any, device_type: str, is_model: Callable[[], bool]
    ) -> None:
        """`is_model` tells the model's calls from those of the check."""
        self.name, self._function, self._is_model = name, function, is_model
        self._backend = device_type.upper()
        self._library: Any = None
        self._inside: set[int] = set()  # The threads that are in the function.

    def _kernel(self, own: Callable[..., Any], on_call: Callable[[], None] | None) -> Any:
        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            # The compiler must not trace a replacement, since its caches would keep that.
            thread, is_traced = threading.get_ident(), torch._guards.TracingContext.try_get()
            if is_traced or thread in self._inside or not self._is_model():
                return own(keys, *args, **kwargs)
            self._inside.add(thread)
            try:
                result = self._function(*args, **kwargs)
            except Skip:
                return own(keys, *args, **kwargs)
            finally:
                self._inside.remove(thread)
            if on_call is not None:
                on_call()
            # As with --impl, a function that works in place need not return what it wrote.
            return args[0] if self.name.endswith("_") and torch.is_tensor(args[0]) else result

        return kernel

    def install(self, on_call: Callable[[], None] | None) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        for overload in overloads_of(self.name):
            keys, own = [KEY], _redispatch
            # One that is written in other operators, as linear is, would end in autograd's place.
            if _has_kernel(overload, "CompositeImplicitAutograd") and not _has_kernel(
                overload, self._backend
            ):
                keys, own = [KEY, f"Autograd{self._backend}"], _decompose
            for key in keys:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    kernel = self._kernel(partial(own, overload), on_call)
                    self._library.impl(overload, kernel, key, with_keyset=True)

    def remove(self) -> None:
        if self._library is not None:
            self._library._destroy()
        self._library = None
