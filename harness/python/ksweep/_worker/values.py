"""Copies and compares sets of values for a workload's inputs, and puts them into its tensors."""

from __future__ import annotations

from typing import Any

import torch

from ksweep._worker.parking import home_of, strides_of
from ksweep._worker.pieces import copy_into
from ksweep._worker.shelf import copy_at_home
from ksweep._worker.structures import leaves, map_leaves, map_tensors, tensors_in
from ksweep._worker.tensors import (
    Tensor,
    are_identical,
    is_plain,
    may_overlap,
    strided_copy,
    unexpanded,
)


def tied(values: Any, inputs: Any) -> Any:
    """With one tensor in all the places where `inputs` has one, so that it has one gradient."""
    first: dict[int, Tensor] = {}
    owners = iter(tensors_in(inputs))
    return map_tensors(lambda value: first.setdefault(id(next(owners)), value), values)


def copy_of(inputs: Any) -> Any:
    """At new addresses, with the same layouts."""

    def copy(tensor: Tensor) -> Tensor:
        if home_of(tensor) is not None:
            fetched = copy_at_home(tensor, tensor.dtype, strides_of(tensor))
            return fetched.requires_grad_(tensor.requires_grad)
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
        copy_into(unexpanded(target.data, target), unexpanded(value.detach(), target))
        return target

    return tied(map_tensors(put, with_objects_of(inputs, values)), inputs)


def may_share_memory(tensors: list[Tensor]) -> bool:
    """Whether a write to one element of these plain tensors may change another."""
    storages = {tensor.untyped_storage().data_ptr() for tensor in tensors}
    return len(storages) < len(tensors) or any(map(may_overlap, tensors))


def as_loaded(inputs: Any, values: Any) -> Any:
    """What `inputs` hold once they are given those values. Where two overlap, the later wins."""
    if not may_share_memory([unexpanded(t, t) for t in tensors_in(inputs) if is_plain(t)]):
        return tied(values, inputs)
    loaded = iter(tensors_in(load(inputs, values)))

    def read_back(value: Tensor) -> Tensor:
        held = next(loaded)
        return copy_of(held) if _differs(held, value) else value

    return tied(map_tensors(read_back, values), inputs)
