"""ksweep run scenarios/examples/profiler_overhead.py --isolate -o runs/profiler

A profiler can slow its process for good, so give each case its own with --isolate.
"""

import warnings

import ksweep
import torch


def steps(x: torch.Tensor) -> torch.Tensor:
    for _ in range(64):
        x = torch.tanh(x @ x.mT @ x / x.size(0))
    return x


@ksweep.scenario(mode=["eager", "traced"], profiler=[False, True], n=[4, 64])
def profiler_overhead(mode: str, profiler: bool, n: int, device: torch.device) -> ksweep.Workload:
    """Small operators with and without torch.profiler, whose starting and stopping count"""
    x = torch.eye(n, device=device) * n**0.5 * 2 + torch.rand(n, n, device=device) / n
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        work = torch.jit.trace(steps, x) if mode == "traced" else steps
    for _ in range(3):  # TorchScript optimises a graph over its first few calls.
        work(x)

    def profiled(x: torch.Tensor) -> torch.Tensor:
        with torch.profiler.profile():
            return work(x)

    return ksweep.Workload(run=profiled if profiler else work, inputs=(x,), reference=steps)
