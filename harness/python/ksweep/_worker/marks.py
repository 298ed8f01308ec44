"""Which of a workload's inputs a backward pass differentiates by."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_inexact


def nodes_behind(roots: list[Tensor]) -> list[Any]:
    """Those of the graphs of these tensors."""
    found, seen = [], set()
    pending = [root.grad_fn for root in roots]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            found.append(node)
    return found


def leaves_behind(roots: list[Tensor]) -> list[Tensor]:
    """All that `.backward()` would reach from tensors that have a graph."""
    return [node.variable for node in nodes_behind(roots) if hasattr(node, "variable")]


def _is_marked(tensor: Tensor) -> bool:
    """Whether the scenario asked for its gradient. One that comes from parameters just has one."""
    sources = [tensor] if tensor.is_leaf else leaves_behind([tensor])
    return any(s.requires_grad and not isinstance(s, torch.nn.Parameter) for s in sources)


class Marks:
    """It reads the first inputs that it sees, since all later ones may be its own copies."""

    def __init__(self, undo: ExitStack) -> None:
        self._wanted: list[bool] | None = None
        self._are_given = False
        self._flagged = WeakIdKeyDictionary()
        undo.callback(self._unflag)

    def _unflag(self) -> None:
        """A tensor may outlive the case, and the next case must not take our flag for a mark."""
        for tensor in list(self._flagged):
            if tensor.is_leaf:
                tensor.requires_grad_(False)

    def _by_rule(self, inputs: Any) -> list[bool]:
        outside_objects = set(map(id, tensors_in(inputs, into_objects=False)))

        def is_implied(tensor: Tensor) -> bool:
            is_plain_input = (
                id(tensor) in outside_objects and type(tensor) is not torch.nn.Parameter
            )
            return not self._are_given and is_plain_input and is_inexact(tensor)

        return [tensor.requires_grad or is_implied(tensor) for tensor in tensors_in(inputs)]

    def read(self, inputs: Any) -> None:
        if self._wanted is None:
            self._are_given = any(map(_is_marked, tensors_in(inputs)))
            self._wanted = self._by_rule(inputs)

    def constants(self) -> list[int]:
        """The places of the input tensors that take no gradient."""
        return [place for place, wanted in enumerate(self._wanted or ()) if not wanted]

    def flag(self, inputs: Any, are_intermediate: bool = False) -> None:
        """Makes tensors require gradients. Intermediate ones come from an earlier phase."""
        tensors, wanted = tensors_in(inputs), self._wanted
        if are_intermediate or wanted is None or len(wanted) != len(tensors):
            wanted = self._by_rule(inputs)
        for tensor, is_wanted in zip(tensors, wanted):
            if is_wanted and not tensor.requires_grad and is_inexact(tensor):
                self._flagged[tensor.requires_grad_(True)] = True
