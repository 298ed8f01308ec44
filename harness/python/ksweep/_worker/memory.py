"""Peak tensor memory on the CPU, of which PyTorch keeps no statistics."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from types import FunctionType, MethodType
from typing import Any

import torch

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


def held_by(holder: Any, depth: int = 3) -> list[Tensor]:
    """The tensors that a callable can be seen to use, beside its arguments."""
    if isinstance(holder, torch.Tensor):
        return [holder]
    if isinstance(holder, torch.nn.Module):
        return [*holder.parameters(), *holder.buffers()]
    parts: list[Any] = []
    if isinstance(holder, MethodType):
        parts = [holder.__self__, *getattr(holder.__self__, "__dict__", {}).values()]
    elif isinstance(holder, partial):
        parts = [holder.func, *holder.args, *holder.keywords.values()]
    elif isinstance(holder, FunctionType):
        parts = [
            *(holder.__defaults__ or ()),
            *map(holder.__globals__.get, holder.__code__.co_names),
        ]
        for cell in holder.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                parts.append(cell.cell_contents)
    return [tensor for part in parts if depth for tensor in held_by(part, depth - 1)]


def _allocations(call: Callable[[], None], live: Counter[int]) -> list[int]:
    """The bytes that it takes and gives back, in order. `live` counts the blocks of each size."""
    profiler, autograd = torch._C._profiler, torch.autograd
    # The older profiler, with only its memory option: the newer can slow a process for good.
    options = (False, True, False, False, False, profiler._ExperimentalConfig())
    autograd._enable_profiler_legacy(profiler.ProfilerConfig(profiler.ProfilerState.CPU, *options))
    autograd._enable_record_function(False)
    try:
        call()
    finally:
        autograd._enable_record_function(True)
        threads = autograd._disable_profiler_legacy()
    events = sorted(
        (event for thread in threads for event in thread), key=threads[0][0].cpu_elapsed_us
    )
    changes = []
    for size in (event.cpu_memory_usage() for event in events):
        # Freeing an older block is reported too, if an earlier profile met its address.
        if size > 0 or live[-size] > 0:
            live[abs(size)] += 1 if size > 0 else -1
            changes.append(size)
    return changes


def peak_of(
    call: Callable[[], None], held: list[Tensor], set_up: Callable[[], None] | None
) -> int | None:
    """What it allocates on top of the tensors that are `held`, and of those that `set_up` leaves.

    None if a profiler is in the way.
    """
    if _users_profiler.was_used or torch.autograd._profiler_enabled():
        return None
    parts = [p for t in held for p in ((t._indices(), t._values()) if t.is_sparse else [t])]
    storages = (tensor.untyped_storage() for tensor in parts if is_plain(tensor))
    before: int = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
    live: Counter[int] = Counter()
    if set_up is not None:
        before += sum(_allocations(set_up, live))
    return max(accumulate(_allocations(call, live), initial=before)) or None
