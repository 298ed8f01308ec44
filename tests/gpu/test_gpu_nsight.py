"""Counters, and the reports of Nsight's tools."""

import os
import shutil

import pytest
from product import ROOT


def test_a_counter_becomes_a_column(ksweep, worker, simulate):
    ksweep.env["PATH"] = f"{ROOT}/tests/support/stand_in_nsight:{os.environ['PATH']}"
    counters = ("--counter=lts__t_sector_hit_rate.pct", "--counter=launch__registers_per_thread")
    ksweep.run("aten::neg", "--args", "randn(9)", *counters, *worker)
    (case,) = ksweep.cases()
    assert case["ncu_lts__t_sector_hit_rate.pct"] == 80, case["remarks"]
    assert (case["ncu_launch__registers_per_thread"], case["ncu_dram_bytes"]) == (64, 1_000_024)


@pytest.mark.skipif(not shutil.which("ncu"), reason="Nsight Compute is not installed")
def test_counters_see_the_traffic_of_one_call(ksweep, worker, hardware):
    counter = "--counter=dram__bytes_read.sum"
    ksweep.run("aten::neg", "--args", f"randn({2**28})", counter, *worker)
    (case,) = ksweep.cases()
    if "denies access" in "".join(case["remarks"]):
        pytest.skip("the driver denies access to the counters")
    assert case["ncu_dram_bytes"] == pytest.approx(2**31, rel=0.1), case["remarks"]
    assert case["ncu_dram__bytes_read.sum"] == pytest.approx(2**30, rel=0.1)
    ksweep("profile", "run", "--with", "ncu")
    assert (ksweep.output / "case-0.ncu-rep").stat().st_size > 0


@pytest.mark.skipif(not shutil.which("nsys"), reason="Nsight Systems is not installed")
def test_nsys_keeps_its_report(ksweep, hardware):
    ksweep.run("spin", us=100)
    ksweep("profile", "run", "--with", "nsys")
    assert (ksweep.output / "case-0.nsys-rep").stat().st_size > 0
