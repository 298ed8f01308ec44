"""Timers and memory, for the CPU and CUDA. They follow harness/device."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import re
import resource
from collections.abc import Callable
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple, Union

import torch

from ksweep._worker.driver import Driver
from ksweep._worker.protocol import Message, Refusal

Loop = Callable[[int], object]
MIB = 2**20
# Like the clock, these are bound before a user's file can replace them.
_synchronize = torch.cuda.synchronize
_record, _elapsed_ms = torch.cuda.Event.record, torch.cuda.Event.elapsed_time


def mallopt(option: int, value: int) -> None:
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).mallopt(option, value)


class Sample(NamedTuple):
    elapsed_ns: float  # On the device's timer.
    host_ns: float
    stray_ns: float = 0  # From the end of the sample until every stream was idle.
    overrun_ns: float = 0  # As much of that as the host's own delays cannot explain.
    started_early: bool = False  # The work began before all of it was queued.


class Cpu:
    """It also stands for the meta device."""

    method = "steady_clock"

    def __init__(self, hello: Message) -> None:
        self.name: str = hello["device"]
        self.facts: Message = {}  # The supervisor knows them.
        self._cache_bytes: int = hello["cache_bytes"]
        self._flush_buffer: Any = None
        # glibc's mmap and trim thresholds, which would otherwise depend on the cases before.
        mallopt(-3, 32 * MIB)
        mallopt(-1, 64 * MIB)

    def time(self, loop: Loop, calls: int, hold_ns: int) -> Sample:
        clock = perf_counter_ns
        start = clock()
        loop(calls)
        elapsed = clock() - start
        return Sample(elapsed, elapsed)

    def flush_cache(self) -> None:
        """Each line is read and written: a large memset would bypass the cache."""
        if self._flush_buffer is None:
            self._flush_buffer = torch.zeros(2 * self._cache_bytes, dtype=torch.uint8, device="cpu")
        self._flush_buffer.add_(1)

    def capture(self, loop: Loop, calls: int) -> Loop:
        raise Refusal("only a GPU has graphs")

    def mark(self) -> None:
        raise Refusal("only a GPU is traced by CUPTI")

    def set_profiling(self, on: bool) -> None:
        """Nsight has nothing to start on the CPU."""

    def held_bytes(self) -> int:
        found = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def limit(self, limit: int) -> int:
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = limit if soft == resource.RLIM_INFINITY else min(limit, soft)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        return limit

    def synchronize(self) -> None:
        """CPU work is over when its call returns."""

    def begin_case(self) -> None:
        """PyTorch keeps no statistics of CPU memory, and Python cannot replace its allocator."""

    def reset_peak(self) -> None:
        """See begin_case."""

    def usage(self, inventory: bool) -> Message:
        return {}

    def release(self) -> Message:
        return {}

    def condition(self) -> Message:
        return {}


class Cuda:
    method = "cuda_events"

    def __init__(self, index: int, graphs: bool) -> None:
        self.name = f"cuda:{index}"
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        self._total_bytes: int = properties.total_memory
        self._baseline = self._refusals = 0
        self._inventory: tuple[int, set[tuple[int, int]]] | None = None
        self._cache_bytes: int = getattr(properties, "L2_cache_size", 128 * MIB)
        self._flush_buffer: Any = None
        self._driver = Driver()
        self._marks: Any = None
        # For all work and not only for capture, since backward runs on the stream of its forward.
        # A kernel on stream 0 then makes a capture fail, which would otherwise leave it out.
        if graphs:
            torch.cuda.set_stream(self._driver.blocking_stream())
        self._start, self._stop, self._idle = (torch.cuda.Event(enable_timing=True) for _ in "123")
        self.facts = {
            "device_name": properties.name,
            "device_uuid": f"GPU-{properties.uuid}" if hasattr(properties, "uuid") else "",
            "gpus": str(torch.cuda.device_count()),
            "compute_capability": f"{properties.major}.{properties.minor}",
            "device_memory_bytes": str(self._total_bytes),
            "holds_every_stream": str(self._driver.holds_every_stream).lower(),
            "cuda": str(torch.version.cuda),
        }

    def time(self, loop: Loop, calls: int, hold_ns: int) -> Sample:
        clock = perf_counter_ns
        self.synchronize()
        stream = torch.cuda.current_stream()
        if hold_ns:
            torch.cuda._sleep(int(2.5 * hold_ns))  # Cycles. A slower clock only holds for longer.
            self._driver.hold_every_stream(stream)
        first_queued = clock()
        _record(self._start, stream)
        start = clock()
        loop(calls)
        host = clock() - start
        _record(self._stop, stream)
        on_device = self._driver.holds_every_stream
        begun = hold_ns > 0 and not on_device and self._start.query()
        stop_queued = clock()
        self._driver.join_every_stream(stream)
        _record(self._idle, stream)
        queueing = (clock() if on_device else stop_queued) - first_queued
        started_early = begun or (hold_ns > 0 and on_device and self._start.query())
        # torch looks for errors after its own launches, and so finds one of the work's that was
        # refused, which would otherwise be timed as a very fast kernel.
        torch.cuda._sleep(0)
        self.synchronize()
        if torch.cuda.current_stream() != stream:
            torch.cuda.set_stream(stream)
            raise Refusal("the workload left another stream current, where the timer cannot see it")
        elapsed = _elapsed_ms(self._start, self._stop) * 1e6
        stray = _elapsed_ms(self._stop, self._idle) * 1e6
        # An idle GPU reaches each event when the host does, however late that is.
        lag = stray if hold_ns else elapsed + stray - queueing
        return Sample(elapsed, host, stray, max(0, min(stray, lag)), started_early)

    def mark(self) -> None:
        self.synchronize()
        self._marks = self._marks or self._driver.blocking_stream()
        with torch.cuda.stream(self._marks):
            torch.cuda._sleep(0)
        self.synchronize()

    def flush_cache(self) -> None:
        if self._flush_buffer is None:
            self._flush_buffer = self._driver.allocate(2 * self._cache_bytes)
        self._driver.clear(self._flush_buffer, 2 * self._cache_bytes)

    def capture(self, loop: Loop, calls: int) -> Loop:
        """If this raises, the stream is left capturing, and the worker must be replaced."""
        gc.collect()  # A graph has a pool of its own, and cannot free any once it has begun.
        torch.cuda.empty_cache()
        # Destroying a graph in the middle of its capture can end the process.
        graph = self._draft = torch.cuda.CUDAGraph()
        graph.capture_begin()
        loop(calls)
        graph.capture_end()
        del self._draft
        graph.replay()  # The first launch uploads it.
        return lambda _: graph.replay()

    def set_profiling(self, on: bool) -> None:
        (torch.cuda.profiler.start if on else torch.cuda.profiler.stop)()

    def held_bytes(self) -> int:
        torch.cuda.empty_cache()
        return int(torch.cuda.memory_reserved())

    def limit(self, limit: int) -> int:
        limit = min(limit, self._total_bytes)
        torch.cuda.set_per_process_memory_fraction(limit / self._total_bytes)
        return limit

    def synchronize(self) -> None:
        _synchronize()

    def begin_case(self) -> None:
        self._baseline = torch.cuda.memory_allocated()
        self._refusals = _count_refusals()

    def reset_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def usage(self, inventory: bool) -> Message:
        """Peak memory, and the GPUs in use. An `inventory` notes the blocks, for `release`."""
        peak = torch.cuda.max_memory_allocated()
        if inventory and torch.cuda.get_allocator_backend() == "native":
            self._inventory = (peak, _blocks_in_use())
        gpus = sum(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))
        return {"peak_bytes": max(peak - self._baseline, 0), "gpus": gpus}

    def release(self) -> Message:
        """The noted peak, less the noted blocks that are still in use, such as a workspace."""
        torch.cuda.empty_cache()
        if self._inventory is None:
            return {}
        (peak, blocks), self._inventory = self._inventory, None
        return {"peak_bytes": peak - sum(size for _, size in blocks & _blocks_in_use())}

    def condition(self) -> Message:
        """After a failure: whether the context is lost, and what memory is left."""
        try:
            self.synchronize()
            free, total = torch.cuda.mem_get_info()
        except RuntimeError:
            return {"fatal": True}
        left = {"free_bytes": free, "total_bytes": total}
        return {"gpu_memory": left, "was_refused_memory": _count_refusals() > self._refusals}


def _count_refusals() -> int:
    return int(torch.cuda.memory_stats_as_nested_dict().get("num_ooms", 0))


def _blocks_in_use() -> set[tuple[int, int]]:
    device = torch.cuda.current_device()
    segments = (s for s in torch.cuda.memory_snapshot() if s["device"] == device)
    blocks = (block for segment in segments for block in segment["blocks"])
    return {(b["address"], b["size"]) for b in blocks if b["state"] == "active_allocated"}


Device = Union[Cpu, Cuda]


def survey() -> Message:
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    obstacle = f"PyTorch {torch.__version__} cannot use it. Check its CUDA version and the driver"
    return {"type": "gpus", "usable": usable, "obstacle": obstacle}


def open_device(hello: Message) -> Device:
    index = torch.device(hello["device"]).index
    return Cpu(hello) if index is None else Cuda(index, hello["graphs"])
