"""Making, finding and copying tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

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


def _float4_values(device: Any) -> Tensor:
    """By their codes."""
    sizes = torch.tensor(FLOAT4_SIZES, dtype=torch.float32, device=device)
    return torch.cat([sizes, -sizes])


def _packed_float4(pairs: Tensor) -> Tensor:
    sizes = _float4_values(pairs.device)[: len(FLOAT4_SIZES)]
    codes = torch.bucketize(pairs.abs(), (sizes[:-1] + sizes[1:]) / 2) + 8 * (pairs < 0)
    return (codes[..., 0] + 16 * codes[..., 1]).to(torch.uint8).view(FLOAT4)


def _integers(sizes: list[int], low: float, high: float, generator: Any) -> Tensor:
    empty = torch.empty(sizes, dtype=torch.int64, device=generator.device)
    return empty.random_(int(low), int(high), generator=generator)


def _distinct_integers(spec: Message, sizes: list[int], generator: Any) -> Tensor:
    """Each line along the dimension is the start of one permutation, plus a number of its own."""
    count, dim, device = int(spec["high"] - spec["low"]), spec["distinct_along"], generator.device
    lines, line = list(sizes), [1] * len(sizes)
    lines[dim], line[dim] = 1, sizes[dim]
    order = torch.randperm(count, generator=generator, device=device)
    order = order.take(torch.arange(sizes[dim], device=device) % count)
    return (order.view(line) + _integers(lines, 0, count, generator)) % count + int(spec["low"])


def _values(spec: Message, sizes: list[int], dtype: Any, generator: Any) -> Tensor:
    if dtype == FLOAT4:
        return _packed_float4(_values(spec, [*sizes, 2], torch.float32, generator))
    if spec["fill"] == "full":
        return torch.empty(sizes, dtype=dtype, device=generator.device).fill_(spec["low"])
    if spec["fill"] == "linspace":
        options = {"dtype": torch.float64, "device": generator.device}
        spaced = torch.linspace(spec["low"], spec["high"], math.prod(sizes), **options)
        return spaced.view(sizes).to(dtype)
    if spec.get("distinct_along") is not None:
        return _distinct_integers(spec, sizes, generator).to(dtype)
    if spec["fill"] == "randint":
        return _integers(sizes, spec["low"], spec["high"], generator).to(dtype)
    if not (dtype.is_floating_point or dtype.is_complex):  # From 1, so that they can divide.
        return _integers(sizes, *((0, 2) if dtype == torch.bool else (1, 127)), generator).to(dtype)

    def draw() -> Tensor:
        """In float32 whatever the dtype, so that all dtypes work on the same numbers."""
        drawn = torch.empty(sizes, dtype=torch.float32, device=generator.device)
        fill = drawn.normal_ if spec["fill"] == "randn" else drawn.uniform_
        return fill(0, 1, generator=generator)

    drawn = torch.complex(draw(), draw()) if dtype.is_complex else draw()
    if spec["fill"] == "posdef":  # By Wigner's law, its eigenvalues lie near 1 to 3.
        drawn = (drawn + drawn.mH).sub_(1).div_(math.sqrt(sizes[-1])).contiguous()
        drawn.diagonal(0, -2, -1).add_(2)
    return drawn.to(dtype)


def _strided(spec: Message, dtype: Any, generator: Any) -> Tensor:
    tensor = torch.empty_strided(
        spec["sizes"], spec["strides"], dtype=dtype, device=generator.device
    )
    target = unexpanded(tensor, tensor)
    # Where elements overlap, which of two writes lasts would depend on the threads.
    if (stored := tensor.untyped_storage().nbytes() // tensor.itemsize) < target.numel():
        target = tensor.as_strided([stored], [1])
    target.copy_(_values(spec, list(target.shape), dtype, generator))
    return tensor


def make_tensor(spec: Message, dtype: Any, device: Any) -> Tensor:
    dtype = getattr(torch, spec["dtype"]) if spec["dtype"] else dtype
    sizes, sparsity = spec["sizes"], spec["sparsity"]
    if device.type == "meta":
        tensor = torch.empty(sizes, dtype=dtype, device=device)
        return tensor.new_empty_strided(sizes, spec["strides"] or tensor.stride())
    generator = torch.Generator(device).manual_seed(spec["seed"])
    if spec["strides"]:
        return _strided(spec, dtype, generator)
    if sparsity is None:
        return _values(spec, sizes, dtype, generator)
    count, nnz = sparsity["sparse_dim"], sparsity["nnz"]
    if sparsity["coalesced"]:  # Each is moved past those before it, so that no two are equal.
        places = _integers([nnz], 0, math.prod(sizes[:count]) - nnz + 1, generator).sort().values
        places += torch.arange(nnz, device=device)
    else:
        places = _integers([nnz], 0, math.prod(sizes[:count]), generator).repeat(2)
    indices = torch.stack(torch.unravel_index(places, sizes[:count]))
    values = _values(spec, [indices.size(1), *sizes[count:]], dtype, generator)
    tensor = torch.sparse_coo_tensor(indices, values, sizes, check_invariants=False)
    return tensor.coalesce() if sparsity["coalesced"] else tensor


def normal(sizes: Sequence[int], dtype: Any, device: Any, seed: int) -> Tensor:
    spec: Message = {"fill": "randn", "dtype": "", "strides": [], "sparsity": None}
    return make_tensor(spec | {"sizes": list(sizes), "seed": seed}, dtype, device)


def normal_like(tensor: Tensor, dtype: Any, seed: int) -> Tensor:
    return normal(tensor.shape, dtype, tensor.device, seed)


def specs_in(arguments: list[Message]) -> Iterator[Message]:
    """The descriptions of the tensors among a call's arguments."""
    for value in (argument["value"] for argument in arguments):
        if isinstance(value, list):
            yield from specs_in(value)
        elif isinstance(value, dict):
            yield value


def dtype_of(case: Message) -> Any:
    return getattr(torch, case.get("dtype", "float32"))


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def is_plain(tensor: Tensor) -> bool:
    """Whether it is just strided memory."""
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and not tensor.is_nested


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


def are_identical(first: Tensor, second: Tensor) -> bool:
    """NaN is identical to itself."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.layout != torch.strided or second.layout != torch.strided:
        first, second = (tensor.detach().to_sparse() for tensor in (first, second))
        same_places = are_identical(first._indices(), second._indices())
        return same_places and are_identical(first._values(), second._values())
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


def unexpanded(tensor: Tensor, like: Tensor) -> Tensor:
    """Cut to one element along each dimension in which `like` repeats one."""
    for dim, stride in enumerate(like.stride()):
        if stride == 0 and like.size(dim) > 1:
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def wait_for_gpu() -> None:
    """For every stream. Code under test may read and write on any of them."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_inexact(tensor: Tensor) -> bool:
    """Whether it can be widened and scaled. Packed floats and one-byte scales are like integers."""
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype not in CODED


def dense(tensor: Tensor) -> Tensor:
    """In a layout and a dtype that have arithmetic. FLOAT4 gains a last dimension of two."""
    if tensor.dtype == FLOAT4:
        codes = tensor.view(torch.uint8).long()
        return _float4_values(tensor.device)[torch.stack([codes % 16, codes // 16], -1)]
    if tensor.dtype in (E8M0, torch.complex32):
        return tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def widest(tensor: Tensor) -> Any:
    return torch.complex128 if tensor.is_complex() else torch.float64


def widened_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to(widest(tensor) if is_inexact(tensor) else tensor.dtype, copy=True)


def rearranged(tensor: Tensor) -> Tensor:
    """The same values in another layout."""
    if tensor.layout != torch.strided or tensor.dim() == 0:
        return tensor
    if not tensor.is_contiguous():
        return tensor.contiguous()
    if tensor.dim() == 1:
        return tensor.new_empty_strided(tensor.shape, (2,)).copy_(tensor)
    reverse = list(reversed(range(tensor.dim())))
    return tensor.permute(reverse).contiguous().permute(reverse)


def strided_copy(tensor: Tensor) -> Tensor:
    """A copy with the same strides, gaps included, through which gradients flow."""
    if not is_plain(tensor) or tensor.is_contiguous() or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
