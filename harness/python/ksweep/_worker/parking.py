"""Memory for *parked* tensors, which count towards neither a case's peak nor its memory limit.

A parked tensor is a contiguous one on the CPU, in a shared mapping. It remembers where it belongs.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

Tensor = Any


class Home(NamedTuple):
    """The device and the layout of the tensor that was parked."""

    device: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


#: A smaller tensor is not worth a mapping of its own.
LEAST_PARKED_BYTES = 2**16
#: The system maps a file's pages in runs of up to so many bytes, which may reach back past a piece.
MAPPED_RUN_BYTES = 2**21
_madvise = ctypes.CDLL(None).madvise


def home_of(tensor: Tensor) -> Home | None:
    """None unless it is parked, or is a view of a tensor that is."""
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
        return None
    has_storage = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return getattr(tensor.untyped_storage(), "home", None) if has_storage else None


def device_of(tensor: Tensor) -> Any:
    return (home_of(tensor) or tensor).device


def dense_strides(shape: Sequence[int], like: Sequence[int] = ()) -> tuple[int, ...]:
    """Without gaps, and with the dimensions in any order that the strides `like` give them."""
    order = list(range(len(shape)))
    if len(like) == len(shape) and 0 not in like:
        order.sort(key=lambda dim: -like[dim])
    inner = {dim: math.prod(shape[d] for d in order[i + 1 :]) for i, dim in enumerate(order)}
    return tuple(inner[dim] for dim in range(len(shape)))


def byte_span(tensor: Tensor) -> tuple[int, int]:
    """Where in its storage a tensor with elements starts and ends."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    start = tensor.storage_offset()
    return start * tensor.itemsize, (start + last + 1) * tensor.itemsize


def strides_of(tensor: Tensor) -> tuple[int, ...]:
    """Those that it has at home. A part of a parked tensor has no gaps there."""
    if (home := home_of(tensor)) is None:
        return tuple(tensor.stride())
    return home.strides if home.shape == tensor.shape else dense_strides(tensor.shape, home.strides)


def _map_new_file(size: int, folder: str) -> Tensor:
    with tempfile.TemporaryFile(dir=folder) as file:
        os.posix_fallocate(file.fileno(), 0, size)  # Or a full disk would end the process later.
        # Python's own mmap would keep a descriptor open for each tensor.
        path = f"/proc/self/fd/{file.fileno()}"
        return torch.from_file(path, shared=True, size=size, dtype=torch.uint8, device="cpu")


def adopt(memory: Tensor, shape: Sequence[int], dtype: Any, home: Home, in_file: bool) -> Tensor:
    """A parked tensor in those bytes of a shared mapping."""
    storage = memory.untyped_storage()
    storage.home, storage.in_file = home, in_file
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, tuple(shape))


def allocate(shape: Sequence[int], dtype: Any, home: Home, folder: str | None) -> Tensor:
    """Zeros in an unnamed file in that folder, or without one in the host's memory."""
    size = math.prod(shape) * dtype.itemsize
    if folder is None:
        return adopt(
            torch.frombuffer(mmap.mmap(-1, size), dtype=torch.uint8), shape, dtype, home, False
        )
    return adopt(_map_new_file(size, folder), shape, dtype, home, True)


def unmap(tensor: Tensor) -> None:
    """If it lies in a file, leaves its pages to the system's cache until it is next used.

    A scheduler such as Slurm could otherwise count them as the job's memory.
    """
    if tensor is None or home_of(tensor) is None or not tensor.untyped_storage().in_file:
        return
    base, (start, end) = tensor.untyped_storage().data_ptr(), byte_span(tensor)
    first = base + max(start - MAPPED_RUN_BYTES, 0)
    first -= first % mmap.PAGESIZE
    length = ctypes.c_size_t(max(base + end - first, 0))
    _madvise(ctypes.c_void_p(first), length, mmap.MADV_DONTNEED)
