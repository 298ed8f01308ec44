"""What a worker asks of PyTorch about the CPU or a GPU: its memory, graphs and health."""

from __future__ import annotations

import gc
import re
import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Union

import torch

from ksweep._worker import timer
from ksweep._worker.heap import Heap
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.timer import Loop


class _Growth:
    """How far a number of bytes has risen between two readings."""

    def __init__(self, read_bytes: Callable[[], int]) -> None:
        self._read_bytes, self._bytes = read_bytes, read_bytes()

    def since_last_reading(self) -> int:
        before, self._bytes = self._bytes, self._read_bytes()
        return self._bytes - before


def _resident_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as pages:
        return int(pages.read(256).split()[1]) * resource.getpagesize()


class Cpu:
    """It also stands for the meta device."""

    def __init__(self, hello: Message) -> None:
        self.name: str = hello["device"]
        self.method: str = timer.open_cpu(hello["cache_bytes"])["method"]
        self.cache_bytes: int = hello["cache_bytes"]
        self.facts: Message = {}  # The supervisor knows them.
        self._growth = _Growth(_resident_bytes)
        self._heap = Heap()

    def capture(self, loop: Loop, calls: int) -> Loop:
        raise Refusal("only a GPU has graphs")

    def set_profiling(self, on: bool) -> None:
        """Nsight has nothing to start on the CPU."""

    def held_bytes(self) -> int:
        """RLIMIT_AS would also count libtorch's code, and each thread's untouched arena."""
        found = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def allocated_bytes(self) -> int:
        """See begin_case."""
        return 0

    def limit(self, limit: int) -> int:
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = limit if soft == resource.RLIM_INFINITY else min(limit, soft)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        return limit

    def begin_case(self) -> None:
        """PyTorch keeps no statistics of CPU memory, so memory.py finds a case's peak."""
        self._heap.begin_case()

    def begin_timing(self) -> None:
        self._heap.keep_freed_memory()

    def spare_memory(self, large_bytes: int) -> None:
        self._heap.spare(large_bytes)

    def reset_peak(self) -> None:
        """See begin_case."""

    def usage(self, inventory: bool) -> Message:
        return {"grown_bytes": self._growth.since_last_reading()}

    def release(self) -> Message:
        return {"changed": not self._heap.restore()}

    def condition(self) -> Message:
        return {}


class Cuda:
    def __init__(self, index: int, graphs: bool) -> None:
        self.name = f"cuda:{index}"
        torch.cuda.set_device(index)
        torch.cuda.synchronize()  # Which makes its context the current one.
        properties = torch.cuda.get_device_properties(index)
        self._total_bytes: int = properties.total_memory
        self.cache_bytes: int = properties.L2_cache_size
        self._baseline = self._refusals = 0
        self._growth = _Growth(torch.cuda.memory_reserved)
        self._inventory: tuple[int, set[tuple[int, int]]] | None = None
        current_stream = partial(torch._C._cuda_getCurrentRawStream, index)
        ready, capturable = timer.open_gpu(current_stream, str(torch.version.cuda), graphs)
        # For all work and not only for capture, since backward runs on the stream of its forward.
        # A kernel on stream 0 then makes a capture fail, where it would otherwise be left out.
        if graphs:
            torch.cuda.set_stream(torch.cuda.ExternalStream(capturable))
        self._stream = torch.cuda.current_stream()
        self.method: str = ready["method"]
        self.facts = ready["provenance"] | {
            "device_name": properties.name,
            "device_uuid": f"GPU-{properties.uuid}" if hasattr(properties, "uuid") else "",
            "gpus": str(torch.cuda.device_count()),
            "compute_capability": f"{properties.major}.{properties.minor}",
            "device_memory_bytes": str(self._total_bytes),
            "cuda": str(torch.version.cuda),
        }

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

    def allocated_bytes(self) -> int:
        return int(torch.cuda.memory_allocated())

    def limit(self, limit: int) -> int:
        limit = min(limit, self._total_bytes)
        torch.cuda.set_per_process_memory_fraction(limit / self._total_bytes)
        return limit

    def begin_case(self) -> None:
        self._stream = torch.cuda.current_stream()
        self._baseline = torch.cuda.memory_allocated()
        self._refusals = _count_refusals()

    def begin_timing(self) -> None:
        """PyTorch's allocator keeps freed memory anyway."""

    def spare_memory(self, large_bytes: int) -> None:
        """A small tensor in a large block that the timing left would keep all of that block."""
        if torch.cuda.memory_reserved() >= large_bytes:
            torch.cuda.empty_cache()

    def reset_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def usage(self, inventory: bool) -> Message:
        """Memory, and the GPUs in use. An `inventory` notes the blocks, for `release`."""
        peak = torch.cuda.max_memory_allocated()
        if inventory and torch.cuda.get_allocator_backend() == "native":
            self._inventory = (peak, _blocks_in_use())
        gpus = sum(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))
        grown = self._growth.since_last_reading()
        return {"peak_bytes": max(peak - self._baseline, 0), "grown_bytes": grown, "gpus": gpus}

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
            torch.cuda.set_stream(self._stream)  # The case may have left another current.
            torch.cuda.synchronize()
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


def _why_no_gpu() -> str:
    driver, needed = timer.driver_version(), torch.version.cuda
    if not needed:
        return f"PyTorch {torch.__version__} has no CUDA. Install a build that has"
    if not driver:
        return "no NVIDIA driver is loaded. Install one, or give the container the GPU"
    if int(driver.partition(".")[0]) < int(needed.partition(".")[0]):
        return (
            f"its driver supports CUDA {driver}, and PyTorch {torch.__version__} needs {needed}. "
            "Update the driver, or install a PyTorch for an older CUDA"
        )
    return f"PyTorch {torch.__version__} cannot use it. Check nvidia-smi and CUDA_VISIBLE_DEVICES"


def survey() -> Message:
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"type": "gpus", "usable": usable, "why_none": "" if usable else _why_no_gpu()}


def open_device(hello: Message) -> Device:
    index = torch.device(hello["device"]).index
    return Cpu(hello) if index is None else Cuda(index, hello["graphs"])
