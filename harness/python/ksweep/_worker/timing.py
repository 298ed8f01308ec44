"""Takes samples. It follows harness/worker/timing.cpp."""

from __future__ import annotations

import gc
from resource import RUSAGE_SELF, RUSAGE_THREAD, getrusage
from time import perf_counter_ns, process_time_ns, thread_time_ns
from typing import NamedTuple

from ksweep._worker.devices import Device, Loop, Sample
from ksweep._worker.passes import TimedWork
from ksweep._worker.protocol import Message
from ksweep._worker.tracing import nvtx_range, trace


class Usage(NamedTuple):
    """What the scheduler has given the calling thread so far."""

    preemptions: int
    sleeps: int
    thread_ns: int
    wall_ns: int


def _usage() -> Usage:
    switches = getrusage(RUSAGE_THREAD)
    return Usage(switches.ru_nivcsw, switches.ru_nvcsw, thread_time_ns(), perf_counter_ns())


def _preemptions_of_other_threads() -> int:
    return getrusage(RUSAGE_SELF).ru_nivcsw - getrusage(RUSAGE_THREAD).ru_nivcsw


def _lost_shares(usages: list[Usage]) -> Message:
    shares: Message = {"preempted": [], "off_core": []}
    for before, after in zip(usages, usages[1:]):
        lost = max(0, 1 - (after.thread_ns - before.thread_ns) / (after.wall_ns - before.wall_ns))
        preempted, slept = after.preemptions != before.preemptions, after.sleeps != before.sleeps
        shares["preempted"].append(lost if preempted else 0)
        shares["off_core"].append(lost if preempted or not slept else 0)
    return shares


def set_stage(device: Device, work: TimedWork, cold: bool) -> None:
    """Does all that comes before a single call, and waits for it."""
    if work.before_call is not None:
        work.before_call()
    if cold:
        device.flush_cache()
    device.synchronize()


def _time_stretch(device: Device, loop: Loop, calls: int, request: Message) -> Sample:
    if request["method"] != "cupti":
        return device.time(loop, calls, request["hold_ns"])
    device.mark()
    start = perf_counter_ns()
    loop(calls)
    host = perf_counter_ns() - start
    device.mark()
    return Sample(perf_counter_ns() - start, host)


def _time_calls(device: Device, work: TimedWork, request: Message) -> Sample:
    calls = request["iterations"]
    if calls == 0 or not (work.before_call or request["one_by_one"]):
        return _time_stretch(device, work.loop, calls, request)
    singles = []
    for _ in range(calls):
        set_stage(device, work, request["cold"])
        singles.append(_time_stretch(device, work.loop, 1, request))
    elapsed, host, stray, overrun, started_early = map(sum, zip(*singles))
    return Sample(elapsed, host, stray, overrun, bool(started_early))


def take_samples(device: Device, work: TimedWork, request: Message, first: bool) -> Message:
    samples = []
    others = _preemptions_of_other_threads()
    process_ns, usages = process_time_ns(), [_usage()]
    start = perf_counter_ns()
    for _ in range(request["samples"]):
        # As in timeit. A first call may compile, which needs its garbage collected.
        if not first:
            gc.disable()
        try:
            with nvtx_range("sample"):
                samples.append(_time_calls(device, work, request))
        finally:
            gc.enable()
        usages.append(_usage())
    process_ns = process_time_ns() - process_ns
    elapsed = [sample.elapsed_ns for sample in samples]
    on_gpu = samples if device.name != "cpu" else []
    untimed = perf_counter_ns() - start - sum(elapsed)
    return {
        "type": "timings",
        "elapsed_ns": elapsed,
        "host_ns": [sample.host_ns for sample in samples],
        "untimed_ns": max(untimed, 0) if work.before_call or request["one_by_one"] else 0,
        "stray_ns": [sample.stray_ns for sample in on_gpu],
        "overrun_ns": [sample.overrun_ns for sample in on_gpu],
        "started_early": any(sample.started_early for sample in samples),
        **_lost_shares(usages),
        "others_preempted": _preemptions_of_other_threads() > others,
        "thread_cpu_ns": usages[-1].thread_ns - usages[0].thread_ns,
        "process_cpu_ns": process_ns,
    }


def take_traced_samples(device: Device, work: TimedWork, request: Message, first: bool) -> Message:
    timings: Message = {}

    def sample() -> None:
        device.mark()  # So that one comes first, even before untimed work.
        timings.update(take_samples(device, work, request, first))

    records = trace(sample, on_gpu=True)
    return timings | {"trace": records}
