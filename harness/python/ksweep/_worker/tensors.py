"""Making, finding and copying tensors. `make_tensor` follows harness/worker/tensors.cpp."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from ksweep._worker.protocol import Message

Tensor = Any


def _integers(sizes: list[int], low: float, high: float, generator: Any) -> Tensor:
    empty = torch.empty(sizes, dtype=torch.int64, device=generator.device)
    return empty.random_(int(low), int(high), generator=generator)


def _values(spec: Message, sizes: list[int], dtype: Any, generator: Any) -> Tensor:
    if spec["fill"] == "full":
        return torch.empty(sizes, dtype=dtype, device=generator.device).fill_(spec["low"])
    if spec["fill"] == "randint":
        return _integers(sizes, spec["low"], spec["high"], generator).to(dtype)
    if not (dtype.is_floating_point or dtype.is_complex):
        return _integers(sizes, *((0, 2) if dtype == torch.bool else (1, 127)), generator).to(dtype)

    def draw() -> Tensor:
        drawn = torch.empty(sizes, dtype=torch.float32, device=generator.device)
        fill = drawn.uniform_ if spec["fill"] == "rand" else drawn.normal_
        return fill(0, 1, generator=generator)

    return (torch.complex(draw(), draw()) if dtype.is_complex else draw()).to(dtype)


def make_tensor(spec: Message, dtype: Any, device: Any) -> Tensor:
    dtype = getattr(torch, spec["dtype"]) if spec["dtype"] else dtype
    generator = torch.Generator(device).manual_seed(spec["seed"])
    sizes, sparsity = spec["sizes"], spec["sparsity"]
    if sparsity is None:
        tensor = _values(spec, sizes, dtype, generator)
        if not spec["strides"]:
            return tensor
        return torch.empty_strided(sizes, spec["strides"], dtype=dtype, device=device).copy_(tensor)
    count = sparsity["sparse_dim"]
    indices = torch.stack([_integers([sparsity["nnz"]], 0, n, generator) for n in sizes[:count]])
    if not sparsity["coalesced"]:
        indices = torch.cat([indices, indices], 1)
    values = _values(spec, [indices.size(1), *sizes[count:]], dtype, generator)
    tensor = torch.sparse_coo_tensor(indices, values, sizes, check_invariants=False)
    return tensor.coalesce() if sparsity["coalesced"] else tensor


def normal_like(tensor: Tensor, dtype: Any, seed: int) -> Tensor:
    generator = torch.Generator(tensor.device).manual_seed(seed)
    return _values({"fill": "randn"}, list(tensor.shape), dtype, generator)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def leaves(tree: Any) -> list[Any]:
    """Everything inside tuples, lists and dictionaries, the last in the order of their keys."""
    if isinstance(tree, Mapping):
        tree = [tree[key] for key in sorted(tree, key=str)]
    if isinstance(tree, (tuple, list)):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Visits the tensors in the order of `tensors_in`."""
    if isinstance(tree, torch.Tensor):
        return function(tree)
    if isinstance(tree, dict):
        mapped = {key: map_tensors(function, tree[key]) for key in sorted(tree, key=str)}
        return {key: mapped[key] for key in tree}
    if isinstance(tree, (tuple, list)):
        items = [map_tensors(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return tree


def wait_for_gpu() -> None:
    """For every stream. Code under test may read and write on any of them."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def dense(tensor: Tensor) -> Tensor:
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
    if tensor.layout != torch.strided or tensor.is_contiguous() or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
