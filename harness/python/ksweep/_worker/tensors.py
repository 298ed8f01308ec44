"""Telling kinds of tensors apart, and copying and converting them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch

from ksweep._worker.parking import LEAST_PARKED_BYTES, byte_span, dense_strides, device_of
from ksweep._worker.pieces import fill, pieces
from ksweep._worker.protocol import Message
from ksweep._worker.structures import map_leaves

Tensor = Any
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
ENUMERATIONS = (torch.dtype, torch.layout, torch.memory_format)
#: Older releases of PyTorch lack these two. A byte of FLOAT4 holds two numbers, the first in its
#: low bits.
FLOAT4, E8M0 = (getattr(torch, name, None) for name in ("float4_e2m1fn_x2", "float8_e8m0fnu"))
CODED = (FLOAT4, E8M0)
FLOAT4_SIZES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def float4_values(device: Any) -> Tensor:
    """By their codes."""
    sizes = torch.tensor(FLOAT4_SIZES, dtype=torch.float32, device=device)
    return torch.cat([sizes, -sizes])


def dtype_of(case: Message) -> Any:
    return getattr(torch, case.get("dtype", "float32"))


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def is_plain(tensor: Tensor) -> bool:
    """Whether it is just strided memory."""
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and not tensor.is_nested


def plain_parts(tensor: Tensor) -> list[Tensor]:
    """The plain tensors that hold its memory: itself, or a sparse tensor's indices and values."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor] if is_plain(tensor) else []


def is_lazy(leaf: Any) -> bool:
    """Whether reading it runs code of the user's."""
    if isinstance(leaf, torch.Tensor):
        return type(leaf) not in PLAIN_TYPES
    return type(leaf).__module__ != "numpy" and hasattr(type(leaf), "__array_interface__")


def read(leaf: Any) -> Any:
    """A lazy tensor or array as a plain tensor."""
    if not is_lazy(leaf):
        return leaf
    if not isinstance(leaf, torch.Tensor):
        return torch.tensor(leaf)
    # One operation first, since each look at it may do all of its work again.
    if not is_lazy(leaf := leaf.clone()):
        return leaf
    if leaf.is_nested:
        return leaf.values()
    return torch.empty(leaf.shape, dtype=leaf.dtype, device=leaf.device).copy_(leaf)


def snapshot(output: Any) -> Any:
    """A copy that nothing can change later, through which gradients flow."""

    def copy_leaf(leaf: Any) -> Any:
        if is_lazy(leaf):
            return read(leaf)
        if isinstance(leaf, torch.Tensor):
            return leaf.clone()
        return leaf.copy() if hasattr(leaf, "__array_interface__") else leaf

    return map_leaves(copy_leaf, output)


_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def _have_same_bytes(first: Tensor, second: Tensor) -> bool:
    """False also where that cannot be told quickly. It is several times as fast as torch.equal."""
    for tensor in (first, second):
        if not (tensor.is_cpu and is_plain(tensor) and tensor.is_contiguous()):
            return False
        if tensor.is_conj() or tensor.is_neg() or tensor.is_quantized or not tensor.data_ptr():
            return False
    return bool(_memcmp(first.data_ptr(), second.data_ptr(), first.nbytes) == 0)


def _are_identical_pieces(first: Tensor, second: Tensor) -> bool:
    if _have_same_bytes(first, second):
        return True
    if first.element_size() == 1:  # float8 has few operators.
        return bool(torch.equal(first.view(torch.uint8), second.view(torch.uint8)))
    if first.dtype == torch.complex32:
        first, second = dense(first), dense(second)
    if torch.equal(first, second):
        return True
    # The first element usually tells, which saves looking at the rest.
    ends = [tensor[(0,) * tensor.dim()].item() for tensor in (first, second)]
    if ends[0] != ends[1] and ends[0] == ends[0]:
        return False
    return bool(((first == second) | (first.isnan() & second.isnan())).all())


def holds(tensor: Tensor, values: Tensor) -> bool:
    """Whether it has those values, once they are in its dtype. NaN is equal to itself."""
    if tensor.shape != values.shape:
        return False
    if tensor.layout != torch.strided or values.layout != torch.strided:
        first, second = (t.detach().to(tensor.device).to_sparse() for t in (tensor, values))
        return holds(first._indices(), second._indices()) and holds(
            first._values(), second._values()
        )
    # For a tensor that is too small to be parked, `pieces` would cost more than the comparison.
    is_small = tensor.numel() * tensor.itemsize < LEAST_PARKED_BYTES
    if is_small and tensor.dtype == values.dtype and _have_same_bytes(tensor, values):
        return True
    return all(_are_identical_pieces(a, b.to(a.dtype)) for _, (a, b) in pieces(tensor, values))


def are_identical(first: Tensor, second: Tensor) -> bool:
    return bool(first.dtype == second.dtype) and holds(first, second)


def unexpanded(tensor: Tensor, like: Tensor) -> Tensor:
    """Cut to one element along each dimension in which `like` repeats one."""
    for dim, stride in enumerate(like.stride()):
        if stride == 0 and like.size(dim) > 1:
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def may_overlap(tensor: Tensor) -> bool:
    """Whether two elements of a plain tensor may lie at one address, as after `unfold`."""
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def distinct_bytes(tensor: Tensor) -> int:
    """Those of its elements, with an element that it repeats counted once."""
    if tensor.numel() == 0:
        return 0
    start, end = byte_span(tensor)
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride()) if stride)
    return min(end - start, int(math.prod(sizes) * tensor.itemsize))


def wait_for_gpu() -> None:
    """For every stream. Code under test may read and write on any of them."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_inexact(tensor: Tensor) -> bool:
    """Whether it can be widened and scaled. Packed floats and one-byte scales are like integers."""
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype not in CODED


def dense_shape(tensor: Tensor) -> tuple[int, ...]:
    """That of `dense(tensor)`."""
    return (*tensor.shape, 2) if tensor.dtype == FLOAT4 else tuple(tensor.shape)


def dense(tensor: Tensor) -> Tensor:
    """In a layout and a dtype that have arithmetic. FLOAT4 gains a last dimension of two."""
    if tensor.dtype == FLOAT4:
        table = float4_values(device_of(tensor)).bfloat16()  # Which holds them all exactly.
        unpacked = table.new_empty(dense_shape(tensor))
        codes = tensor.view(torch.uint8)
        return fill(unpacked, lambda c: table[torch.stack([c % 16, c // 16], -1).long()], codes)
    if tensor.dtype in (E8M0, torch.complex32):
        return tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def widest(tensor: Tensor) -> Any:
    return torch.complex128 if tensor.is_complex() else torch.float64


def widened_dtype(tensor: Tensor, precision: str) -> Any:
    """Its dtype, or that of protocol::RunReference's `precision` if that is wider."""
    if not precision or not is_inexact(tensor):
        return tensor.dtype
    if precision == "float64" or tensor.dtype == widest(tensor):
        return widest(tensor)
    return torch.complex64 if tensor.is_complex() else torch.float32


def is_row_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """What `is_contiguous` would say of a tensor that had this layout."""
    pairs = zip(shape, strides, dense_strides(shape))
    return all(size <= 1 or own == usual for size, own, usual in pairs)


def other_strides(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """Those of another layout than these strides give."""
    if not is_row_major(shape, strides):
        return dense_strides(shape)
    return (2,) if len(shape) == 1 else dense_strides(shape, range(1, len(shape) + 1))


def strided_copy(tensor: Tensor) -> Tensor:
    """A copy with the same strides, gaps included, through which gradients flow."""
    if not is_plain(tensor) or tensor.is_contiguous() or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
