"""Traces of the operators that a call makes on the CPU, from torch.profiler."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from ksweep._worker.protocol import Message

# These are the numbers of protocol/trace_codec.cpp.
COMPLETE, INCOMPLETE = 0, 1
OPERATION = 2
MOST_EVENTS = 200_000
TRACED = "ksweep: traced"
#: Autograd's nodes are left out, so that the operators inside them count. A compiled region counts
#: as one operator, since the kernels that it generates are none.
OPERATOR = re.compile(r"(?!autograd::)\w+::\w+|Torch-Compiled Region.*|CompiledFunction(Backward)?")


def make_trace(events: list[Message]) -> Message:
    names: dict[str, int] = {}
    origin = min((event["ts"] for event in events), default=0)
    rows = [
        [
            names.setdefault(event["name"], len(names)),
            OPERATION,
            round((event["ts"] - origin) * 1e3),
            round(event["dur"] * 1e3),
            int(event["tid"]),
            0,
            0,
        ]
        for event in events[:MOST_EVENTS]
    ]
    is_cut = len(events) > MOST_EVENTS
    return {
        "type": "trace",
        "status": INCOMPLETE if is_cut else COMPLETE,
        "reason": f"a trace holds at most {MOST_EVENTS:,} events" if is_cut else "",
        "names": [*names],
        "launches": [[(0, 0, 0), (0, 0, 0), 0, 0]],
        "events": rows,
    }


def trace_operators(prepare: Callable[[], None], work: Callable[[], None]) -> Message:
    """The profiler slows its first operators by tens of microseconds, so `work` is rehearsed."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        for name in ("ksweep: rehearsal", TRACED):
            prepare()
            with torch.profiler.record_function(name):
                work()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        events = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    start = next((e["ts"] for e in events if e.get("name") == TRACED), 0)
    operators = (e for e in events if e.get("cat") == "cpu_op" and OPERATOR.fullmatch(e["name"]))
    return make_trace([e for e in operators if e["ts"] >= start])
