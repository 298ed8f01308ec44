"""NVTX ranges, and traces from torch.profiler. They follow profiling/."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from ksweep._worker.protocol import Message

COMPLETE, INCOMPLETE, UNAVAILABLE = range(3)
KINDS = {"kernel": 0, "gpu_memcpy": 1, "gpu_memset": 1, "cpu_op": 2}
MOST_EVENTS = 200_000
RESERVED = re.compile(r"[@,\[\]/*+\\\n]")


@contextlib.contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    """A start/end range, which covers autograd's thread too. torch offers no domains."""
    number = torch.cuda.nvtx.range_start(RESERVED.sub("_", name)) if torch.version.cuda else None
    try:
        yield
    finally:
        if number is not None:
            torch.cuda.nvtx.range_end(number)


def _launch(facts: Message) -> tuple[object, ...]:
    grid, block = (tuple(facts.get(key, (0, 0, 0))) for key in ("grid", "block"))
    return grid, block, facts.get("registers per thread", 0), facts.get("shared memory", 0)


def make_trace(events: list[Message], status: int = COMPLETE, reason: str = "") -> Message:
    if len(events) > MOST_EVENTS:
        status, reason = INCOMPLETE, f"a trace holds at most {MOST_EVENTS:,} events"
    names: dict[str, int] = {}
    launches: dict[tuple[object, ...], int] = {}
    origin = min((event["ts"] for event in events), default=0)
    rows = [
        [
            names.setdefault(event["name"], len(names)),
            KINDS[event["cat"]],
            round((event["ts"] - origin) * 1e3),
            round(event["dur"] * 1e3),
            int(event["tid"]),
            event.get("args", {}).get("bytes", 0),
            launches.setdefault(_launch(event.get("args", {})), len(launches)),
        ]
        for event in events[:MOST_EVENTS]
    ]
    tables = {"names": [*names], "launches": [*launches], "events": rows}
    return {"type": "trace", "status": status, "reason": reason} | tables


def read_operators(events: list[Message]) -> Message:
    """Autograd's nodes are left out, so that the operators inside them count.

    A compiled region counts as one, since the kernels that it generates are no operators.
    """
    operator = re.compile(
        r"(?!autograd::)\w+::\w+|Torch-Compiled Region.*|CompiledFunction(Backward)?"
    )
    return make_trace(
        [e for e in events if e.get("cat") == "cpu_op" and operator.fullmatch(e["name"])]
    )


def read_kernels(events: list[Message]) -> Message:
    calls = [e for e in events if e.get("cat") in ("cuda_runtime", "cuda_driver")]
    if not calls:  # The work ends by waiting for the device, so there is always one.
        reason = "torch.profiler got no records; another tool may be using CUPTI"
        return make_trace([], UNAVAILABLE, reason)
    ran = [e for e in events if e.get("cat") in KINDS and e["cat"] != "cpu_op"]
    launches = {e["args"]["correlation"] for e in calls if re.search("Launch.*Kernel", e["name"])}
    found = launches & {e["args"]["correlation"] for e in ran}
    if found != launches:
        return make_trace(ran, INCOMPLETE, f"{len(found)} records for {len(launches)} launches")
    return make_trace(ran)


def trace(work: Callable[[], None], on_gpu: bool) -> Message:
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CUDA if on_gpu else kinds.CPU]) as profiler:
        # It drops what the GPU's clock, which is not quite the host's, places outside its window.
        time.sleep(0.002)
        work()
        time.sleep(0.002)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        events = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    return read_kernels(events) if on_gpu else read_operators(events)
