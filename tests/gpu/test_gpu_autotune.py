"""`tune --over autotune` with Triton's compiler."""

import os

import pytest

WORK = """
import os, time, ksweep, torch, triton, triton.language as tl

def note(cache_hit, **_):
    with open(os.open("compilers", os.O_WRONLY | os.O_CREAT | os.O_APPEND), "a") as file:
        print("cached" if cache_hit else os.nice(0), file=file)
    if not cache_hit and os.nice(0) < 19:
        time.sleep(5)  # So that the others get their turn, however busy the cores are.

triton.knobs.compilation.listener = note

def bench(call, quantiles):
    return [1.0] * 3

@triton.autotune([triton.Config({"BLOCK": 32 << i}) for i in range(4)], key=[], do_bench=bench)
@triton.jit
def copy(x, y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i))

def run(x):
    y = x.clone()  # On the simulated GPU, the kernel itself writes nothing.
    copy[lambda meta: (len(x) // meta["BLOCK"],)](x, y)
    return y

@ksweep.scenario
def work(device):
    x = torch.randn(256, device=device)
    return ksweep.Workload(run=run, inputs=(x,), reference=torch.clone)
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="no core is spare")
def test_other_processes_compile_the_coming_configurations(ksweep):
    ksweep.write("work.py", WORK)
    ksweep.env["TRITON_CACHE_DIR"] = str(ksweep.directory / "cache")
    flags = ["--over=autotune", "--replicates=2", "--max-replicates=2"]
    ksweep("tune", *ksweep.arguments("work.py", *flags)[1:])
    assert ksweep.column("outcome") == ["ok"] * 4
    assert "19" in (ksweep.directory / "compilers").read_text().split()
    assert ksweep.processes() == []
