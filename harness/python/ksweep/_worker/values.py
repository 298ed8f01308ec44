"""Other values for a workload's inputs."""

from __future__ import annotations

import math
from typing import Any

import torch

from ksweep._worker.protocol import Message
from ksweep._worker.structures import leaves, map_leaves, map_tensors, tensors_in
from ksweep._worker.tensors import (
    Tensor,
    are_identical,
    is_inexact,
    is_plain,
    strided_copy,
    unexpanded,
    widened_copy,
)

#: More equal slices than this come from a constant, or from a dtype that has few values.
MOST_TWINS = 4


def tied(values: Any, inputs: Any) -> Any:
    """With one tensor in all the places where `inputs` has one, so that it has one gradient."""
    first: dict[int, Tensor] = {}
    owners = iter(tensors_in(inputs))
    return map_tensors(lambda value: first.setdefault(id(next(owners)), value), values)


def copy_of(inputs: Any) -> Any:
    """At new addresses, with the same layouts."""

    def copy(tensor: Tensor) -> Tensor:
        expanded = is_plain(tensor) and 0 in tensor.stride()
        source = unexpanded(tensor.detach(), tensor) if expanded else tensor.detach()
        result = strided_copy(source).expand(tensor.shape) if expanded else strided_copy(source)
        return result.requires_grad_(tensor.requires_grad)

    return tied(map_tensors(copy, inputs), inputs)


def are_alike(values: Any, originals: Any) -> bool:
    def form(leaf: Any) -> object:
        if not isinstance(leaf, torch.Tensor):
            return type(leaf).__name__
        return (leaf.dtype, leaf.layout, leaf.is_nested or leaf.shape)

    return list(map(form, leaves(values))) == list(map(form, leaves(originals)))


def _differs(first: Tensor, second: Tensor) -> bool:
    return first is not second and not first.is_nested and not are_identical(first, second)


def changed_places(values: Any, originals: Any) -> list[int]:
    pairs = enumerate(zip(tensors_in(values), tensors_in(originals)))
    return [i for i, (a, b) in pairs if _differs(a, b)]


def are_equal(values: Any, originals: Any) -> bool:
    """Of values that are alike: whether their tensors and their numbers are the same."""
    pairs = zip(leaves(values), leaves(originals))
    same_numbers = all(a == b for a, b in pairs if isinstance(a, (int, float)))
    return same_numbers and not changed_places(values, originals)


def with_objects_of(inputs: Any, values: Any) -> Any:
    """The tensors and the numbers of `values`, among the other objects of `inputs`."""
    given = iter(leaves(values))

    def choose(own: Any) -> Any:
        other = next(given)
        return other if isinstance(own, (torch.Tensor, int, float)) else own

    return map_leaves(choose, inputs)


def load(inputs: Any, values: Any, always: tuple[int, ...] = ()) -> Any:
    """Puts values into the tensors of `inputs` that lack them, and those at the places `always`."""
    targets = enumerate(tensors_in(inputs))

    def put(value: Tensor) -> Tensor:
        place, target = next(targets)
        if place not in always and not _differs(target, value):
            return target
        if not is_plain(target):
            return copy_of(value)
        # As a kernel would, unseen by autograd, which may have saved it for a graph.
        unexpanded(target.data, target).copy_(unexpanded(value.detach(), target))
        return target

    return tied(map_tensors(put, with_objects_of(inputs, values)), inputs)


def as_loaded(inputs: Any, values: Any) -> Any:
    """What `inputs` hold once they are given those values. Where two overlap, the later wins."""
    storages = [t.untyped_storage().data_ptr() for t in tensors_in(inputs) if is_plain(t)]
    if len(set(storages)) == len(storages):
        return tied(values, inputs)
    loaded = iter(tensors_in(load(inputs, values)))

    def read_back(value: Tensor) -> Tensor:
        held = next(loaded)
        return copy_of(held) if _differs(held, value) else value

    return tied(map_tensors(read_back, values), inputs)


def constant_of(tensor: Tensor) -> float | None:
    """The value of all its elements, if `varied` can give it others.

    That is 0 or 1, or in a parameter of several elements any other, such as a PReLU's slope.
    """
    if not is_plain(tensor) or not tensor.is_floating_point() or tensor.itemsize < 2:
        return None
    if tensor.is_meta or tensor.numel() == 0 or 0 in tensor.stride() or tensor.is_inference():
        return None
    first: float = tensor.detach()[(0,) * tensor.dim()].item()
    is_learned = isinstance(tensor, torch.nn.Parameter) and tensor.numel() > 1 and abs(first) < 1e4
    return first if (first in (0, 1) or is_learned) and bool((tensor == first).all()) else None


def varied(like: Tensor, constant: float, seed: int) -> Tensor:
    """Values near that constant, which are exact in 16 bits. A variance stays positive."""
    generator = torch.Generator(like.device).manual_seed(seed)
    steps = torch.empty(like.shape, dtype=torch.int8, device=like.device)
    steps.random_(1, 33, generator=generator)
    # Zeros become 1/64 to 1/2. Any other is multiplied by 1/2 to 3/2, but never by 1.
    factors = (steps + 15 + (steps > 16)) if constant else steps
    return (factors.bfloat16() * (constant / 32 if constant else 1 / 64)).to(like.dtype)


def _with_twins(tensor: Tensor, place: int) -> tuple[Tensor, ...]:
    """An index of the element at that row-major place, and of it in any slices that repeat its own.

    A kernel may rely on such repeats, as on those in a rotary embedding's table.
    """
    along = []
    for dim, size in enumerate(tensor.shape):
        own = place // math.prod(tensor.shape[dim + 1 :]) % size
        are_equal = (tensor == tensor.narrow(dim, own, 1)).movedim(dim, 0).reshape(size, -1).all(1)
        twins = are_equal.nonzero()[:, 0]
        along.append(twins if 0 < len(twins) <= MOST_TWINS else twins.new_tensor([own]))
    return torch.meshgrid(*along, indexing="ij") if along else ()


def _transformed(tensor: Tensor, request: Message) -> Tensor:
    if not is_inexact(tensor) or not is_plain(tensor) or tensor.numel() == 0:
        return tensor
    wide = widened_copy(unexpanded(tensor, tensor)).contiguous()
    chosen = wide != 0
    if not request["keeps_structure"] or not chosen.any():
        chosen.fill_(True)
    flat = wide.masked_select(chosen)
    if len(flat) < wide.numel() and (flat == 1).all():
        return tensor
    flat.mul_(request["scale"]).add_(request["shift"])
    places = chosen.reshape(-1).nonzero()[:, 0] if request["spikes"] else []
    spiked = wide.masked_scatter(chosen, flat)
    for spike in range(request["spikes"]):
        place = int(places[-1 - spike * len(flat) // request["spikes"]])
        spiked[_with_twins(wide, place)] += request["spike"] / (spike + 1)
    return spiked.to(tensor.dtype).expand(tensor.shape)


def vary(drawn: Any, originals: Any, request: Message) -> Any:
    """Applies the rest of a Draw to the values that its salt gave."""
    transforms = request["scale"] != 1 or request["shift"] or request["spikes"]
    others = enumerate(tensors_in(drawn))

    def choose(original: Tensor) -> Tensor:
        place, tensor = next(others)
        if request["only"] and place not in request["only"]:
            return original
        if request["varies_constants"] and (constant := constant_of(tensor)) is not None:
            return varied(tensor, constant, place)
        return _transformed(tensor, request) if transforms else tensor

    return map_tensors(choose, originals if request["only"] else drawn)
