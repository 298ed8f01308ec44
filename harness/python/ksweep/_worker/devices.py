"""Timers and memory, for the CPU and CUDA. They follow harness/device."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

import torch

from ksweep._worker.protocol import Message, Refusal

Loop = Callable[[int], object]
MIB = 2**20


def require_room(limit: int, held: int) -> None:
    if limit < held + 32 * MIB:
        raise Refusal(
            f"--memory-limit {limit / MIB:.0f} MiB leaves no room for a case; with PyTorch "
            f"loaded, give at least {held // MIB + 33} MiB"
        )


class Cpu:
    name = "cpu"
    method = "steady_clock"
    shortest_sample_ns = 100_000

    def __init__(self, machine: Message) -> None:
        self.facts = {"device_name": machine["cpu"]}
        self._spare_bytes: int | None = machine["spare_bytes"]
        # glibc's mmap and trim thresholds, which would otherwise depend on the cases before.
        with contextlib.suppress(AttributeError):
            libc = ctypes.CDLL(None)
            libc.mallopt(-3, 32 * MIB)
            libc.mallopt(-1, 64 * MIB)

    def time(self, loop: Loop, calls: int) -> tuple[float, float]:
        """Nanoseconds on the device's timer, and on the calling thread."""
        clock = time.perf_counter_ns
        start = clock()
        loop(calls)
        elapsed = clock() - start
        return elapsed, elapsed

    def limit(self, limit: int | None) -> int | None:
        found = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
        held = int(found[1]) * 1024 if found else 0
        if limit is not None:
            require_room(limit, held)
        elif self._spare_bytes is not None:
            limit = held + max(self._spare_bytes, 32 * MIB)
        else:
            return None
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

    def peak_bytes(self) -> int | None:
        return None

    def release(self) -> None:
        """Nothing is cached."""

    def condition(self) -> Message:
        return {"fatal": False, "device_full": False}


class Cuda:
    method = "cuda_events"
    shortest_sample_ns = 1_000_000

    def __init__(self, index: int) -> None:
        self.name = f"cuda:{index}"
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        self._total_bytes: int = properties.total_memory
        self._baseline = 0
        self._start = torch.cuda.Event(enable_timing=True)
        self._stop = torch.cuda.Event(enable_timing=True)
        self.facts = {
            "device_name": properties.name,
            "compute_capability": f"{properties.major}.{properties.minor}",
            "device_memory_bytes": str(self._total_bytes),
            "cuda": str(torch.version.cuda),
        }

    def time(self, loop: Loop, calls: int) -> tuple[float, float]:
        clock = time.perf_counter_ns
        self.synchronize()
        stream = torch.cuda.current_stream()
        self._start.record(stream)
        start = clock()
        loop(calls)
        host = clock() - start
        self._stop.record(stream)
        self.synchronize()
        if torch.cuda.current_stream() != stream:
            torch.cuda.set_stream(stream)
            raise Refusal("the workload left another stream current, where the timer cannot see it")
        return self._start.elapsed_time(self._stop) * 1e6, host

    def limit(self, limit: int | None) -> int | None:
        if limit is None:
            return None
        torch.cuda.empty_cache()
        require_room(limit, torch.cuda.memory_reserved())
        limit = min(limit, self._total_bytes)
        torch.cuda.set_per_process_memory_fraction(limit / self._total_bytes)
        return limit

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def begin_case(self) -> None:
        self._baseline = torch.cuda.memory_allocated()

    def reset_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def peak_bytes(self) -> int | None:
        return int(torch.cuda.max_memory_allocated()) - self._baseline

    def release(self) -> None:
        torch.cuda.empty_cache()

    def condition(self) -> Message:
        """After a failure: whether the context is lost, and whether the GPU is nearly full."""
        try:
            self.synchronize()
            free, total = torch.cuda.mem_get_info()
        except RuntimeError:
            return {"fatal": True, "device_full": False}
        return {"fatal": False, "device_full": free < max(total // 50, 256 * MIB)}


def open_device(wanted: str, machine: Message) -> Cpu | Cuda:
    """Never settles for the CPU where the user could expect a GPU."""
    if wanted == "cpu":
        return Cpu(machine)
    if not torch.cuda.is_available():
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if wanted == "auto" and (hidden or not machine["gpu_installed"]):
            return Cpu(machine)
        reason = "this machine has no NVIDIA GPU"
        if machine["gpu_installed"]:
            reason = (
                f"this machine has an NVIDIA GPU, but PyTorch {torch.__version__} cannot use it. "
                "Check its CUDA version, the driver and CUDA_VISIBLE_DEVICES"
            )
        raise Refusal(f"--device {wanted}: {reason}. To time the CPU, pass --device cpu")
    index, count = int(wanted.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise Refusal(f"--device {wanted}: choose an index from 0 to {count - 1}")
    return Cuda(index)
