"""Work on large tensors a *piece* at a time, so that it needs little memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ksweep._worker.parking import device_of, home_of, unmap

Tensor = Any
#: Cuts a piece from a tensor, and keeps its number of dimensions.
Index = tuple[slice, ...]

#: Arithmetic on so many elements stays in a CPU's cache. A GPU needs more to be worth a launch.
CPU_ELEMENTS, LEAST_GPU_ELEMENTS, MOST_GPU_ELEMENTS = 2**16, 2**17, 2**22


def working_device(*tensors: Tensor) -> Any:
    """A GPU, if any of them belongs on one."""
    devices = [device_of(tensor) for tensor in tensors if tensor is not None]
    return next((device for device in devices if device.type != "cpu"), devices[0])


def piece_length(elements: int, device: Any) -> int:
    if device.type == "cpu":
        return CPU_ELEMENTS
    return min(max(elements // 64, LEAST_GPU_ELEMENTS), MOST_GPU_ELEMENTS)


def indices(shape: Sequence[int], device: Any) -> Iterator[Index]:
    """Those of a tensor's pieces, which follow each other in row-major order."""
    length = piece_length(math.prod(shape), device)
    if math.prod(shape) <= length:
        yield ()
        return
    dim = max(dim for dim in range(len(shape)) if math.prod(shape[dim:]) > length)
    step = length // math.prod(shape[dim + 1 :])
    starts = itertools.product(*map(range, shape[:dim]), range(0, shape[dim], step))
    for *outer, start in starts:
        yield (*(slice(i, i + 1) for i in outer), slice(start, start + step))


def pieces(*tensors: Tensor) -> Iterator[tuple[Index, list[Tensor]]]:
    """The same piece of each of these tensors, on their working device. None stays None."""
    device = working_device(*tensors)
    plain = [t.detach() if t is not None and t.requires_grad else t for t in tensors]
    for index in indices(tensors[0].shape, device):
        own = [t[index] if index and t is not None else t for t in plain]
        yield index, [t if t is None else t.to(device) for t in own]
        for piece in own:
            unmap(piece)


def holds_everywhere(test: Callable[..., Any], *tensors: Tensor) -> bool:
    """Whether `test` gives only true elements for each piece."""
    return all(bool(test(*own).all()) for _, own in pieces(*tensors))


def fill(target: Tensor, function: Callable[..., Tensor], *sources: Tensor) -> Tensor:
    """Gives each piece of `target` what the function makes of that piece of the sources."""
    for index, own in pieces(*sources):
        unmap(target[index].copy_(function(*own)))
    return target


def copy_into(target: Tensor, source: Tensor) -> Tensor:
    if target.shape != source.shape:
        raise ValueError(f"a tensor has shape {list(source.shape)}, not {list(target.shape)}")
    if home_of(target) is None and home_of(source) is None:
        return target.copy_(source.detach())
    return fill(target, lambda piece: piece, source)


class SumsAlong:
    """Adds up a tensor's pieces along some of its dimensions, which then have one element."""

    def __init__(self, shape: Sequence[int], dims: Sequence[int]) -> None:
        self._dims = list(dims)
        self._shape = [1 if dim in dims else size for dim, size in enumerate(shape)]
        self.sums: Tensor = None

    def add(self, index: Index, piece: Tensor) -> None:
        is_thin = index and all(piece.size(dim) == 1 for dim in self._dims)  # `sum` is slow there.
        own = piece if is_thin else piece.sum(self._dims, keepdim=True)
        if not index:
            self.sums = own
            return
        self.sums = own.new_zeros(self._shape) if self.sums is None else self.sums
        broadcast_piece(self.sums, index).add_(own)


def broadcast_piece(tensor: Tensor, index: Index) -> Tensor:
    """What a tensor with some dimensions of one element holds for that piece of a larger one."""
    return tensor[tuple(cut if n > 1 else slice(None) for cut, n in zip(index, tensor.shape))]
