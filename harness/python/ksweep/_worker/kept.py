"""All that a check keeps of one call of a workload or of its reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from ksweep._worker.buffers import State
from ksweep._worker.deviation import (
    description,
    deviation_of_objects,
    masks_of,
    share_apart,
    unequal,
)
from ksweep._worker.gradients import Gradients
from ksweep._worker.parking import strides_of
from ksweep._worker.pieces import pieces
from ksweep._worker.protocol import Message
from ksweep._worker.scales import Choice
from ksweep._worker.shelf import Shelf
from ksweep._worker.structures import is_open, leaves, map_leaves, named_tensors, tensors_in
from ksweep._worker.tensors import (
    Tensor,
    are_identical,
    dtype_name,
    holds,
    is_inexact,
    is_plain,
    is_row_major,
)


def as_tensor(leaf: Any) -> Any:
    """Numbers and arrays become tensors. Anything else will be compared with ==."""
    if isinstance(leaf, float):
        return torch.tensor(leaf, dtype=torch.float64)
    numeric = isinstance(leaf, (int, complex)) or hasattr(leaf, "__array_interface__")
    try:
        return torch.tensor(leaf) if numeric else leaf
    except (TypeError, RuntimeError):  # An array of text, or an integer past 64 bits.
        return leaf.tolist() if hasattr(leaf, "tolist") else leaf


def named_outputs(output: Any) -> dict[str, Any]:
    return {f"output {i}": leaf for i, leaf in enumerate(leaves(output, into_objects=False))}


def output_labels(output: Any) -> list[str]:
    """The key under which a dictionary holds each output. Other structures give none."""
    keys = sorted(output, key=str) if isinstance(output, Mapping) else []
    return [f"{key!s:.120}" for key in keys for _ in leaves(output[key], into_objects=False)]


def _members_of(name: str, output: Any) -> State:
    if isinstance(output, torch.Tensor):
        return {}
    found = {path: t for path, t in named_tensors(output, name).items() if not t.is_nested}
    # A snapshot has copied an open object already.
    return found if is_open(output) else {path: t.detach().clone() for path, t in found.items()}


def _fits(part: Any, narrow: Any) -> bool:
    is_wider = isinstance(part, torch.Tensor) and is_plain(part) and part.is_floating_point()
    if not is_wider or part.itemsize <= narrow.itemsize:
        return False
    return all(holds(piece, piece.to(narrow)) for _, (piece,) in pieces(part))


def _is_strided(seed: Tensor) -> bool:
    return is_plain(seed) and not is_row_major(seed.shape, strides_of(seed))


def _are_same(first: Any, second: Any) -> bool:
    if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
        return first is second or are_identical(first, second)
    return "worst" not in deviation_of_objects(first, second)


@dataclass
class KeptAnswer:
    values: str
    output: Any  # A snapshot, in the structure that was returned.
    inputs: Any = ()  # The tensors that it was called on.
    #: The inputs and the buffers, by name. One that the call left alone is the same tensor in both.
    before: State = field(default_factory=dict)
    after: State = field(default_factory=dict)
    gradients: Gradients = field(default_factory=Gradients)
    is_reference: bool = False
    views: dict[str, str] = field(default_factory=dict)  # The input that an output is a view of.
    lazy: str = ""
    draws: bool = False
    labels: dict[str, str] = field(default_factory=dict)  # By part.
    trespass: Message = field(default_factory=dict)
    sensitivity: State = field(default_factory=dict)
    #: For the parts that have undefined elements, the others. None until that has been looked into.
    defined: State | None = None
    elapsed_ns: int = 0  # These two are of a reference, as protocol::Answer has them.
    unpaired: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.outputs = {name: as_tensor(leaf) for name, leaf in named_outputs(self.output).items()}
        self._members = {name: _members_of(name, leaf) for name, leaf in self.outputs.items()}

    @cached_property
    def returned(self) -> dict[str, Any]:
        return self.outputs | {n: t for own in self._members.values() for n, t in own.items()}

    @property
    def parts(self) -> dict[str, Any]:
        gradients = self.gradients.by_input() | self.gradients.by_parameter()
        return self.returned | self.after | gradients

    def shelve(self, shelf: Shelf, keeps_graph: bool = False) -> KeptAnswer:
        """Parks what it holds, if that is large."""
        found, written = self.gradients, {name: self.after[name] for name in self.written()}
        lists = [found.of_outputs, found.of_inputs, found.of_parameters]
        if not shelf.is_large([list(self.returned.values()), written, lists]):
            return self
        keep = shelf.keeper()
        self.after |= map_leaves(keep, written)
        found.of_outputs, found.of_inputs, found.of_parameters = map_leaves(keep, lists)
        if not keeps_graph:

            def without_graph(leaf: Any) -> Any:
                kept = keep(leaf)
                return (
                    kept.detach() if isinstance(kept, torch.Tensor) and not kept.is_leaf else kept
                )

            self.output = map_leaves(without_graph, self.output)
            self.outputs = {name: map_leaves(without_graph, o) for name, o in self.outputs.items()}
            self._members = map_leaves(without_graph, self._members)
            del self.returned
        return self

    def written(self) -> list[str]:
        return [name for name, tensor in self.after.items() if tensor is not self.before.get(name)]

    def changed_elements(self, name: str) -> Choice | None:
        """Of an input or a buffer. None if it is new, or has another shape than it had."""
        after, before = self.after.get(name), self.before.get(name)
        if after is None or before is None or after.shape != before.shape:
            return None
        return unequal(after, before)

    def summary(self) -> Message:
        dtypes = {tensor.dtype for tensor in tensors_in(self.inputs) if is_inexact(tensor)}
        narrow = dtypes.pop() if dtypes in ({torch.float16}, {torch.bfloat16}) else None

        def described(name: str, part: Any, role: str, within: str = "") -> Message:
            fits = narrow is not None and role in ("output", "member") and _fits(part, narrow)
            more = {"within": within} if within else {}
            more |= {"label": self.labels[name]} if self.labels.get(name) else {}
            more |= {"fits": dtype_name(narrow)} if fits else {}
            return description(part) | {"name": name, "role": role} | more

        parts = [described(n, o, "output", self.views.get(n, "")) for n, o in self.outputs.items()]
        for owner, members in self._members.items():
            parts += [described(name, t, "member", owner) for name, t in members.items()]
        for name in self.written() if self.is_reference else self.after:
            role = "input" if name.startswith(("input", "argument")) else "buffer"
            parts.append(described(name, self.after[name], role))
        found = self.gradients
        for role, named in (("input", found.by_input()), ("parameter", found.by_parameter())):
            parts += [described(name, t, role + "_gradient") for name, t in named.items()]
        return {
            "type": "answer",
            "parts": parts,
            "parameters": len(found.parameters),
            "lazy": self.lazy,
            "draws": self.draws,
            "strided_seeds": any(map(_is_strided, found.of_outputs)),
            "trespass": self.trespass,
            "unpaired": self.unpaired,
            "elapsed_ns": self.elapsed_ns,
        }

    def is_same_as(self, other: KeptAnswer) -> bool:
        """The other's inputs, buffers and gradients count as far as this answer has them too."""
        parts = other.parts
        return self.returned.keys() == other.returned.keys() and all(
            _are_same(part, parts[name]) for name, part in self.parts.items() if name in parts
        )

    def forward_is_same_as(self, other: KeptAnswer) -> bool:
        """In the outputs, and in the elements that the other call changed."""
        returned = other.returned
        if self.returned.keys() != returned.keys():
            return False
        if not all(_are_same(part, returned[name]) for name, part in self.returned.items()):
            return False
        for name in (name for name in other.written() if name in self.after):
            own, theirs, changed = self.after[name], other.after[name], other.changed_elements(name)
            if own.shape != theirs.shape:
                return False
            masks = masks_of(unequal(own, theirs), own)
            if changed is not None:
                masks = (a & b.to(a.device) for a, b in zip(masks, masks_of(changed, own)))
            if any(mask.any() for mask in masks):
                return False
        return True

    def distance(self, other: KeptAnswer) -> float:
        """The largest, as a share of its tensor's largest element."""
        farthest = 0.0 if self.returned.keys() == other.returned.keys() else float("inf")
        parts = other.parts
        for pair in ((parts[name], part) for name, part in self.parts.items() if name in parts):
            if not _are_same(*pair):
                farthest = max(farthest, share_apart(*pair))
        return farthest


def state_after(now: State, before: State, copy: Callable[[State], State] | None = None) -> State:
    """What `now` holds, as `before`'s own tensors where nothing has changed.

    The others go through `copy`, unless nothing can change them later.
    """
    same = {
        n: before[n]
        for n, tensor in now.items()
        if n in before and (tensor is before[n] or holds(tensor, before[n]))
    }
    changed = {name: tensor.detach() for name, tensor in now.items() if name not in same}
    both = same | (copy(changed) if copy and changed else changed)
    return {name: both[name] for name in now}


def views_of(output: Any, inputs: State) -> dict[str, str]:
    """For each output that shares the memory of one of these inputs, that input's name."""

    def address(tensor: Any) -> int:
        has_memory = isinstance(tensor, torch.Tensor) and is_plain(tensor) and tensor.numel() > 0
        return int(tensor.untyped_storage().data_ptr()) if has_memory else 0

    owners = {address(tensor): name for name, tensor in reversed(inputs.items())}
    found = {name: address(leaf) for name, leaf in named_outputs(output).items()}
    return {name: owners[at] for name, at in found.items() if at and at in owners}
