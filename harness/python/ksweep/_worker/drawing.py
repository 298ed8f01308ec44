"""Makes tensors from their descriptions and their seeds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ksweep._worker.protocol import Message
from ksweep._worker.tensors import FLOAT4, FLOAT4_SIZES, Tensor, float4_values, unexpanded

#: A large tensor is drawn in runs of so many elements, so that it never exists whole in float32.
RUN_ELEMENTS = 2**21


def _packed_float4(pairs: Tensor) -> Tensor:
    sizes = float4_values(pairs.device)[: len(FLOAT4_SIZES)]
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

    def draw(sizes: list[int] = sizes) -> Tensor:
        """In float32 whatever the dtype, so that all dtypes work on the same numbers."""
        drawn = torch.empty(sizes, dtype=torch.float32, device=generator.device)
        fill = drawn.normal_ if spec["fill"] == "randn" else drawn.uniform_
        return fill(0, 1, generator=generator)

    is_long = math.prod(sizes) >= 2 * RUN_ELEMENTS and spec["fill"] != "posdef"
    if is_long and not dtype.is_complex:
        flat = torch.empty(math.prod(sizes), dtype=dtype, device=generator.device)
        # The CPU's generator gives the same numbers as in one draw, unless a run is very short.
        for run in flat.tensor_split(list(range(RUN_ELEMENTS, len(flat) - 16, RUN_ELEMENTS))):
            run.copy_(draw([len(run)]))
        return flat.view(sizes)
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
    if spec.get("on_host") and device.type != "cpu":
        tensor = make_tensor(spec, dtype, torch.device("cpu"))
        return tensor.pin_memory() if spec["pinned"] and device.type == "cuda" else tensor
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
