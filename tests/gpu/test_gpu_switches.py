"""PyTorch behaves under ksweep as it does outside it, and the results say how that was."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from product import FAULTS, ROOT

STATE = ROOT / "tests/support/torch_state.py"
CONVOLUTION = ("aten::conv2d", "--args", "randn(2, 16, 16, 16), randn(16, 16, 3, 3)")
WORK = """
import ksweep, torch, torch.nn.functional as F

def rounded(x):
    return (x.view(torch.int32) & -8192).view(torch.float32)

def by_hand(x, w):
    return (w.flatten(1) @ F.unfold(x, 3)).unflatten(-1, (14, 14))

KINDS = {
    "convolution": (F.conv2d, F.conv2d),
    "own_convolution": (lambda x, w: by_hand(rounded(x), rounded(w)), F.conv2d),
    "own_reference": (F.conv2d, by_hand),
    "wrong_convolution": (lambda x, w: F.conv2d(x, w) * 1.05, F.conv2d),
    "product": (lambda x, w: rounded(x) @ rounded(x), lambda x, w: x @ x),
    "elementwise": (lambda x, w: rounded(x) * 3, lambda x, w: x * 3),
}

@ksweep.scenario(kind=list(KINDS))
def work(kind, device):
    inputs = torch.randn(2, 16, 16, 16, device=device), torch.randn(16, 16, 3, 3, device=device)
    return ksweep.Workload(KINDS[kind][0], inputs, KINDS[kind][1])
"""


@pytest.fixture(autouse=True)
def with_tf32(on_the_gpu):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no TF32")


def heading_of(result):
    return result.stdout.splitlines()[0]


def test_a_plain_process_and_every_case_of_a_worker_agree(ksweep):
    ksweep.env["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # Then it is this process that names ptxas.
    ksweep.env["TORCHINDUCTOR_FORCE_DISABLE_CACHES"] = "1"
    plain = [sys.executable, STATE, "plain.json"]
    subprocess.run(plain, cwd=ksweep.directory, env=ksweep.env, check=True)
    ksweep.run(f"{STATE}:states", "--timeout", "5min", turn="1,2,3")
    outside, first, third = (
        json.loads((ksweep.directory / f"{name}.json").read_text()) for name in ("plain", 1, 3)
    )
    assert len(outside) > 100 and outside["_get_cudnn_allow_tf32"] == "True"
    assert first["pid"] == third["pid"]
    for state in (first, third):
        assert {name: state.get(name) for name in outside} == outside


def test_a_case_that_ranks_the_back_ends_of_attention_leaves_no_trace(ksweep):
    """Its context would put back the order from before PyTorch's first choice."""
    script = """import contextlib, ksweep, torch
from torch.nn.attention import SDPBackend, sdpa_kernel
def f(ranks):
    q = torch.empty(8, 32, 4096, 128, device="cuda", dtype=torch.bfloat16)
    order = [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION]
    with sdpa_kernel(order, set_priority=True) if ranks else contextlib.nullcontext():
        return ksweep.Workload(int, metrics=dict(backend=torch._fused_sdp_choice(q, q, q)))
"""
    ksweep.run(ksweep.write("s.py", script), ranks=0)
    (alone,) = ksweep.column("backend")
    ksweep.anew().run("s.py", ranks="1,0")
    assert ksweep.column("backend") == [0, alone]


def test_attention_costs_a_cpp_scenario_no_process(ksweep):
    ksweep.run(FAULTS, mode="choose_attention,pass", figure="pid")
    assert len(set(ksweep.column("error"))) == 1


def test_cudnn_may_use_tf32_and_cublas_may_not(ksweep, worker):
    assert heading_of(ksweep.run(*CONVOLUTION, *worker)).endswith("caches, TF32 in cuDNN only")
    (default,) = ksweep.cases()
    assert "TF32" not in heading_of(ksweep.anew().run(*CONVOLUTION, *worker, tf32="on,off"))
    on, off = ksweep.cases()
    assert default["checked"] and on["checked"] and off["checked"]
    assert default["error"] == on["error"] > 30 * off["error"]
    assert not any("TF32" in str(case["remarks"]) for case in (default, on, off))


@pytest.mark.parametrize(
    ("line", "heading", "right"),
    [
        ("", "TF32 in cuDNN only", 3),
        ("torch.set_float32_matmul_precision('high')", "TF32 in cuBLAS and cuDNN", 4),
        ("torch.backends.cudnn.allow_tf32 = False", "TF32 off", 2),
        pytest.param(
            "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
            "TF32 in cuDNN's RNNs only",
            2,
            marks=pytest.mark.skipif(torch.__version__ < "2.9", reason="it came with PyTorch 2.9"),
        ),
    ],
)
def test_only_work_that_can_have_used_tf32_is_allowed_its_precision(ksweep, line, heading, right):
    result = ksweep.run(ksweep.write("work.py", WORK + line), status=1)
    assert heading_of(result).endswith(heading)
    passed = {c["case"]["kind"] for c in ksweep.cases() if c["outcome"] == "ok" and c["checked"]}
    assert passed == set(["convolution", "own_reference", "own_convolution", "product"][:right])


def test_a_gpu_that_is_told_to_ignore_tf32_gets_no_allowance(ksweep):
    ksweep.env["NVIDIA_TF32_OVERRIDE"] = "0"
    result = ksweep.run(ksweep.write("work.py", WORK), kind="own_convolution", status=1)
    assert heading_of(result).endswith("TF32 off")


def test_a_case_that_changes_the_switches_says_so(ksweep):
    setup = "x = torch.ones(9, device=device)\n"
    setup += (
        "if n == 2: torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True"
    )
    ksweep.run("--stmt=-x", "--setup", setup, n="1,2,3")
    remark = "it runs with TF32 in cuBLAS and cuDNN, cudnn.benchmark"
    assert ksweep.column("remarks") == [[], [remark], []]


def test_a_case_that_belies_its_axis_has_a_doubt(ksweep):
    def mislabelled():
        return ["mislabelled" in doubts for doubts in ksweep.column("doubts")]

    ksweep.run("--stmt=1", "--setup=torch.backends.cuda.matmul.allow_tf32 = True", tf32="off,on")
    assert mislabelled() == [True, False]
    assert "mislabelled" in ksweep("replay", "run", "--case", "tf32=off").stdout
    ksweep.env["NVIDIA_TF32_OVERRIDE"] = "0"
    ksweep.anew().run("--stmt=1", tf32="off,on")
    assert mislabelled() == [False, True]


def arithmetic_of(ksweep):
    return [record["arithmetic"] for record in ksweep.timed()]


def test_a_rate_is_set_against_the_peak_of_its_arithmetic(ksweep, worker):
    ksweep.run(*CONVOLUTION, *worker, autocast="off,float16")
    assert arithmetic_of(ksweep) == ["tf32", "float16"]
    ksweep.anew().run("matmul", *worker, m=8, k=8, n=8, autocast="off,bfloat16")
    assert arithmetic_of(ksweep) == ["float32", "bfloat16"]


def test_no_run_grows_by_tf32_from_the_defaults(ksweep):
    ksweep.run(*CONVOLUTION)
    for value in ("on", "off"):
        refusal = ksweep.refusal(*ksweep.arguments(*CONVOLUTION, tf32=value))
        assert "axis tf32 was unset" in refusal


def test_a_run_from_when_tf32_was_off_keeps_its_labels(ksweep):
    for name in ("gpu", "gpu-grown", "gpu-python"):
        shutil.copytree(ROOT / "tests/fixtures/format-1" / name, ksweep.directory / name)
    assert heading_of(ksweep("show", "gpu")).endswith("TF32 off")
    assert heading_of(ksweep("show", "gpu-python")).endswith("unless the scenario turned it on")
    ksweep.output = ksweep.directory / "gpu-grown"
    assert {(c["case"]["tf32"], c["outcome"]) for c in ksweep.cases()} == {
        (False, "ok"),
        (True, "ok"),
    }

    ksweep.output = ksweep.directory / "gpu"
    shape = {"m": 8, "k": 8, "n": 8}
    assert "--again" in ksweep.refusal(*ksweep.arguments("matmul", **shape | {"m": 16}))
    change = "the old run had TF32 off, and the new one has TF32 in cuDNN only"
    assert change in ksweep.run("matmul", "--again", **shape).stdout
    assert change in "".join(vars(ksweep("compare", "gpu"))[s] for s in ("stdout", "stderr"))
    ksweep.anew().run("matmul", tf32="off", **shape)
    same = ksweep("compare", "gpu/versions/1", ksweep.output)
    assert "the old run had" not in same.stdout + same.stderr
