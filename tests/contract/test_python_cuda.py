"""The Python worker's GPU timer and trace reader, over a stand-in for torch.cuda."""

from types import SimpleNamespace

import pytest
import torch
from ksweep._worker import devices, timing, tracing
from ksweep._worker.passes import TimedWork


class StandIn:
    """In-order streams in virtual microseconds. A launch costs the host 50."""

    def __init__(self):
        self.host, self.busy, self.refused = 0.0, {"main": 0.0}, False

    def launch(self, duration, stream="main"):
        self.host += 50
        self.busy[stream] = max(self.busy.get(stream, 0), self.host) + duration

    def synchronize(self):
        self.host = max(self.host, *self.busy.values())

    def sleep(self, cycles):
        if self.refused:
            raise RuntimeError("CUDA error: invalid configuration argument")
        self.launch(cycles / 2000)

    def event(self, enable_timing):
        assert enable_timing
        event = SimpleNamespace(at=None, query=lambda: event.at <= self.host)
        event.record = lambda stream: setattr(event, "at", max(self.busy[stream], self.host))
        event.elapsed_time = lambda end: (end.at - event.at) / 1000 if end.query() else None
        return event


@pytest.fixture
def gpu(monkeypatch):
    gpu = StandIn()
    properties = SimpleNamespace(name="Stand-in", major=9, minor=0, total_memory=2**36)
    replacements = {
        "set_device": int,
        "get_device_properties": lambda _: properties,
        "Event": gpu.event,
        "synchronize": gpu.synchronize,
        "current_stream": lambda: "main",
        "_sleep": gpu.sleep,
        "max_memory_allocated": int,
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    return gpu


def measure(call, method, reset=None):
    work = TimedWork(lambda calls: [call() for _ in range(calls)], reset)
    request = {"iterations": 10, "samples": 2, "method": method, "hold_ns": 10**6, "cold": False}
    return timing.take_samples(devices.Cuda(0, graphs=False), work, request, first=False)


def test_blocking_hides_launches_and_resets(gpu):
    assert measure(lambda: gpu.launch(5), "events")["elapsed_ns"] == pytest.approx([505e3] * 2)
    for reset in (None, lambda: gpu.launch(3000)):
        timings = measure(lambda: gpu.launch(5), "blocked", reset)
        assert timings["elapsed_ns"] == pytest.approx([50e3] * 2)
        assert not timings["gave_way"]


def test_waiting_other_streams_and_refused_launches_all_show(gpu):
    assert measure(gpu.synchronize, "blocked")["gave_way"]
    assert measure(lambda: gpu.launch(300, "side"), "events")["stray_ns"] > 2e6
    drained = measure(lambda: gpu.launch(300, "side"), "synchronized")
    assert drained["elapsed_ns"] == pytest.approx([3050e3] * 2)
    with pytest.raises(RuntimeError, match="invalid configuration"):
        measure(lambda: setattr(gpu, "refused", True), "events")


def test_lost_kernel_records_are_never_silent():
    def event(category, name, number):
        fields = {"ts": 10.5 + number, "dur": 0.25, "tid": 7, "args": {"correlation": number}}
        return {"cat": category, "name": name} | fields

    launches = [event("cuda_runtime", "cudaLaunchKernel", i) for i in range(50)]
    kernels = [event("kernel", "k", i) for i in range(50)]
    whole = tracing.read_kernels(launches + kernels)
    assert (whole["status"], whole["events"][1]) == (tracing.COMPLETE, [0, 0, 1000, 250, 7, 0])
    assert tracing.read_kernels(launches + kernels[3:])["reason"] == "47 records for 50 launches"
    assert tracing.read_kernels([])["status"] == tracing.UNAVAILABLE
