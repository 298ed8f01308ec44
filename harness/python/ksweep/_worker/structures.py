"""Finding and replacing the tensors inside tuples, lists, dictionaries and plain objects."""

from __future__ import annotations

import copy
import copyreg
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch

Tensor = Any
#: An object that reaches more things than this is taken for machinery, and not for data.
MOST_MEMBERS = 10_000


def _attributes(value: Any) -> dict[str, Any]:
    """Those of an object that is written in Python and only holds data. Others have none."""
    kind: Any = type(value)
    is_python = kind.__new__ is object.__new__ or kind is SimpleNamespace
    if not is_python or callable(value) or hasattr(kind, "__array_interface__"):
        return {}
    slots = copyreg._slotnames(kind)  # type: ignore[attr-defined]
    in_slots = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return dict(sorted((getattr(value, "__dict__", {}) | in_slots).items()))


def _children(value: Any) -> list[tuple[str, Any]]:
    """Each with the text that leads to it, such as `[0]` or `.keys`."""
    if isinstance(value, (tuple, list)):
        return [(f"[{place}]", item) for place, item in enumerate(value)]
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", value[key]) for key in sorted(value, key=str)]
    return [(f".{name}", item) for name, item in _attributes(value).items()]


def _walk(value: Any, path: str, around: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields the value and all that it holds. Where it meets a cycle, it yields `...`."""
    if id(value) in around:
        yield path, ...
        return
    yield path, value
    for step, child in () if isinstance(value, torch.Tensor) else _children(value):
        yield from _walk(child, path + step, (*around, id(value)))


def named_tensors(tree: Any, name: str) -> dict[str, Tensor]:
    """All those inside it, each by the name and the path that leads to it."""
    found = zip(range(MOST_MEMBERS), _walk(tree, name))
    return {path: leaf for _, (path, leaf) in found if isinstance(leaf, torch.Tensor)}


def is_open(value: Any) -> bool:
    """Whether it is an object that can be copied with other tensors in it, as a cache can.

    An optimizer cannot, since the copy would lose its ties to a model's parameters.
    """
    if not _attributes(value) or hasattr(value, "__del__"):
        return False
    closed = (torch.nn.Parameter, torch.nn.Module, type(...))
    return not any(
        count == MOST_MEMBERS or isinstance(inner, closed)
        for count, (_, inner) in enumerate(_walk(value, ""))
    )


def leaves(tree: Any, into_objects: bool = True) -> list[Any]:
    """Everything but None inside it. Dictionaries and objects are in the order of their keys."""
    if type(tree) is torch.Tensor:  # Asking whether it is a Mapping takes far longer.
        return [tree]
    if type(tree) not in (tuple, list):
        if isinstance(tree, Mapping):
            tree = [tree[key] for key in sorted(tree, key=str)]
        elif into_objects and not isinstance(tree, (tuple, list)) and is_open(tree):
            tree = list(_attributes(tree).values())
    if isinstance(tree, (tuple, list)):
        return [leaf for item in tree for leaf in leaves(item, into_objects)]
    return [] if tree is None else [tree]


def tensors_in(tree: Any, into_objects: bool = True) -> list[Tensor]:
    return [leaf for leaf in leaves(tree, into_objects) if isinstance(leaf, torch.Tensor)]


def returned_tensors(output: Any) -> list[Tensor]:
    """Those of an output, less any in an object that comes along, such as a model's cache."""
    return tensors_in(output, into_objects=False) or tensors_in(output)


def closed_objects(tree: Any) -> list[Any]:
    """Those inside it that hold tensors which `leaves` does not reach."""
    others = (leaf for leaf in leaves(tree) if not isinstance(leaf, torch.Tensor))
    return [leaf for leaf in others if named_tensors(leaf, "")]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Copies the structure, and visits its leaves in the order of `leaves`."""
    if type(tree) is torch.Tensor:
        return function(tree)
    if type(tree) is tuple:
        return tuple([map_leaves(function, item) for item in tree])
    if isinstance(tree, Mapping):
        mapped = copy.copy(tree) if isinstance(tree, dict) else dict(tree)
        for key in sorted(tree, key=str):
            mapped[key] = map_leaves(function, tree[key])
        return mapped
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    if not is_open(tree):
        return tree if tree is None else function(tree)
    kind: Any = type(tree)
    other = kind.__new__(kind)
    for name, value in _attributes(tree).items():
        object.__setattr__(other, name, map_leaves(function, value))
    return other


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, torch.Tensor) else leaf, tree)


def named_inputs(inputs: tuple[Any, ...], declared: tuple[Any, ...]) -> dict[str, Tensor]:
    """An argument that is a tensor is named by its place among the tensors of `declared`."""
    named, place = {}, 0
    for number, (argument, before) in enumerate(zip(inputs, declared)):
        if isinstance(argument, torch.Tensor):
            named[f"input {place}"] = argument
        elif not closed_objects(before):
            named |= named_tensors(argument, f"argument {number}")
        place += len(tensors_in(before))
    return {name: tensor for name, tensor in named.items() if not tensor.is_nested}
