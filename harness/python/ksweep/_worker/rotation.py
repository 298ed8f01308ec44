"""Copies of a call's inputs, among which timed calls take turns to keep them out of the cache."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from typing import Any

import torch

from ksweep._worker.devices import Device
from ksweep._worker.drawing import specs_in
from ksweep._worker.holdings import has_values, held_tensors
from ksweep._worker.marks import nodes_behind
from ksweep._worker.native import CppWorkload
from ksweep._worker.operands import Operands, Turn
from ksweep._worker.parking import byte_span
from ksweep._worker.passes import inputs_of
from ksweep._worker.protocol import Message
from ksweep._worker.structures import leaves, map_tensors, tensors_in
from ksweep._worker.tensors import Tensor, distinct_bytes, strided_copy
from ksweep._worker.timed_work import TimedWork

#: So many caches' worth of other copies are used between two uses of one.
CACHES_BETWEEN = 2
MOST_CACHES_HELD = 8
MOST_COPIES = 2**14
#: A copy keeps its tensors' addresses modulo this, as far as the allocator aligns them.
ALIGNMENT = 256
#: Tensors that cannot be rotated are ignored up to this share of the inputs, as a scale factor is.
NEGLIGIBLE = 0.01


class CannotRotate(Exception):
    """Its text completes "since"."""


def _storage_key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _bytes_of(tensors: list[Tensor]) -> int:
    """Tensors that share memory count no more than all of their storage."""
    groups: defaultdict[int, dict[tuple[int, int], Tensor]] = defaultdict(dict)
    for tensor in filter(has_values, tensors):
        groups[_storage_key(tensor)][byte_span(tensor)] = tensor
    return sum(
        min(sum(map(distinct_bytes, own.values())), max(b for _, b in own) - min(a for a, _ in own))
        for own in groups.values()
    )


class _Copier:
    """Copies the memory that some tensors lie in, so that views of one buffer stay views of one."""

    def __init__(self, tensors: list[Tensor]) -> None:
        groups: defaultdict[int, list[Tensor]] = defaultdict(list)
        for tensor in {id(tensor): tensor for tensor in tensors}.values():
            groups[_storage_key(tensor)].append(tensor)
        self._groups = []
        for group in groups.values():
            starts, ends = zip(*map(byte_span, group))
            start = min(starts) // ALIGNMENT * ALIGNMENT
            whole = torch.empty(0, dtype=torch.uint8, device=group[0].device)
            self._groups.append(
                (whole.set_(group[0].untyped_storage())[start : max(ends)], start, group)
            )
        self.bytes = sum(len(memory) for memory, _, _ in self._groups)

    def __call__(self, tree: Any) -> Any:
        """The tree's other tensors stay the same."""
        copies = {}
        for memory, start, group in self._groups:
            storage = memory.clone().untyped_storage()
            for own in group:
                offset = own.storage_offset() - start // own.itemsize
                copy = own.detach().new_empty(0).set_(storage, offset, own.shape, own.stride())
                copies[id(own)] = copy.requires_grad_(own.requires_grad)
        return map_tensors(lambda t: copies.get(id(t), t), tree)


def _saved_by(roots: list[Tensor]) -> list[Tensor]:
    """What their graph holds for backward, as far as Python can see it."""
    nodes = nodes_behind(roots)
    names = ((node, name) for node in nodes for name in dir(node))
    saved = [getattr(*pair) for pair in names if pair[1].startswith(("_saved_", "saved_tensors"))]
    return tensors_in([roots, saved], into_objects=False)


class Rotation:
    """`work` is None if the request needs no rotation, or if `why_not` says that there is none."""

    def __init__(self, work: TimedWork, request: Message, device: Device) -> None:
        self.work: TimedWork | None = None
        self.why_not = ""
        self.held_bytes = 0  # On a GPU, where they would count towards the case's peak.
        self._request, self._cache_bytes = request, device.cache_bytes
        self._device_type = torch.device(device.name).type
        specs = specs_in(request["call"]["arguments"]) if request["call"] else ()
        self._is_reused = [spec["reuse_mib"] << 20 >= self._cache_bytes for spec in specs]
        self._takes_all = request["rotation"] == "all"
        if not self._takes_all and not (request["rotation"] == "reused" and any(self._is_reused)):
            return
        before = device.allocated_bytes()
        try:
            self.work = self._rotate(work)
        except CannotRotate as reason:
            self.why_not = str(reason)
        except (RuntimeError, MemoryError) as error:
            if "memory" not in f"{type(error).__name__} {error}".lower():
                raise
            self.why_not = "copies of its inputs do not fit in memory"
        self.held_bytes = device.allocated_bytes() - before if self.work else 0

    def _on_device(self, tensors: list[Tensor]) -> list[Tensor]:
        return [t for t in tensors if t.device.type == self._device_type and t.numel() > 0]

    def _chosen(self, arguments: Any) -> list[Tensor]:
        tensors = tensors_in(arguments)
        if not self._takes_all:
            tensors = [t for t, is_reused in zip(tensors, self._is_reused) if is_reused]
        tensors = self._on_device(tensors)
        if not all(has_values(t) and not t.is_conj() and not t.is_neg() for t in tensors):
            raise CannotRotate("one of its inputs is not a plain dense tensor")
        return tensors

    def _refuse_closure(self, operands: Operands, arguments: Any, chosen: list[Tensor]) -> None:
        workload = operands.workload
        if isinstance(workload, CppWorkload):
            given = {
                t.untyped_storage().data_ptr() for t in tensors_in(workload.inputs) if has_values(t)
            }
            others = sum(
                held.size
                for held in workload.held
                if held.address not in given and not held.reference.expired()
            )
        else:
            objects = [leaf for leaf in leaves(arguments) if not isinstance(leaf, torch.Tensor)]
            others = _bytes_of(self._on_device(held_tensors([operands.run, objects])))
        if others > NEGLIGIBLE * _bytes_of(chosen):
            raise CannotRotate("it holds tensors that are not among its inputs, as in a closure")
        if not chosen:
            raise CannotRotate("it has no input tensor on its device")

    def _count_copies(self, used_bytes: int, held_bytes: int) -> int:
        """Inputs that are far larger than the cache push themselves out of it."""
        between = CACHES_BETWEEN * self._cache_bytes
        copies = 0 if used_bytes >= between else math.ceil(between / max(used_bytes, 1))
        if copies > MOST_COPIES:
            raise CannotRotate(
                f"its inputs are too small: it would take over {MOST_COPIES:,} copies"
            )
        if copies * held_bytes > MOST_CACHES_HELD * self._cache_bytes:
            raise CannotRotate(
                "its inputs are views with wide gaps, whose copies would be too large"
            )
        return copies

    def _rotate(self, work: TimedWork) -> TimedWork:
        if (operands := work.operands) is None:
            raise CannotRotate("a statement has no inputs of which to make copies")
        workload = operands.workload
        is_restored = workload.reset is not None or callable(workload.inputs)
        writes = workload.in_place and not operands.differentiates and not operands.earlier
        if is_restored or (work.before_call is not None and not writes):
            raise CannotRotate("it needs untimed work before each call")
        arguments = inputs_of(workload) if writes else operands.arguments
        chosen = self._chosen(arguments)
        if self._takes_all:
            self._refuse_closure(operands, arguments, chosen)
        seeds = (operands.seeds or []) if self._takes_all else []
        copier = _Copier(chosen + [seed for seed in seeds if has_values(seed)])
        used = _bytes_of(chosen + seeds + _saved_by(operands.roots))
        copies = self._count_copies(used, max(copier.bytes, used))
        if copies == 0:
            return work
        if writes:
            return self._refilling(work, operands, arguments, copier, copies)
        turns = [operands.turn_on(*copier((arguments, operands.seeds))) for _ in range(copies)]
        first = Turn(arguments, operands.roots, operands.leaves, operands.seeds)
        return TimedWork(operands.loop_over([first, *turns]), operands=operands)

    @staticmethod
    def _refilling(
        work: TimedWork, operands: Operands, inputs: Any, copier: _Copier, copies: int
    ) -> TimedWork:
        """Work in place spoils its copies, so each call takes the oldest and a new one is made."""
        waiting = deque(copier(inputs) for _ in range(copies))
        shared = set(map(id, tensors_in(inputs)))

        def take_oldest() -> None:
            operands.drop()
            oldest = waiting.popleft()
            waiting.append(copier(inputs))
            operands.arguments = map_tensors(
                lambda t: strided_copy(t) if id(t) in shared else t, oldest
            )
            operands.publish()

        return TimedWork(work.loop, take_oldest, operands=operands)
