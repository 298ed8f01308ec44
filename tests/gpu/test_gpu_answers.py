"""Right answers on the device."""

import sys

import pytest
import torch
from product import ROOT


def test_auto_takes_the_gpu(ksweep):
    ksweep.device = "auto"
    assert torch.cuda.get_device_name(0) in ksweep.run("matmul").stdout
    assert set(ksweep.column("method")) == {"cuda_blocked"}


def test_every_householder_impl_is_right(ksweep):
    ksweep.run(
        "householder",
        impl="ksweep,wy,sequential,aten,matrix_exp",
        pass_="fwd,bwd,fwd_bwd",
        dtype="float32,float64",
        b="1,16",
        d="70,300",
        r="1,70",
    )
    assert {(case["outcome"], case["checked"]) for case in ksweep.cases()} == {("ok", True)}


def test_the_cuda_example_is_right(ksweep):
    ksweep.run(ROOT / "scenarios/examples/saxpy.cu", n="1,1000")
    assert {(case["outcome"], case["checked"]) for case in ksweep.cases()} == {("ok", True)}


def test_tf32_is_an_axis_in_both_workers(ksweep):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no TF32")
    for flags in ([], ["--env", f"ours={sys.executable}"]):
        ksweep.output = ksweep.directory / str(len(flags))
        ksweep.run("matmul", *flags, m=512, k=512, n=512, tf32="on,off")
        rounded, exact = ksweep.column("error")
        assert rounded > 30 * exact
