"""Holds ksweep's timing methods against each other, on work whose time is known."""

import json
import subprocess
import sys

from runs import BUILD, only_ok, sweep
from verdict_lines import IS_SIMULATED, attempt, say_time

BUDGET = ("--budget", "5ms" if IS_SIMULATED else "300ms")
SETUP = "x = torch.eye(512, device='cuda') * 3"
PROFILED = f"""
import torch
{SETUP}
torch.matrix_exp(x)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    for _ in range(20):
        torch.matrix_exp(x)
    torch.cuda.synchronize()
on_gpu = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
print(sum(event.time_range.elapsed_us() for event in on_gpu) / 20e3)
"""


def spin(method):
    for case in only_ok(
        sweep(f"spin-{method}", "spin", "--trace", "--method", method, *BUDGET, us=100)
    ):
        ratio = case["time_ms"] / case["trace_kernel_ms"]
        what = f"a 100 us kernel, {case['method']} / its time in a trace"
        say_time(what, f"{ratio:.3f}", "within 2%", abs(ratio - 1) <= 0.02)


def streams(method):
    modes = "current,forked,joined,stream_0,unjoined"
    work = BUILD / "tests/gpu_work.so"
    alone, *others = sweep(f"streams-{method}", work, "--method", method, *BUDGET, mode=modes)
    if not only_ok([alone]):
        return
    ratios = {c["case"]["mode"]: c["time_ms"] / alone["time_ms"] for c in only_ok(others)}
    what = f"--method {method}, a kernel on another stream / one on the timed stream"
    each = ", ".join(f"{mode} {ratio:.3f}" for mode, ratio in ratios.items())
    say_time(what, each, "0.95 to 1.25", all(0.95 <= ratio <= 1.25 for ratio in ratios.values()))


def work_that_waits():
    their_ms = json.loads(subprocess.check_output([sys.executable, "-c", PROFILED]).split()[-1])
    flags = ("--setup", SETUP, "--method", "cupti", *BUDGET)
    for case in only_ok(sweep("waits", "--stmt=torch.matrix_exp(x)", *flags)):
        ratio = case["time_ms"] / their_ms
        what = "matrix_exp, cuda_cupti / its kernels and copies in torch.profiler"
        say_time(what, f"{ratio:.3f}", "within 5%", abs(ratio - 1) <= 0.05)


if __name__ == "__main__":
    for figure in (spin, streams):
        for name in ("auto", "graph", "cupti"):
            attempt(f"{figure.__name__} by --method {name}", figure, name)
    attempt("work that waits", work_that_waits)
