"""Peak tensor memory on the CPU, of which PyTorch keeps no statistics."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ksweep._worker.dispatch import watching
from ksweep._worker.observer import record_events
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_plain, plain_parts


class _ProfilerWatch:
    """Stands in front of the start of torch.profiler, which would break if ours were running."""

    def __init__(self) -> None:
        self.was_used, self._prepare = False, torch.autograd.profiler._prepare_profiler
        torch.autograd.profiler._prepare_profiler = self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.was_used = True
        return self._prepare(*arguments, **options)


_users_profiler = _ProfilerWatch()


class Storage(NamedTuple):
    """A tensor's memory, which this does not keep alive."""

    reference: StorageWeakRef
    address: int
    size: int
    #: It was allocated under the profiler, which therefore reports when it is freed.
    is_tracked: bool = False


def storages_of(tree: Any) -> list[Storage]:
    parts = (part for tensor in tensors_in(tree) for part in plain_parts(tensor))
    storages = (part.untyped_storage() for part in parts if is_plain(part) and part.is_cpu)
    return [Storage(StorageWeakRef(s), s.data_ptr(), s.nbytes()) for s in storages]


def storages_used_by(call: Callable[[], object]) -> list[Storage] | None:
    """Those that the call returns, or that its operators or compiled graphs take or return.

    None if its operators cannot be watched.
    """
    seen: dict[StorageWeakRef, Storage] = {}

    def note(tree: Any, is_new: bool = False) -> Any:
        for storage in storages_of(tree):
            seen.setdefault(storage.reference, storage._replace(is_tracked=is_new))
        return tree

    def note_operator(_: Any, operands: list[Tensor], run: Callable[[], Any]) -> Any:
        note(operands)
        return note(run(), is_new=True)

    def note_graph_inputs(frame: FrameType, event: str, _: Any) -> None:
        """A profile function. A compiled graph gets its weights as arguments, through this file."""
        if event == "call" and frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):
            note(frame.f_locals.get("args"))

    if (watch := watching(note_operator)) is None:
        return None
    dynamo: Any = sys.modules.get("torch._dynamo")

    def watched() -> None:
        profile = sys.getprofile()
        sys.setprofile(profile if dynamo is None else dynamo.disable(note_graph_inputs))
        try:
            with watch:
                result = call()
        finally:
            sys.setprofile(profile)
        note(result)

    record_events(watched, of_memory=True)
    return list(seen.values())


def is_profiler_free() -> bool:
    return not _users_profiler.was_used and not torch.autograd._profiler_enabled()


def _allocations(call: Callable[[], object], live: Counter[int]) -> list[int]:
    """The bytes that it takes and gives back, in order. `live` counts the blocks of each size."""
    changes = []
    for size in (event.cpu_memory_usage() for event in record_events(call, of_memory=True)):
        # Freeing an older block is reported too, if an earlier profile met its address.
        if size > 0 or live[-size] > 0:
            live[abs(size)] += 1 if size > 0 else -1
            changes.append(size)
    return changes


def peak_of(
    call: Callable[[], object], used: list[Storage], set_up: Callable[[], None] | None
) -> int | None:
    """The most that a call allocates, plus the `used` storages that live and what `set_up` leaves.

    None if the call frees a used storage that is not tracked, since the profiler misses when.
    """
    held = {s.address: s for s in used if not s.reference.expired()}.values()

    untracked = [storage for storage in held if not storage.is_tracked]
    live = Counter(storage.size for storage in held if storage.is_tracked)

    def watch(action: Callable[[], object]) -> tuple[list[int], int]:
        """What it allocates and frees, and the bytes of the untracked storages that it lets go."""
        alive = [storage for storage in untracked if not storage.reference.expired()]
        # The profiler would report their ends by chance, so they end only after it has.
        kept = [torch.UntypedStorage._new_with_weak_ptr(s.reference.cdata) for s in alive]
        changes = _allocations(action, live)
        del kept
        return changes, sum(storage.size for storage in alive if storage.reference.expired())

    before = sum(storage.size for storage in held)
    if set_up is not None:
        changes, let_go = watch(set_up)
        before += sum(changes) - let_go
    changes, let_go = watch(call)
    return None if let_go else max(accumulate(changes, initial=before)) or None
