"""Does a call's arithmetic a second time, in float64, beside the call itself.

Each storage that an operator writes gets a *twin* in float64, with the same layout. The code under
watch sees only its own tensors, so autograd and every branch go as they always do.
"""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter_ns
from typing import Any

import torch
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._worker.dispatch import OperatorCall
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_inexact, widest


def _has_twin(tensor: Tensor) -> bool:
    """Rounding to one byte is what a quantising kernel is for, so those values stand."""
    return is_inexact(tensor) and tensor.itemsize > 1 and tensor.dtype != torch.complex32


def _real_dtype(tensor: Tensor) -> Any:
    return tensor.dtype.to_real()


def _is_wide_dtype(value: Any) -> bool:
    is_inexact_dtype = isinstance(value, torch.dtype) and (
        value.is_floating_point or value.is_complex
    )
    return is_inexact_dtype and value.itemsize > 1


class Twins:
    def __init__(self, limit_ns: int) -> None:
        self._end_ns = perf_counter_ns() + limit_ns
        self._twins = WeakIdKeyDictionary()  # By storage: its dtype, and all of it in float64.
        self._has_stopped = False
        self.is_narrow = False  # Some result was taken over in its own dtype.

    def stop(self) -> None:
        """From now on, each tensor stands for its twin."""
        self._twins.clear()
        self._has_stopped = self.is_narrow = True

    def _view(self, tensor: Tensor) -> Tensor | None:
        """The tensor's part of its storage's twin, if there is one of its dtype and size."""
        storage = tensor.untyped_storage()
        dtype, flat = self._twins.get(storage, (None, None))
        if not _has_twin(tensor) or dtype != _real_dtype(tensor):
            return None
        if len(flat) != storage.nbytes() // dtype.itemsize:  # It has been resized.
            return None
        view = flat.view(widest(tensor)).as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        view = view.conj() if tensor.is_conj() else view
        return view._neg_view() if tensor.is_neg() else view

    def _own_view(self, tensor: Tensor) -> Tensor:
        """The same, after making the twin from the storage's values if need be."""
        if (view := self._view(tensor)) is not None:
            return view
        dtype, storage = _real_dtype(tensor), tensor.untyped_storage()
        whole = torch.empty(0, dtype=dtype, device=tensor.device).set_(storage)
        self._twins[storage] = dtype, whole.to(torch.float64, copy=True)
        return self._view(tensor)

    def of(self, tensor: Tensor) -> Tensor:
        """Its twin, or else the tensor itself."""
        view = self._view(tensor)
        return tensor if view is None else view

    def _widened(self, call: OperatorCall, written: list[Tensor]) -> tuple[Any, Any]:
        def widen(value: Any) -> Any:
            if _is_wide_dtype(value):
                return torch.complex128 if value.is_complex else torch.float64
            if not isinstance(value, torch.Tensor):
                return value
            if any(value is tensor for tensor in written):
                return self._own_view(value) if _has_twin(value) else value.clone()
            return self.of(value).to(widest(value)) if is_inexact(value) else value

        args, kwargs = tree_map(widen, (call.args, call.kwargs))
        return args, kwargs

    def _run_wide(self, operator: Any, call: OperatorCall, written: list[Tensor]) -> list[Tensor]:
        """Empty if the operator has no kernel for float64, or that lacks memory."""
        try:
            args, kwargs = self._widened(call, written)
            names = [argument.name for argument in operator._schema.arguments]
            args = [False if name == "half_to_float" else one for name, one in zip(names, args)]
            return tensors_in([operator(*args, **kwargs), [self.of(t) for t in written]], False)
        except (RuntimeError, MemoryError):
            return []

    def _adopt(self, tensor: Tensor, twin: Tensor | None) -> None:
        storage = tensor.untyped_storage()
        if not _has_twin(tensor):
            self._twins.pop(storage, None)  # Its bytes were written as another dtype.
        elif twin is None or twin.shape != tensor.shape:
            self.is_narrow = True
            self.refresh([tensor])
        elif (view := self._own_view(tensor)).data_ptr() != twin.data_ptr():
            view.copy_(twin)

    def refresh(self, tensors: Iterable[Tensor]) -> None:
        """Gives their twins, where they have any, their own values."""
        for tensor in tensors:
            if (view := self._view(tensor)) is not None:
                view.copy_(tensor)

    def follow(self, operator: Any, call: OperatorCall, written: list[Tensor]) -> Any:
        """Runs the operator on the twins, and then on its own arguments."""
        if not self._has_stopped and perf_counter_ns() > self._end_ns:
            self.stop()
        if self._has_stopped:
            return call()
        twins = self._run_wide(operator, call, written)
        try:
            result = call()
        except RuntimeError:  # The twins may have taken the memory that it needs.
            del twins
            self.stop()
            return call()
        tensors = tensors_in([result, written], into_objects=False)
        given = {id(t.untyped_storage()) for t in tensors_in((call.args, call.kwargs), False)}
        given -= {id(tensor.untyped_storage()) for tensor in written}
        try:
            for tensor, twin in zip(
                tensors, twins if len(twins) == len(tensors) else [None] * len(tensors)
            ):
                if tensor.layout == torch.strided and id(tensor.untyped_storage()) not in given:
                    self._adopt(tensor, twin)
        except (RuntimeError, MemoryError):
            self.stop()
        return result
