"""Keeps the caches of Hugging Face's models from growing with each call."""

from __future__ import annotations

import copy
import sys
from dataclasses import replace
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.holdings import held_objects
from ksweep._worker.tensors import Tensor

HOME = "transformers.cache_utils"


def caches_in(roots: Any) -> list[Any]:
    kind = getattr(sys.modules.get(HOME), "Cache", None)
    return [] if kind is None else [c for c in held_objects(roots) if issubclass(type(c), kind)]


def _is_part_of_cache(value: Any) -> bool:
    return any(base.__module__ == HOME for base in type(value).__mro__)


class _Snapshot:
    def __init__(self, caches: list[Any]) -> None:
        self._containers: list[tuple[Any, Any]] = []  # Each with a copy of its items.
        self._tensors: list[tuple[Tensor, Tensor]] = []
        self._take(caches)

    def _take(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self._tensors.append((value, value.detach().clone()))
            return
        members = vars(value) if _is_part_of_cache(value) else value
        if isinstance(members, (dict, list)):
            self._containers.append((members, copy.copy(members)))
        if isinstance(members, dict):
            # The bulk of a cache needs no copy: a call replaces these, or writes past their length.
            is_appended_to = members is not value and not getattr(value, "is_sliding", False)
            left_out = ("keys", "values") if is_appended_to else ()
            members = [item for name, item in members.items() if name not in left_out]
        for item in members if isinstance(members, (list, tuple)) else ():
            self._take(item)

    def restore(self) -> None:
        for container, items in self._containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(items)
        with torch.inference_mode():  # Which may write to any tensor.
            for tensor, values in self._tensors:
                tensor.data.copy_(values)


def with_steady_caches(workload: Workload) -> Workload:
    """With a reset that puts its caches back as they are now, unless it has a reset already."""
    inputs = () if callable(workload.inputs) else workload.inputs
    roots = [workload.run, workload.phases, workload.reference, inputs]
    caches = caches_in(roots) if workload.reset is None else []
    return replace(workload, reset=_Snapshot(caches).restore) if caches else workload
