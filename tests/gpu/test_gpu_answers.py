"""Right answers on the device."""

import re
import sys

import pytest
import torch
from product import BUILD, IS_SIMULATED, ROOT, lasting_source


def test_auto_takes_the_gpu(ksweep):
    ksweep.device = "auto"
    assert torch.cuda.get_device_name(0) in ksweep.run("matmul").stdout
    assert set(ksweep.column("method")) == {"cuda_blocked"}


def test_the_fused_and_the_wy_impl_are_right_in_every_pass(ksweep):
    impls = "fused,wy"
    ksweep.run("householder", impl=impls, pass_="fwd,bwd,fwd_bwd", b="1,8", d="16,200", r="4,16")
    found = [(c["outcome"], c["checked"], c["method"][:5]) for c in ksweep.cases()]
    assert found == [("ok", True, "cuda_")] * 48


def test_the_sweep_in_the_manual_is_ok_and_checked(ksweep):
    page = (ROOT / "docs/contributing/simulated-gpu.md").read_text().replace("\\\n", "")
    ksweep(*re.search(r"simulated-gpu build/bin/ksweep (run .*)", page)[1].split())
    ksweep.output = ksweep.directory / "runs/hh"
    assert [(case["outcome"], case["checked"]) for case in ksweep.cases()] == [("ok", True)] * 72


def test_a_captured_model_is_replayed(ksweep):
    ksweep.write(
        "model.py",
        "import ksweep, torch\n"
        "from torch import nn\n"
        "def net(device):\n"
        "    layers = nn.Conv2d(3, 8, 3), nn.GELU(), nn.Flatten(), nn.Linear(8 * 36, 10)\n"
        "    x = torch.randn(4, 3, 8, 8, device=device)\n"
        "    return ksweep.Workload(nn.Sequential(*layers).to(device), (x,))\n",
    )
    ksweep("capture", "model.py", "--device", "cuda", "-o", "net.ops")
    ksweep.run("net.ops")
    found = {c["case"]["op"]: (c["outcome"], c["checked"]) for c in ksweep.cases()}
    assert found["aten::convolution"] == found["aten::addmm"] == ("ok", True), found


def test_every_householder_impl_is_right(ksweep):
    # The host runs each thread of our kernels in turn.
    sizes = {"b": 2, "d": 70} if IS_SIMULATED else {"b": "1,16", "d": "70,300"}
    impls = "ksweep,ksweep_tau,wy,sequential,aten,matrix_exp"
    axes = {"pass_": "fwd,bwd,fwd_bwd", "dtype": "float32,float64", "r": "1,70"}
    ksweep.run("householder", impl=impls, **axes, **sizes)
    assert {(case["outcome"], case["checked"]) for case in ksweep.cases()} == {("ok", True)}


def test_the_fused_kernels_are_one_launch_each_and_can_be_captured(ksweep):
    batch = 3 if IS_SIMULATED else 300
    axes = {"b": f"1,{batch}", "d": "4,33,64,4096", "r": "1,4,33", "dtype": "float32,float64"}
    ksweep.run("householder", "--method", "graph", "--trace", impl="fused", pass_="fwd_bwd", **axes)
    cases = [case for case in ksweep.cases() if case["outcome"] != "skipped"]
    assert {(c["outcome"], c["checked"], c["method"]) for c in cases} == {
        ("ok", True, "cuda_graph")
    }
    assert max(case["case"]["r"] for case in cases if case["case"]["d"] == 4096) == 4
    for number, selection in enumerate(("b=1,d=4,r=1", f"b={batch},d=64,r=33")):
        ksweep("profile", "run", "--case", f"{selection},dtype=float32", "-o", f"{number}.json")
        assert (ksweep.directory / f"{number}.json").read_text().count("fused_householder") == 2


def test_every_householder_kernel_is_right_and_can_be_captured(ksweep):
    axes = {"b": 2, "d": "7,900", "r": 7, "dtype": "float32,float64", "pass_": "fwd_bwd"}
    paths = BUILD / "tests/householder_paths.so"
    ksweep.run(paths, "--method", "graph", path="registers,shared,streamed,wy32", **axes)
    found = [(c["outcome"], c["checked"], c["method"]) for c in ksweep.cases() if c["time_ms"]]
    assert found == [("ok", True, "cuda_graph")] * 14


@pytest.mark.parametrize(
    ("d", "r", "most"),
    [(16, 8, 10), (64, 16, 10), (8192, 8, 12), (2048, 128, 45), (1024, 1024, 110)],
)
def test_the_householder_product_takes_few_launches(ksweep, simulate, d, r, most):
    """On hardware, cuBLAS may split a product into several."""
    ksweep.run("householder", "--trace", "--samples", "1", pass_="fwd_bwd", b=1, d=d, r=r)
    (case,) = ksweep.cases()
    assert case["checked"] and 2 < case["trace_launches"] <= most


def test_the_cuda_example_is_right(ksweep):
    ksweep.run(ROOT / "scenarios/examples/saxpy.cu", n="1,1000")
    assert {(case["outcome"], case["checked"]) for case in ksweep.cases()} == {("ok", True)}


def test_tf32_is_an_axis_in_both_languages(ksweep, hardware):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no TF32")
    for flags in ([], ["--env", f"ours={sys.executable}"]):
        ksweep.output = ksweep.directory / str(len(flags))
        ksweep.run("matmul", *flags, m=512, k=512, n=512, tf32="on,off")
        rounded, exact = ksweep.column("error")
        assert rounded > 30 * exact


def test_tf32_off_holds_whatever_the_file_has_set(ksweep):
    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("this PyTorch has only the older switches")
    (ksweep.directory / "rounding.py").write_text(
        "import torch, ksweep\n"
        "from torch.backends import cuda, cudnn\n"
        "torch.backends.fp32_precision = cudnn.fp32_precision = 'tf32'\n"
        "def f():\n"
        "    on = sum(b.fp32_precision == 'tf32' for b in (cuda.matmul, cudnn.conv, cudnn.rnn))\n"
        "    return ksweep.Workload(int, metrics={'on': on})\n"
    )
    ksweep.run("rounding.py", tf32="off,on")
    assert ksweep.column("on") == [0, 3]


def test_a_cuda_function_is_an_impl(ksweep):
    source = lasting_source(
        "neg.cu",
        """#include <ATen/ops/empty_like.h>
        #include <c10/cuda/CUDAStream.h>
        namespace {
        __global__ void saxpy(long n, float a, const float* x, const float* y, float* out) {
          const long i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) out[i] = a * x[i] + y[i];
        }
        }
        at::Tensor neg(const at::Tensor& x) {
          at::Tensor out = at::empty_like(x);
          saxpy<<<(x.numel() + 127) / 128, 128, 0, c10::cuda::getCurrentCUDAStream()>>>(
              x.numel(), -2, x.data_ptr<float>(), x.data_ptr<float>(), out.data_ptr<float>());
          return out;
        }""",
    )
    ksweep.run("aten::neg", "--args", "randn(1000)", "--impl", f"mine={source}")
    found = [(c["outcome"], c["checked"], c["method"][:5]) for c in ksweep.cases()]
    assert found == [("ok", True, "cuda_")] * 2


WHOLE_EFFECT = """
import itertools, ksweep, torch
def effects(fault, device):
    calls = itertools.count()
    def run(x, cache):
        wide = x.as_strided((8, 21), x.stride())
        if fault != "effect": cache[0] = x[0]
        if fault == "write": wide[3, 20] = 0
        total = (wide if fault == "read" else x).sum(1)
        return total * 2 if fault == "first" and next(calls) == 0 else total
    def reference(x, cache):
        cache[0] = x[0]
        return x.sum(1)
    padded = torch.zeros(8, 32, device=device)
    padded[:, :20] = torch.randn(8, 20, device=device)
    return ksweep.Workload(run, (padded[:, :20], torch.randn(4, 20, device=device)), reference)
"""


def test_effects_guards_and_the_first_call_are_checked_on_the_gpu(ksweep):
    ksweep.run(ksweep.write("s.py", WHOLE_EFFECT), fault="none,effect,first,write,read", status=1)
    failed = [
        [s["name"] for s in steps if s["result"] == "failed"]
        for steps in ksweep.column("check_steps")
    ]
    assert failed == [[], ["answer"], ["first call"], ["guards"], ["guards"]]
    assert {"name": "guards", "result": "passed", "reason": ""} in ksweep.column("check_steps")[0]
    *_, write, read = ksweep.column("evidence")
    assert "outside input 0, at offset 116" in write and "outside input 0, at offset 20" in read


def test_our_exponential_is_captured_in_a_graph_unless_it_takes_cublas(ksweep):
    ksweep.run(
        "matrix_exp",
        "--method",
        "graph",
        "--trace",
        impl="ksweep",
        pass_="fwd_bwd",
        b=2,
        d="3,6,65",
    )
    assert ksweep.column("checked") == [True] * 3
    assert ksweep.column("method") == ["cuda_graph", "cuda_graph", "cuda_events"]
    # The scenario's own operators make the other nine.
    assert ksweep.column("trace_launches")[:2] == [11, 11]
