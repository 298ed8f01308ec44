"""A benchmark as Triton's users write it: report_script.py FILE SIZE... saves its times as JSON."""

import json
import sys
from pathlib import Path

import torch
import triton

ARMS = {
    "softmax": lambda x: x.softmax(-1),
    "by_hand": lambda x: (e := (x - x.amax(-1, keepdim=True)).exp()) / e.sum(-1, keepdim=True),
}
times = {}


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["n"],
        x_vals=[int(size) for size in sys.argv[2:]],
        line_arg="arm",
        line_vals=list(ARMS),
        line_names=list(ARMS),
        plot_name="",
        args={},
    )
)
def benchmark(n, arm):
    x = torch.randn(n, n, device="cuda")
    ms = times[f"n={n},arm={arm}"] = triton.testing.do_bench(
        lambda: ARMS[arm](x),
        rep=200 if n > 64 else 1,
        warmup=25 if n > 64 else 1,
        return_mode="median",
    )
    return ms


benchmark.run()
Path(sys.argv[1]).write_text(json.dumps(times))
