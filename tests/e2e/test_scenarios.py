"""The built-in scenarios, and pruning on real data."""

import itertools
import math
import os
import subprocess

import pytest
import torch
from product import BUILD, ROOT

EVERYTHING = {"pass_": "fwd,bwd,fwd_bwd", "dtype": "float32,float64"}
P100_SWEEP = os.environ.get("KSWEEP_P100_SWEEP")


@pytest.mark.parametrize(
    ("scenario", "axes"),
    [
        (
            "householder",
            {
                "impl": "ksweep,ksweep_tau,fused,wy,sequential,aten,matrix_exp,ksweep_exp",
                "b": 3,
                "d": "40,70",
                "r": "1,40",
            },
        ),
        ("matrix_exp", {"impl": "aten,ksweep,plain", "b": "1,3", "d": "1,2,40"}),
        ("matmul", {"m": "1,33", "k": "1,300", "n": "1,7"}),
    ],
)
def test_every_impl_pass_and_dtype_is_checked(ksweep, scenario, axes):
    ksweep.run(scenario, **EVERYTHING, **axes)
    assert {(case["outcome"], case["checked"]) for case in ksweep.cases()} == {("ok", True)}
    assert all(f"\n{name.rstrip('_')} " in ksweep("list", scenario).stdout for name in axes)


def test_the_compiled_rival_of_the_gpu_benchmark_is_right(ksweep):
    ksweep.run(ROOT / "tests/bench/compiled_wy.py", backend="aot_eager")
    assert [(case["outcome"], case["checked"]) for case in ksweep.cases()] == [("ok", True)]


def test_the_full_spec_at_a_small_size(ksweep):
    output = ksweep.run("householder-full", "--prune", b="1,2", d="1..4:x2", r="1..4:x2").stdout
    assert "108 cases: 48 ok, 60 skipped" in output
    assert ksweep.journal()[0]["settings"]["timeout_ns"] == 600 * 10**9


@pytest.mark.skipif(not P100_SWEEP, reason="KSWEEP_P100_SWEEP names no benchmark_fwdbwd.pth")
def test_pruning_the_p100_sweep_infers_most_failures_and_no_success():
    truth = {}
    for series, times in enumerate(torch.load(P100_SWEEP)["tensors"][::2]):
        for b, d, r in itertools.product(*map(range, times.shape)):
            if r <= d:
                outcome = {-math.inf: "oom", math.inf: "timeout"}.get(times[b, d, r].item(), "ok")
                truth[f"{series} {2**b} {2**d} {2**r}"] = outcome
    lines = "".join(f"{case} {outcome}\n" for case, outcome in truth.items())
    output = subprocess.check_output([BUILD / "tests/prune_replay"], input=lines, text=True)
    inferred = [line.rsplit(" ", 1)[0] for line in output.splitlines()]
    assert len(truth) == 6528
    assert sum(outcome != "ok" for outcome in truth.values()) == 2158
    assert len(inferred) == 2032
    assert all(truth[case] != "ok" for case in inferred)
