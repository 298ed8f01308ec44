"""Takes samples. It follows harness/worker/timing.cpp."""

from __future__ import annotations

import gc
import time

from ksweep._worker.devices import Device, Sample
from ksweep._worker.passes import TimedWork
from ksweep._worker.protocol import Message
from ksweep._worker.tracing import Range


def set_stage(device: Device, work: TimedWork, cold: bool) -> None:
    """Does all that comes before a single call, and waits for it."""
    if work.before_call is not None:
        work.before_call()
    if cold:
        device.flush_cache()
    device.synchronize()


def _time_calls(device: Device, work: TimedWork, request: Message) -> Sample:
    calls = request["iterations"]
    hold_ns = request["hold_ns"] if request["method"] in ("blocked", "graph") else 0
    if calls == 0 or not (work.before_call or request["cold"]):
        return device.time(work.loop, calls, hold_ns)
    singles = []
    for _ in range(calls):
        set_stage(device, work, request["cold"])
        singles.append(device.time(work.loop, 1, hold_ns))
    elapsed, host, stray, gave_way = map(sum, zip(*singles))
    return Sample(elapsed, host, stray, bool(gave_way))


def take_samples(device: Device, work: TimedWork, request: Message, first: bool) -> Message:
    samples = []
    start = time.perf_counter_ns()
    for _ in range(request["samples"]):
        # As in timeit. A first call may compile, which needs its garbage collected.
        if not first:
            gc.disable()
        try:
            with Range("sample"):
                samples.append(_time_calls(device, work, request))
        finally:
            gc.enable()
    drains = request["method"] == "synchronized"
    elapsed = [sample.elapsed_ns + drains * sample.stray_ns for sample in samples]
    untimed = time.perf_counter_ns() - start - sum(elapsed)
    return {
        "type": "timings",
        "elapsed_ns": elapsed,
        "host_ns": [sample.host_ns for sample in samples],
        "peak_bytes": device.peak_bytes(),
        "untimed_ns": max(untimed, 0) if work.before_call or request["cold"] else 0,
        "stray_ns": min((sample.stray_ns for sample in samples), default=0),
        "gave_way": any(sample.gave_way for sample in samples),
    }
