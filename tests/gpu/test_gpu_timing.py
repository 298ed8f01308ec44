"""Each timing method and each profiler, in both workers."""

import shutil

import pytest


def test_doctor_finds_the_timer_and_cupti_sound(ksweep):
    states = dict(line.split()[:2] for line in ksweep("doctor").stdout.splitlines() if line)
    assert (states["timer"], states["CUPTI"], states["NVML"]) == ("ok", "ok", "ok")


@pytest.mark.parametrize("method", ["auto", "events", "graph"])
def test_every_method_serves_every_pass(ksweep, worker, method):
    axes = {"m": 256, "k": 256, "n": 256, "pass_": "fwd,bwd,fwd_bwd", "cache": "warm,cold"}
    ksweep.run("matmul", *worker, "--method", method, "--budget", "50ms", **axes)
    name = "cuda_" + method.replace("auto", "blocked")
    assert ksweep.column("method") == [name, name + "_cold"] * 3, ksweep.column("remarks")
    assert all(ksweep.column("checked"))
    assert all(clock > 0 for clock in ksweep.column("sm_clock_mhz"))


@pytest.mark.parametrize("method", ["auto", "graph"])
def test_work_that_waits_gets_plain_events(ksweep, worker, method):
    ksweep.run("aten::nonzero", "--args", "randn(999)", "--method", method, *worker)
    assert ksweep.column("method") == ["cuda_events"]


def test_a_cell_shares_its_method(ksweep):
    ksweep.run("householder", impl="ksweep,matrix_exp", b=2, d=16, r=4)
    assert ksweep.column("method") == ["cuda_events"] * 2


def test_work_elsewhere_is_found(ksweep):
    setup = "side = torch.cuda.Stream()"
    for stmt, method in (
        ("with torch.cuda.stream(side): torch.cuda._sleep(10**6)", "cuda_synchronized"),
        ("sum(range(1000))", "cuda_events"),
    ):
        ksweep.output = ksweep.directory / method
        ksweep.run(f"--stmt={stmt}", "--setup", setup)
        assert ksweep.column("method") == [method]


def test_a_trace_counts_the_kernels_of_backward_too(ksweep, worker):
    ksweep.run("aten::exp", "--args", "randn(999)", "--trace", *worker, pass_="fwd,bwd,fwd_bwd")
    assert ksweep.column("trace_launches") == [1, 1, 2], ksweep.column("remarks")
    assert "exp" in ksweep.column("trace_top1")[0]


@pytest.mark.skipif(not shutil.which("ncu"), reason="Nsight Compute is not installed")
def test_counters_see_the_traffic_of_one_call(ksweep, worker):
    ksweep.run("aten::neg", "--args", f"randn({2**28})", "--counters", *worker)
    (case,) = ksweep.cases()
    if "denies access" in "".join(case["remarks"]):
        pytest.skip("the driver denies access to the counters")
    assert case["ncu_dram_bytes"] == pytest.approx(2**31, rel=0.1), case["remarks"]
    ksweep("profile", "run", "--with", "ncu")
    assert (ksweep.output / "case-0.ncu-rep").stat().st_size > 0


@pytest.mark.skipif(not shutil.which("nsys"), reason="Nsight Systems is not installed")
def test_nsys_keeps_its_report(ksweep):
    ksweep.run("spin", us=100)
    ksweep("profile", "run", "--with", "nsys")
    assert (ksweep.output / "case-0.nsys-rep").stat().st_size > 0
