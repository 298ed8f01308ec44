"""Peak tensor memory on the CPU, of which PyTorch keeps no statistics."""

from __future__ import annotations

import contextlib
import dis
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import accumulate
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ksweep._worker.observer import record_events
from ksweep._worker.tensors import Tensor, is_plain


class _ProfilerWatch:
    """Stands in front of the start of torch.profiler, which would break if ours were running."""

    def __init__(self) -> None:
        self.was_used, self._prepare = False, torch.autograd.profiler._prepare_profiler
        torch.autograd.profiler._prepare_profiler = self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.was_used = True
        return self._prepare(*arguments, **options)


_users_profiler = _ProfilerWatch()


@lru_cache(maxsize=1024)
def _globals_read(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


def _parts_of(holder: Any) -> Iterable[Any]:
    if isinstance(holder, (MethodType, BuiltinMethodType)):
        return [holder.__self__]
    if isinstance(holder, partial):
        return [holder.func, *holder.args, *holder.keywords.values()]
    if isinstance(holder, (list, tuple, dict)):
        return holder.values() if isinstance(holder, dict) else holder
    if not isinstance(holder, FunctionType):
        is_code = isinstance(holder, (type, ModuleType, torch._ops.OperatorBase))
        return () if is_code else getattr(holder, "__dict__", {}).values()
    # A global list or dictionary may hold the tensors of other cases.
    named = map(holder.__globals__.get, _globals_read(holder.__code__))
    parts = [part for part in named if callable(part) or isinstance(part, torch.Tensor)]
    for cell in holder.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is empty.
            parts.append(cell.cell_contents)
    return [*parts, *(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values()]


def held_by(step: Callable[..., Any]) -> list[Tensor]:
    """The tensors that it can be seen to hold, through up to five references."""
    found, seen = [], set()
    holders: list[Any] = [step]
    for _ in range(6):
        reached, holders = holders, []
        for holder in reached:
            if id(holder) in seen:
                continue
            seen.add(id(holder))
            if isinstance(holder, torch.Tensor):
                found.append(holder)
            elif isinstance(holder, torch.nn.Module):
                plain = (one for module in holder.modules() for one in vars(module).values())
                found += [one for one in plain if isinstance(one, torch.Tensor)]
                found += [*holder.parameters(), *holder.buffers()]
            else:
                holders += _parts_of(holder)
    return found


def watch(tensors: list[Tensor]) -> list[tuple[StorageWeakRef, int]]:
    """Each of their storages and its bytes, without keeping it alive."""
    parts = [p for t in tensors for p in ((t._indices(), t._values()) if t.is_sparse else [t])]
    storages = (tensor.untyped_storage() for tensor in parts if is_plain(tensor))
    return list({s.data_ptr(): (StorageWeakRef(s), s.nbytes()) for s in storages}.values())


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
    call: Callable[[], object],
    held: list[tuple[StorageWeakRef, int]],
    set_up: Callable[[], None] | None,
) -> int | None:
    """What it allocates, on top of what `set_up` leaves: of the `held` storages, and of its own.

    None if a profiler is in the way, or if the call frees a held storage, which it does unseen.
    """
    if _users_profiler.was_used or torch.autograd._profiler_enabled():
        return None
    live: Counter[int] = Counter()
    before = 0 if set_up is None else sum(_allocations(set_up, live))
    held = [(storage, size) for storage, size in held if not storage.expired()]
    before += sum(size for _, size in held)
    peak = max(accumulate(_allocations(call, live), initial=before))
    return None if any(storage.expired() for storage, _ in held) else peak or None
