"""Cases under compute-sanitizer. On the simulated GPU, a stand-in sees writes past allocations."""

import os
import shlex
import subprocess

import pytest
from product import BUILD, IS_SIMULATED, ROOT

OVERRUN = """
import torch

class Longer:
    def __init__(self, x, by):
        shape, data = (len(x) + by,), (x.data_ptr(), False)
        self.__cuda_array_interface__ = dict(shape=shape, typestr="<f4", data=data, version=2)

def fill(past):
    def run():
        out = torch.empty(1001, device="cuda")
        torch.as_tensor(Longer(out, past), device="cuda").fill_(1)
        return out
    return run
"""
SHAPES = {"registers": (7, 7), "shared": (70, 7), "streamed": (900, 7), "wy64": (90, 40)}


@pytest.fixture(autouse=True)
def sanitizer(ksweep):
    if IS_SIMULATED:
        ksweep.env["PATH"] = f"{ROOT}/tests/support/stand_in_nsight:{os.environ['PATH']}"
    ksweep.env["PATH"] += ":/usr/local/cuda/bin"


def test_memcheck_finds_an_overrun_of_one_element(ksweep):
    ksweep.env["PYTORCH_CUDA_ALLOC_CONF"] = "max_split_size_mb:64"
    ksweep.run(ksweep.write("overrun.py", OVERRUN), past="0,1")
    assert ksweep.column("outcome") == ["ok", "ok"]  # PyTorch's allocator has hidden it.
    profile = ("profile", "run", "--with", "memcheck", "--case")
    assert "ERROR SUMMARY: 0 errors" in ksweep(*profile, "past=0").stdout
    assert "Invalid __global__ write" in ksweep(*profile, "past=1", status=1).stdout
    assert "Invalid __global__ write" in (ksweep.output / "case-1.memcheck.txt").read_text()


@pytest.mark.parametrize("path", SHAPES)
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_our_kernels_are_clean(ksweep, tool, path, request):
    if tool != "memcheck":
        request.getfixturevalue("hardware")
    d, r = SHAPES[path]
    ksweep.run(BUILD / "tests/householder_paths.so", path=path, pass_="fwd_bwd", b=3, d=d, r=r)
    command = shlex.split(ksweep("profile", "run", "--with", tool, "--dry-run").stdout)
    if tool in ("racecheck", "synccheck"):  # cuBLAS's kernels are not ours to judge.
        command.insert(command.index("--tool"), "--kernel-name=kns=householder")
    run = subprocess.run(
        command, cwd=ksweep.directory, env=ksweep.env, capture_output=True, text=True
    )
    report = (ksweep.output / f"case-0.{tool}.txt").read_text()
    assert run.returncode == 0 and "SUMMARY: 0 " in report, report + run.stderr
