"""Takes the samples that the supervisor asks of a prepared case."""

from __future__ import annotations

from functools import partial

from ksweep._worker import timer
from ksweep._worker.devices import Device
from ksweep._worker.protocol import Message
from ksweep._worker.rotation import Rotation
from ksweep._worker.steering import Pilot
from ksweep._worker.timed_work import TimedWork
from ksweep._worker.timer import nvtx_range


class Stopwatch:
    """It holds what only samples need: the rotated copies of the inputs, and a CUDA graph."""

    def __init__(
        self, work: TimedWork, request: Message, device: Device, pilot: Pilot | None
    ) -> None:
        """`request` prepared the case."""
        self.rotation = Rotation(work, request, device)
        self._device, self._pilot = device, pilot
        self._graphs: dict[int, TimedWork] = {}  # At most one, by its number of calls.

    def form_of(self, work: TimedWork, request: Message) -> TimedWork:
        """The case's work as a Measure wants it: rotated, as a graph, both or neither."""
        work = (request["rotated"] and self.rotation.work) or work
        if request["method"] != "graph":
            return work
        calls = 1 if request["cold"] else request["iterations"]
        if calls not in self._graphs:
            self._graphs.clear()
            self._graphs[calls] = TimedWork(self._device.capture(work.loop, calls))
        return self._graphs[calls]

    def measure(self, work: TimedWork, request: Message, first: bool) -> Message:
        if first:
            self._device.begin_timing()
        self._device.reset_peak()
        before_call = work.before_call
        if before_call is not None and self._device.name != "cpu":
            before_call = partial(self._outside_peak, before_call)
        loop = work.loop if self._pilot is None else self._pilot.timed(work.loop)
        take_samples = partial(timer.take_samples, loop, before_call, first=first)
        if request["warmup"]:
            with nvtx_range("warmup"):
                take_samples(request | {"samples": request["warmup"]})
        with nvtx_range("first_call" if first else "measure"):
            timings = take_samples(request)
        copied_bytes = work.operands.copied_bytes if work.operands else 0
        timings["copied_bytes"] = copied_bytes + self.rotation.held_bytes
        return timings | self._device.usage(request["inventory"])

    def _outside_peak(self, untimed: timer.Action) -> None:
        untimed()
        self._device.reset_peak()

    def stop(self) -> None:
        """No more samples will be taken."""
        self._graphs, self.rotation.work = {}, None
        if self._pilot is not None:
            self._pilot.end_timing()
