"""Surrounds the tensors of a call with known bytes, and fills the memory that it is given."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ksweep._worker.dispatch import watching
from ksweep._worker.heap import mallopt
from ksweep._worker.parking import byte_span
from ksweep._worker.pieces import pieces
from ksweep._worker.protocol import Message
from ksweep._worker.structures import map_tensors, tensors_in
from ksweep._worker.tensors import Tensor, is_plain, unexpanded, wait_for_gpu
from ksweep._worker.values import tied

M_PERTURB = -6
#: A guard is as long as its tensor, within these bounds. So much of a view's storage moves with it.
LEAST_GUARD_BYTES, MOST_GUARD_BYTES = 2**14, 2**20
ALIGNMENT = 512
#: A model's call makes tensors without end, and those of its later layers are like the first.
MOST_NEW_TENSORS = 2048
#: Tensors that the call has let go are examined and freed, each time that it has made so much.
SWEEP_BYTES = 2**26


@contextlib.contextmanager
def _filled_heap(byte: int) -> Iterator[None]:
    mallopt(M_PERTURB, 0x100 | byte ^ 0xFF)  # glibc fills with the complement of the low byte.
    try:
        yield
    finally:
        mallopt(M_PERTURB, 0)


def filled_memory(
    blocks: list[tuple[int, Any]], are_large: bool
) -> contextlib.AbstractContextManager[None]:
    """New memory has all its bits set. On a GPU that holds for blocks of these sizes."""
    on_gpu = [(size, device) for size, device in blocks if device.type == "cuda"]
    if on_gpu and are_large:  # Few copies fit, so no older block may be left to be chosen instead.
        torch.cuda.empty_cache()
    # The caching allocator hands these out next.
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        [
            torch.full((n,), 255, dtype=torch.uint8, device=d)
            for n, d in on_gpu * (1 if are_large else 4)
        ]
    return _filled_heap(0xFF)


def _is_movable(tensor: Tensor) -> bool:
    if not is_plain(tensor) or tensor.is_meta or tensor.numel() == 0 or tensor.is_quantized:
        return False
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return False
    is_odd = tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()
    return not is_odd and not (tensor.is_cpu and torch.cuda.is_initialized() and tensor.is_pinned())


def _address(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _on(storage: Any, dtype: Any, *layout: Any) -> Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *layout)


def _storage_bytes(tensor: Tensor) -> Tensor:
    return _on(tensor.untyped_storage(), torch.uint8)


def _own_bytes(tensor: Tensor) -> Tensor:
    part, size = unexpanded(tensor.detach(), tensor), tensor.itemsize
    layout = (*part.shape, size), (*(stride * size for stride in part.stride()), 1)
    return _on(part.untyped_storage(), torch.uint8, part.storage_offset() * size, *layout)


def _is_made_empty(function: Any) -> bool:
    return bool(function.name().startswith(("aten::empty", "aten::new_empty")))


@contextlib.contextmanager
def filled_tensors(byte: int) -> Iterator[None]:
    """On any device, a tensor that is made without values gets that byte."""

    def fill(function: Any, _: list[Tensor], call: Callable[[], Any]) -> Any:
        result = call()
        if _is_made_empty(function) and _is_movable(result):
            _storage_bytes(result).fill_(byte)
        return result

    with _filled_heap(byte), watching(fill) or contextlib.nullcontext():
        yield


@dataclass
class _Tenant:
    name: str
    start: int  # Of its first element, in its housing's bytes.
    itemsize: int


class Housing:
    """A storage between two guards."""

    def __init__(self, size: int, device: Any) -> None:
        self.guard = min(max(size, LEAST_GUARD_BYTES), MOST_GUARD_BYTES) // ALIGNMENT * ALIGNMENT
        self.bytes = torch.zeros(size + 2 * self.guard, dtype=torch.uint8, device=device)
        self.inside = self.bytes[self.guard : self.guard + size]
        self.tenants: list[_Tenant] = []

    def storage(self) -> Any:
        """A slice, so that a tensor at its start has no offset."""
        return self.bytes.untyped_storage()[self.guard : self.guard + len(self.inside)]

    def admit(self, tensor: Tensor, name: str, storage: Any, dropped: int = 0) -> Tensor:
        """A tensor of the same layout, in a storage that lacks the first `dropped` bytes."""
        offset = tensor.storage_offset() - dropped // tensor.itemsize
        self.tenants.append(_Tenant(name, self.guard + offset * tensor.itemsize, tensor.itemsize))
        return _on(storage, tensor.dtype, offset, tensor.shape, tensor.stride())

    def place(self, byte: int | None) -> Message:
        """One of its bytes, as protocol::Trespass has it."""
        before = [tenant for tenant in self.tenants if tenant.start <= (byte or 0)]
        tenant = max(before or self.tenants[:1], key=lambda tenant: tenant.start)
        offset = None if byte is None else (byte - tenant.start) // tenant.itemsize
        return {"tensor": tenant.name, "offset": offset}

    def trespass(self, byte: int, stretches: list[slice]) -> Message:
        """The first place in those stretches that no longer holds that byte, if any."""
        first, count = None, 0
        for stretch in stretches:
            for index, (piece,) in pieces(self.bytes[stretch]):
                # On a CPU, this is many times as fast as comparing each byte.
                if piece.numel() > 0 and any(int(end) != byte for end in piece.aminmax()):
                    changed = piece != byte
                    start = stretch.start + (index[0].start if index else 0)
                    first = start + int(changed.byte().argmax()) if first is None else first
                    count += int(changed.sum())
        return {} if first is None else self.place(first) | {"bytes": count}


class Guards:
    """Those of one call. protocol/checks.h explains the bytes.

    With `only`, the bytes go around the inputs of one housing alone, and up to that place in it.
    """

    def __init__(self, request: Message, only: tuple[int, int] | None = None) -> None:
        self._around_inputs, self._around_new = request["around_inputs"], request["around_new"]
        self._only = only
        self.of_inputs: list[Housing] = []
        self._moved: list[Tensor] = []
        self._of_new: list[tuple[Housing, StorageWeakRef]] = []
        self._made = self._unswept_bytes = 0
        self._found: Message = {}

    def house(self, inputs: tuple[Any, ...], names: dict[int, str]) -> tuple[Any, ...]:
        """Moves the inputs. Those that share a storage go on sharing one. `names` is by id."""
        sharing: dict[int, dict[int, Tensor]] = {}
        for tensor in filter(_is_movable, tensors_in(inputs)):
            sharing.setdefault(_address(tensor), {})[id(tensor)] = tensor
        moved: dict[int, Tensor] = {}
        for group in sharing.values():
            moved |= zip(group, self._house_together(list(group.values()), names))
        self._moved = list(moved.values())
        housed: tuple[Any, ...] = tied(map_tensors(lambda t: moved.get(id(t), t), inputs), inputs)
        return housed

    def _house_together(self, tensors: list[Tensor], names: dict[int, str]) -> list[Tensor]:
        starts, ends = zip(*map(byte_span, tensors))
        first = max(0, min(starts) - MOST_GUARD_BYTES) // ALIGNMENT * ALIGNMENT
        window = _storage_bytes(tensors[0])[first : max(ends) + MOST_GUARD_BYTES]
        housing = Housing(len(window), window.device)
        housing.inside.copy_(window)
        chosen, end = self._only or (len(self.of_inputs), None)
        if self._around_inputs is not None and chosen == len(self.of_inputs):
            housing.bytes[:end] = self._around_inputs
        self.of_inputs.append(housing)
        storage = housing.storage()
        moved = [housing.admit(t, names.get(id(t), "an input"), storage, first) for t in tensors]
        for new, old in zip(moved, tensors):
            _own_bytes(new).copy_(_own_bytes(old))
        return moved

    def watching(self) -> contextlib.AbstractContextManager[Any]:
        return watching(self._house_results) or contextlib.nullcontext()

    def _house_results(self, function: Any, operands: list[Tensor], call: Callable[[], Any]) -> Any:
        result = call()
        # A custom operator may return a tensor that it keeps.
        if self._made >= MOST_NEW_TENSORS or not function.name().startswith("aten::"):
            return result
        addresses = [_address(t) for t in operands + tensors_in(result) if is_plain(t)]

        def house(tensor: Tensor) -> Tensor:
            is_new = _is_movable(tensor) and addresses.count(_address(tensor)) == 1
            return self._house_new(tensor, function) if is_new else tensor

        return map_tensors(house, result)

    def _house_new(self, tensor: Tensor, function: Any) -> Tensor:
        if self._unswept_bytes > SWEEP_BYTES:
            self._sweep(everything=False)
        own = _storage_bytes(tensor)
        housing = Housing(len(own), own.device)
        if self._around_new is not None:
            housing.bytes.fill_(self._around_new)
        if self._around_new is None or not _is_made_empty(function):
            housing.inside.copy_(own)
        storage = housing.storage()
        self._of_new.append((housing, StorageWeakRef(storage)))
        self._made, self._unswept_bytes = self._made + 1, self._unswept_bytes + len(housing.bytes)
        name = f"a tensor of shape {list(tensor.shape)} from {function.name()}"
        return housing.admit(tensor, name, storage)

    def name_new(self, tensors: dict[str, Tensor]) -> None:
        """Gives better names to those of them that the call made."""
        names = {_address(t): name for name, t in reversed(tensors.items()) if is_plain(t)}
        for housing, _ in self._of_new:
            tenant = housing.tenants[0]
            tenant.name = names.get(housing.inside.data_ptr(), tenant.name)

    def _sweep(self, everything: bool) -> None:
        wait_for_gpu()
        held, self._of_new, self._unswept_bytes = self._of_new, [], 0
        for housing, storage in held:
            if not everything and not storage.expired():
                self._of_new.append((housing, storage))
            elif not self._found:
                guards = [slice(0, housing.guard), slice(len(housing.bytes) - housing.guard, None)]
                self._found = housing.trespass(self._around_new or 0, guards)

    def trespass(self) -> Message:
        """The first write outside a tensor, if there was one. It spoils the moved inputs."""
        self._sweep(everything=True)
        if self._found or self._around_inputs is None or self._only is not None:
            return self._found
        for tensor in self._moved:
            _own_bytes(tensor).fill_(self._around_inputs)
        found = (one.trespass(self._around_inputs, [slice(0, None)]) for one in self.of_inputs)
        return next(filter(None, found), {})
