"""Keeps a check's large tensors parked while it does not work on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ksweep._worker import parking
from ksweep._worker.parking import (
    LEAST_PARKED_BYTES,
    Home,
    dense_strides,
    device_of,
    home_of,
    strides_of,
)
from ksweep._worker.pieces import copy_into
from ksweep._worker.protocol import Message
from ksweep._worker.structures import map_leaves, tensors_in
from ksweep._worker.tensors import Tensor, is_plain, read, snapshot, unexpanded

#: Takes a shape, a dtype and a home.
Allocator = Callable[[Sequence[int], Any, Home], Tensor]


def can_park(tensor: Tensor) -> bool:
    return (
        is_plain(tensor) and not tensor.is_quantized and not tensor.is_meta and tensor.numel() > 0
    )


def _like(copy: Tensor, tensor: Tensor) -> Tensor:
    """A leaf that is expanded and flagged as the tensor is."""
    copy = copy if copy.shape == tensor.shape else copy.expand(tensor.shape)
    if type(tensor) is torch.nn.Parameter:
        return torch.nn.Parameter(copy, tensor.requires_grad)
    return copy.requires_grad_(tensor.requires_grad)


def park(tensor: Tensor, allocate: Allocator) -> Tensor:
    source = unexpanded(tensor.detach(), tensor)
    home = Home(device_of(tensor), tuple(tensor.shape), strides_of(tensor))
    return _like(copy_into(allocate(source.shape, source.dtype, home), source), tensor)


def copy_at_home(tensor: Tensor, dtype: Any, strides: Sequence[int]) -> Tensor:
    """Of any plain tensor, parked or not, on the device where it belongs."""
    copy = torch.empty_strided(tensor.shape, strides, dtype=dtype, device=device_of(tensor))
    copy_into(unexpanded(copy, copy), unexpanded(tensor, copy))
    return copy


def fetch(tree: Any, other: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
    """With each parked tensor back as it was. Every other leaf goes through `other`."""

    def fetch_one(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor) or home_of(leaf) is None:
            return other(leaf)
        return _like(copy_at_home(leaf, leaf.dtype, strides_of(leaf)), leaf)

    return map_leaves(once_each(fetch_one), tree)


def once_each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """So that a tensor that is in several places of a structure stays one tensor."""
    known: dict[int, tuple[Any, Any]] = {}

    def remembered(leaf: Any) -> Any:
        if id(leaf) not in known:
            known[id(leaf)] = (leaf, function(leaf))
        return known[id(leaf)][1]

    return remembered


def bytes_in(tree: Any) -> int:
    return sum(tensor.nbytes for tensor in tensors_in(tree) if is_plain(tensor))


class Shelf:
    """protocol::Shelving gives its rules."""

    def __init__(self, shelving: Message) -> None:
        self._rules = shelving
        self._in_host_memory: dict[StorageWeakRef, int] = {}

    def is_large(self, tree: Any) -> bool:
        return bool(bytes_in(tree) >= self._rules["least_bytes"])

    def _allocate(self, shape: Sequence[int], dtype: Any, home: Home) -> Tensor:
        held = self._in_host_memory
        held = self._in_host_memory = {one: n for one, n in held.items() if not one.expired()}
        size = math.prod(shape) * dtype.itemsize
        if sum(held.values()) + size <= self._rules["host_bytes"]:
            tensor = parking.allocate(shape, dtype, home, None)
            held[StorageWeakRef(tensor.untyped_storage())] = size
            return tensor
        return parking.allocate(shape, dtype, home, self._rules["folder"])

    def zeros(self, shape: Sequence[int], dtype: Any, device: Any) -> Tensor:
        """Parked, if they are large."""
        size = math.prod(shape) * dtype.itemsize
        if size >= max(self._rules["least_bytes"] // 8, LEAST_PARKED_BYTES):
            try:
                return self._allocate(
                    shape, dtype, Home(device, tuple(shape), dense_strides(shape))
                )
            except OSError:
                pass
        return torch.zeros(shape, dtype=dtype, device=device)

    def moved(self, tensor: Tensor) -> Tensor:
        """A parked copy. It is the tensor itself if that is small, or if the disk has no room."""
        if not can_park(tensor) or tensor.nbytes < LEAST_PARKED_BYTES:
            return tensor
        try:
            return park(tensor, self._allocate)
        except OSError:
            return tensor

    def keeper(self) -> Callable[[Any], Any]:
        """A function that parks a leaf, if it is a tensor that is not parked yet."""
        return once_each(
            lambda leaf: (
                self.moved(leaf)
                if isinstance(leaf, torch.Tensor) and home_of(leaf) is None
                else leaf
            )
        )

    def keep(self, tree: Any) -> Any:
        """Parks tensors that nothing else will change, if together they are large."""
        return map_leaves(self.keeper(), tree) if self.is_large(tree) else tree

    def copy(self, tree: Any) -> Any:
        """A snapshot, which is parked if it is large. Gradients then do not flow through it."""
        if not self.is_large(tree):
            return snapshot(tree)

        def copy_leaf(leaf: Any) -> Any:
            own = read(leaf)
            if not isinstance(own, torch.Tensor):
                return snapshot(own)
            parked = self.moved(own)
            return (
                own.detach().clone().requires_grad_(own.requires_grad) if parked is own else parked
            )

        return map_leaves(once_each(copy_leaf), tree)
