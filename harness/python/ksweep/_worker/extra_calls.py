"""Untimed calls of the timed work, which give its peak memory on the CPU or its trace."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ksweep._worker import memory, timer
from ksweep._worker.protocol import Message
from ksweep._worker.timed_work import TimedWork
from ksweep._worker.timer import nvtx_range
from ksweep._worker.tracing import make_trace, trace_operators


def _storages_used(work: TimedWork) -> list[memory.Storage] | None:
    """Whatever one more call shows itself to use."""
    operands = work.operands
    call: Callable[[], object] = partial(work.loop, 1)
    if operands is not None and work.before_call is not None:
        operands.set_up()
    if operands is not None and not operands.differentiates:
        call = partial(operands.run, *operands.arguments)  # For what it returns.
    return memory.storages_used_by(call)


def count_memory(
    work: TimedWork, inputs: list[Any], held: list[memory.Storage], watches: bool
) -> Message:
    """The peak includes `inputs` and `held`, and with `watches` all that a call is seen to use."""
    if not memory.is_profiler_free() or (used := _storages_used(work) if watches else []) is None:
        return {}
    operands, set_up = work.operands, None
    declared = memory.storages_of([inputs, operands.held() if operands else []])
    if operands is not None:
        operands.drop()  # Outside the profiler, which did not see them allocated.
        set_up = operands.set_up
    return {"peak_bytes": memory.peak_of(partial(work.loop, 1), held + declared + used, set_up)}


def profile(work: TimedWork, device: Any, request: Message) -> Message:
    def call() -> None:
        with nvtx_range("profile"):
            work.loop(1)
            timer.synchronize()

    prepare = partial(timer.prepare_call, work.before_call, request["cold"])
    if not request["outside"] and device.name == "cpu":
        return trace_operators(prepare, call)
    prepare()
    if not request["outside"]:
        return timer.trace_gpu(call)
    device.set_profiling(True)
    call()
    device.set_profiling(False)
    return make_trace([])
