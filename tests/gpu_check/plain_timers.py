"""Times timed_kernels.py in a plain Python process, and writes the figures to a JSON file."""

import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from timed_kernels import KERNELS, timed_kernels
from triton import testing
from verdict_lines import IS_SIMULATED, attempt

SAMPLING_MS = 0.2 if IS_SIMULATED else 200
PROFILED_CALLS = 3 if IS_SIMULATED else 40


def do_bench(call):
    return testing.do_bench(call, warmup=SAMPLING_MS / 4, rep=SAMPLING_MS, return_mode="median")


def do_bench_cudagraph(call):
    """It replays its graph ten times."""
    return testing.do_bench_cudagraph(call, rep=SAMPLING_MS / 10, return_mode="median")


def sustained(call):
    """The last third of two seconds without a pause, by when power and heat have had their say."""
    times = testing.do_bench_cudagraph(call, rep=SAMPLING_MS, return_mode="all")
    return statistics.median(times[-3:])


def _activity(call, margin):
    """The profiler drops what the GPU's clock places outside its window, so that has margins."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        time.sleep(margin)
        for _ in range(PROFILED_CALLS):
            call()
        torch.cuda.synchronize()
        time.sleep(margin)
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text(), strict=False)["traceEvents"]
    return [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]


def _profile(call):
    """The kernels, copies and memsets of each of several calls."""
    for margin in (0.005, 0.1, 1):
        if len(ran := _activity(call, margin)) >= PROFILED_CALLS:
            break
    ran.sort(key=lambda event: event["ts"])
    each = round(len(ran) / PROFILED_CALLS)
    assert each > 0, "torch.profiler saw no kernel"
    # From the end, since the profiler may miss what comes just after it starts.
    return [ran[end - each : end] for end in range(len(ran), each - 1, -each)]


def profiler(call):
    return statistics.median(sum(event["dur"] for event in one) for one in _profile(call)) / 1e3


def kernels(call):
    return Counter(event["name"] for event in _profile(call)[0] if event["cat"] == "kernel")


def main(path):
    figures = {name: {} for name in KERNELS}
    # The profiler comes last, since it can slow the launches that follow it.
    for timers in ((do_bench, do_bench_cudagraph, sustained), (profiler, kernels)):
        for name, own in figures.items():
            call = attempt(f"making {name}", timed_kernels, name)
            if call is None or attempt(f"calling {name}", call) is None:
                continue
            for timer in timers:
                own[timer.__name__] = attempt(f"{timer.__name__} of {name}", timer, call)
            path.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
