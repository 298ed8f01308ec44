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
from torch.utils._python_dispatch import TorchDispatchMode

from ksweep._worker.observer import record_events
from ksweep._worker.tensors import PLAIN_TYPES, Tensor, is_plain, tensors_in

CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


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
    parts = (
        p for t in tensors_in(tree) for p in ((t._indices(), t._values()) if t.is_sparse else [t])
    )
    storages = (tensor.untyped_storage() for tensor in parts if is_plain(tensor) and tensor.is_cpu)
    return [Storage(StorageWeakRef(s), s.data_ptr(), s.nbytes()) for s in storages]


class _OperandWatch(TorchDispatchMode):
    """Notes the storages that operators take and return."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[StorageWeakRef, Storage] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operator would import the compiler, which takes seconds.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Compiled code stays compiled. Run eagerly, it could need far more memory.

    def note(self, tree: Any, is_new: bool = False) -> None:
        for storage in storages_of(tree):
            self.seen.setdefault(storage.reference, storage._replace(is_tracked=is_new))

    def note_graph_inputs(self, frame: FrameType, event: str, _: Any) -> None:
        """A profile function. A compiled graph gets its weights as arguments, through this file."""
        if event == "call" and frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):
            self.note(frame.f_locals.get("args"))

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(kind not in PLAIN_TYPES for kind in types):
            return NotImplemented  # A subclass turns it into calls on plain tensors.
        self.note((args, kwargs))
        if _is_custom_operator(function, tensors_in((args, kwargs))):
            with self:  # It may use more tensors than it is given.
                result = function.redispatch(CPU_KERNEL, *args, **kwargs or {})
        else:
            result = function(*args, **kwargs or {})
        self.note(result, is_new=True)
        return result


class _WatchBesideCompiler(_OperandWatch):
    """The same, in a form that the compiler does not try to compile."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return True

    __torch_dispatch__ = _OperandWatch.__torch_dispatch__


def _is_custom_operator(function: Any, tensors: list[Tensor]) -> bool:
    """And one that its plain kernel for the CPU serves."""
    return (
        isinstance(function, torch._ops.OpOverload)
        and function.namespace != "aten"
        and all(
            is_plain(t) and t.is_cpu and not (t.is_quantized or t.is_conj() or t.is_neg())
            for t in tensors
        )
        and torch._C._dispatch_has_computed_kernel_for_dispatch_key(function.name(), "CPU")
    )


def storages_used_by(call: Callable[[], object]) -> list[Storage] | None:
    """Those that the call returns, or that its operators or compiled graphs take or return.

    None for compiled code in a PyTorch that cannot run it while operators are watched.
    """
    dynamo: Any = sys.modules.get("torch._dynamo")
    is_compiled = dynamo is not None and bool(dynamo.utils.counters["frames"])
    if is_compiled and not hasattr(
        torch.utils._python_dispatch, "is_in_any_mode_without_ignore_compile_internals"
    ):
        return None
    watch = _OperandWatch() if dynamo is None else _WatchBesideCompiler()

    def watched() -> None:
        profile = sys.getprofile()
        sys.setprofile(profile if dynamo is None else dynamo.disable(watch.note_graph_inputs))
        try:
            with watch:
                result = call()
        finally:
            sys.setprofile(profile)
        watch.note(result)

    record_events(watched, of_memory=True)
    return list(watch.seen.values())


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
