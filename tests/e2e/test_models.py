"""From a model to its operators, and back to what a kernel saves of it."""

import gzip
import json
import math
import re
from collections import Counter

import pytest
import torch
from product import ROOT
from torch.utils.flop_counter import FlopCounterMode

MODEL = """
import ksweep, torch
from torch.nn import functional as F

class Tiny(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table = torch.nn.Embedding(50, width)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(width, width) for _ in range(3))
        self.table.weight.data.normal_()

    def forward(self, tokens):
        x = self.table(tokens)
        assert (tokens < 40).all()  # A branch on values, as in real models' masks.
        for layer in self.layers:
            heads = layer(x).unflatten(-1, (2, -1)).transpose(1, 2)
            x = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
            x = x.transpose(1, 2).flatten(2)
        return F.cross_entropy(x.flatten(0, 1), tokens.flatten() % 7)

def tiny(device, width=16):
    tokens = torch.arange(10, 34, device=device).view(2, 12)
    return ksweep.Workload(Tiny(width).to(device), tokens)
"""
STEP = """
import torch

def step(device):
    model = torch.nn.Linear(4, 3)
    optimizer = torch.optim.AdamW(model.parameters())

    def run():
        torch.nn.functional.cross_entropy(model(torch.randn(2, 4)), torch.tensor([1, 2])).backward()
        optimizer.step()

    return run
"""
KERNELS = """
import ksweep
from math import sqrt

def addmm(bias, a, b):
    if len(a) == 1:
        raise ksweep.Skip("too thin")
    return a @ b + bias
"""


def calls(path):
    lines = [line.partition("  phase=")[0] for line in path.read_text().splitlines()]
    return [" ".join(line.split()) for line in lines if not line.startswith(("#", "between:"))]


def by_op(ksweep):
    return {case["case"]["op"].removeprefix("aten::"): case for case in ksweep.cases()}


def test_a_model_is_captured_alike_on_meta_and_replayed_whole(ksweep):
    ksweep.write("model.py", MODEL)
    for device, width in (("cpu", 16), ("meta", 2**20)):  # Whose weights would take 12 TiB.
        flags = ["-a", "pass=fwd_bwd", "-a", f"width={width}", "--device", device]
        ksweep("capture", "model.py:tiny", *flags, "-o", f"{device}.ops")
    real, meta = (calls(ksweep.directory / name) for name in ("cpu.ops", "meta.ops"))
    assert "1 float32 fwd aten::embedding(randn(50, 16), randint(10, 34, 2, 12))" in real
    assert re.fullmatch(
        r".*\(randn\(50, 1048576, reuse_mib=\d+\), randint\(10, 34, 2, 12\)\)", meta[0]
    )
    product = "aten::addmm(randn(16), randn(24, 16), randn(16, 16, strides=[1, 16]))"
    assert f"3 float32 fwd {product}" in real
    for lines in (real, meta):
        attention = [line.split()[:3] for line in lines if "aten::scaled_dot_product" in line]
        assert attention == [["3", "float32", "fwd"], ["3", "float32", "bwd"]]

    shown = ksweep.run("cpu.ops").stdout
    cases = ksweep.cases()
    assert ksweep.column("outcome") == ["ok"] * len(real)
    # Integers are checked in another layout, which a view cannot take.
    unchecked = [case["case"] for case in cases if not case["checked"]]
    assert [(case["op"], case["dtype"]) for case in unchecked] == [("aten::view", "int64")]
    times = {c["case"]["case"]: c["time_ms"] * c["case"]["calls"] for c in cases}
    rows = [int(line.split()[0]) for line in shown.splitlines() if " aten::" in line]
    assert rows == sorted(times, key=times.get, reverse=True)
    number, unit = shown.split("Total: ")[1].split(",")[0].split()
    total = float(number) * {"us": 1e-3, "ms": 1}[unit]
    assert total == pytest.approx(sum(times.values()), rel=0.006)

    ksweep.write("cpu.ops", real[0] + " phase=forward module=Tiny")
    assert "cpu.ops has changed" in ksweep.refusal(*ksweep.arguments("cpu.ops"))


def test_a_training_step_is_captured_on_meta(ksweep):
    ksweep.write("step.py", STEP)
    ksweep("capture", "step.py", "--device", "meta", "-o", "step.ops")
    text = (ksweep.directory / "step.ops").read_text()
    assert "aten::addcdiv_(randn(3, 4)" in text
    assert "randint(1, 3, 2)" in text


def origins(ksweep, operator):
    """The phases and the innermost two modules of its calls, with their counts."""
    found = Counter()
    for line in (ksweep.directory / "m.ops").read_text().splitlines():
        if f" aten::{operator}(" in line:
            words = dict(word.split("=") for word in line.rpartition(")")[2].split())
            modules = "/".join(words.get("module", "").split("/")[-2:])
            found[words["phase"], modules] += int(line.split()[0])
    return found


@pytest.mark.parametrize("recomputes", ["", "plain", "reentrant"])
def test_each_call_has_its_module_and_its_phase(ksweep, recomputes):
    axes = ["-a", f"recomputes={recomputes}"] * bool(recomputes)
    ksweep("capture", f"{ROOT}/tests/support/small_models.py:step", *axes, "-o", "m.ops")
    again = {("backward", "Block/MLP"): 4} if recomputes else {}
    assert origins(ksweep, "silu") == {("forward", "Block/MLP"): 4} | again
    assert origins(ksweep, "silu_backward") == {("backward", "Block/MLP"): 4}
    assert origins(ksweep, "mm")["backward", "MLP/Linear"] >= 16
    assert origins(ksweep, "div.Scalar") == {("backward", "Block/RMSNorm"): 3}
    assert origins(ksweep, "sin") == {("backward", ""): 1}
    assert origins(ksweep, "addcdiv_") == {("optimizer", "Adam"): 16}
    assert origins(ksweep, "_foreach_clamp_min_.Scalar") == {("optimizer", ""): 1}


def test_time_is_totalled_by_module_and_by_phase(ksweep):
    ksweep.write(
        "m.ops",
        """
        3 aten::relu(randn(8))  phase=forward module=Net/Block/Block
        2 aten::neg(randn(8))  phase=backward module=Net/Block/<b>  # A comment.
        5 aten::neg(randn(8))  phase=optimizer
    """,
    )
    shown = ksweep.run("m.ops").stdout
    inner, bold, loose = (case["time_ms"] * case["case"]["calls"] for case in ksweep.cases())
    rows = {line.split()[0]: line.split() for line in shown.splitlines() if line}

    def shares(name):
        return [float(word[:-1]) / 100 for word in rows[name] if word.endswith("%")]

    total = inner + bold + loose
    assert shares("Block") == pytest.approx([(inner + bold) / total, inner / total], abs=0.006)
    assert shares("Net") == shares("Block")[:1]
    assert shares("(no") == pytest.approx([loose / total] * 2, abs=0.006)
    assert shares("backward") == pytest.approx([bold / total], abs=0.006)
    assert shown.index("\nmodule ") < shown.index("\nphase ") < shown.index("\noperator ")
    ksweep("plot", "run", "-o", "report.html")
    page = (ksweep.directory / "report.html").read_text()
    assert page.index("By module") < page.index("By phase") < page.index("By operator")
    assert "<td>&lt;b&gt;</td>" in page


UNSEEN = """
import ctypes, numpy, torch, triton, triton.language as tl

@triton.jit
def double(x, N: tl.constexpr):
    places = x + tl.arange(0, N)
    tl.store(places, 2 * tl.load(places))

def model():
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.allow_tf32 = False
    torch.use_deterministic_algorithms(True)
    x = torch.randn(4, 4)

    def run():
        for _ in range(3):
            double[(1,)](x, 16)
        numpy.zeros(4)
        copy = torch.empty(4, 4)
        ctypes.memmove(copy.data_ptr(), x.data_ptr(), 64)
        return copy @ x

    return run
"""


def test_a_capture_keeps_the_settings_and_counts_what_it_cannot_see(ksweep):
    ksweep.env["TRITON_INTERPRET"] = "1"
    ksweep.write("unseen.py", UNSEEN)
    said = ksweep("capture", "unseen.py:model", "-o", "m.ops").stderr
    lacks = "3 Triton launches and 2 calls of code outside any operator"
    assert lacks in said
    settings = "cudnn.allow_tf32=false deterministic=true float32_matmul_precision=high"
    assert calls(ksweep.directory / "m.ops")[0] == f"settings: {settings}"
    shown = ksweep.run("m.ops").stdout
    assert set(by_op(ksweep)) == {"empty.memory_format", "mm"}
    assert "deterministic algorithms" in shown
    assert f"It lacks the model's {lacks}" in shown


def test_a_total_says_what_the_model_took_between_its_operators(ksweep):
    ksweep.write(
        "m.py",
        "import time, torch\n"
        "def f(): return lambda: (torch.ones(1), time.sleep(0.05), torch.ones(1))",
    )
    ksweep("capture", "m.py", "-o", "m.ops")
    (between_us,) = re.findall(r"between: (\d+)us", (ksweep.directory / "m.ops").read_text())
    assert int(between_us) >= 50_000
    ksweep.write("m.ops", "between: 7s\naten::ones([1])\naten::zeros([1])")
    assert "It lacks the 7.0 s that the model took between" in ksweep.run("m.ops").stdout
    assert "between" not in ksweep.anew().run("m.ops", op="ones").stdout


def test_an_impl_does_not_change_how_the_other_operators_are_called(ksweep):
    ksweep.write("m.ops", "aten::t(randn(8, 8))\naten::addmm(randn(8), randn(8, 8), randn(8, 8))")
    ksweep.write("fused.py", KERNELS)
    callers = []
    for flags in ([], ["--impl", "mine=fused.py", "--replicates", "1", "--max-replicates", "1"]):
        ksweep.anew().run("m.ops", *flags)
        callers.append(ksweep.journal()[0]["provenance"]["called_from"])
    assert callers == ["Python"] * 2


def test_a_total_says_how_much_of_a_traces_kernel_time_it_lacks(ksweep):
    def event(category, name, start, length, **args):
        return {
            "cat": category,
            "name": name,
            "pid": 1,
            "tid": 1,
            "ts": start,
            "dur": length,
            "args": args,
        }

    def launched(start, kernel_us):
        launch = event("cuda_runtime", "cudaLaunchKernel", start, 1, correlation=start)
        return [event("kernel", "k", 999, kernel_us, correlation=start) | {"tid": 7}, launch]

    types = {"Input type": ["float", "Scalar", "long int", "float", "", "Scalar"]}
    types["Concrete Inputs"] = ["", "0", "", "", "", "True"]
    events = [
        event("cpu_op", "aten::relu", 0, 10, **{"Input type": ["float"], "Input Dims": [[4]]}),
        event("cpu_op", "aten::scatter_reduce", 20, 10, **types, **{"Input Dims": [[4], []] * 3}),
        *launched(5, 25),
        *launched(25, 15),
        *launched(40, 60),
    ]
    ksweep.write("t.json", json.dumps({"traceEvents": events}))
    assert "It lacks 75% of the trace's kernel time" in ksweep.run("t.json").stdout
    assert by_op(ksweep)["scatter_reduce"]["evidence"].startswith("the file lacks its reduce,")


def test_capture_says_what_it_cannot_do(ksweep):
    ksweep.write(
        "m.py", "import torch\ndef f(n=(1, 2)): return lambda: torch.randn(n).sum().item()"
    )
    assert "choose one, as in -a n=1" in ksweep.refusal("capture", "m.py", "-o", "m.ops")
    assert "ends in .ops" in ksweep.refusal("capture", "m.py", "-o", "m.py")
    assert "Python scenario" in ksweep.refusal("capture", "matmul", "-o", "m.ops")
    failed = ksweep("capture", "m.py", "-a", "n=2", "--device", "meta", "-o", "m.ops", status=1)
    assert "capture with --device cpu" in failed.stderr
    assert not (ksweep.directory / "m.ops").exists()


def test_an_impl_replaces_the_operators_that_it_names(ksweep):
    lines = ["9 aten::addmm(randn(8), randn(8, 8), randn(8, 8))", "2 aten::sqrt(randn(64))"]
    ksweep.write("m.ops", "\n".join([*lines, "aten::addmm(randn(8), randn(1, 8), randn(8, 8))"]))
    ksweep.write("fused.py", KERNELS)
    flags = ["--impl", "mine=fused.py", "--replicates", "2", "--max-replicates", "2"]
    assert "It replaces addmm: " in ksweep.run("m.ops", *flags).stdout
    mine = [case for case in ksweep.cases() if case["case"]["impl"] == "mine"]
    assert [c["evidence"] for c in mine] == ["", "the impl has no function sqrt", "too thin"]
    assert mine[0]["checked"]

    ksweep("compare", "run", "-o", "gain.json", "--fail-slower", "100000%")
    (total,) = json.loads((ksweep.directory / "gain.json").read_text())["totals"]
    aten = [case for case in ksweep.cases() if case["case"]["impl"] == "aten"]
    baseline = sum(case["time_ms"] * case["case"]["calls"] for case in aten)
    assert total["baseline_time_ms"] == pytest.approx(baseline)
    assert total["replaced_share"] == pytest.approx(9 * aten[0]["time_ms"] / baseline)
    assert total["low"] < total["ratio"] < total["high"]
    ksweep("plot", "run", "-o", "report.html")
    assert 'alt="m.ops: calls times median time' in (ksweep.directory / "report.html").read_text()


def test_an_impl_must_write_and_copy_as_its_operator_does(ksweep):
    lines = ["aten::relu_(randn(64))", "aten::neg_(randn(64))", "aten::clone(randn(64))"]
    ksweep.write("m.ops", "\n".join(lines))
    functions = ["relu_(x): return x.relu()", "neg_(x): x.mul_(-1)", "clone(x): return x"]
    ksweep.write("k.py", "".join(f"def {text}\n" for text in [*functions, "relu(x): pass"]))
    said = ksweep.run("m.ops", "--impl", "mine=k.py", impl="mine", status=1).stderr
    assert ksweep.column("outcome") == ["wrong", "ok", "ok"]
    assert ["view" in doubts for doubts in ksweep.column("doubts")] == [False, False, True]
    assert "relu is named after no recorded operator, and replaces nothing; did you" in said


LOG = """
Operator: aten.embedding.default
cnt: 2, ((T([3, 8], f16), T([500], i64)), {})
Operator: aten._embedding_bag.default
cnt: 1, ((T([3, 8], f16), T([50], i64), T([7], i64), False, 0, True, T([50], f16)), {})
Operator: aten.gather.default
cnt: 1, ((T([4, 2], f16), 1, T([4, 99], i64)), {})
Operator: aten.scatter.src
cnt: 1, ((T([4, 9], f16), 1, T([4, 9], i64), T([4, 9], f16)), {})
Operator: aten.index_put_.default
cnt: 1, ((T([6, 3], f16), [T([6], i64), T([6], i64)], T([], f16)), {})
Operator: aten.nll_loss_backward.default
cnt: 1, ((T([], f16), T([40, 2], f16), T([40], i64), None, 1, -100, T([], f16)), {})
Operator: aten.max_pool2d_with_indices_backward.default
cnt: 1, ((T([1, 2, 2], f16), T([1, 4, 4], f16), [2], [2], [0], [1], False, T([1, 2, 2], i64)), {})
Operator: aten.sum.SymInt
cnt: 1, ((T([8, 8], f16, stride=(0, 1)), [0], True), {})
Operator: aten.masked_fill.Scalar
cnt: 1, ((T([8, 8], f16, stride=(1, 1)), T([8, 8], b8), -inf), {})
Operator: aten._to_copy.default
cnt: 1, ((T([8], i64),), {'dtype': f16, 'layout': torch.strided, 'device': 'cuda'})
Operator: aten.linalg_cholesky_ex.default
cnt: 1, ((T([8, 8], f16),), {})
Operator: aten.mm.default
cnt: 1, ((T([2, 3], f16), T([4, 5], f16)), {})
Operator: aten.gone.default
cnt: 1, ((T([2], f16),), {})
Operator: aten.from_file.default
cnt: 5, (('made', True, 4), {})
"""


def test_a_log_runs_with_valid_indices_and_skips_the_rest(ksweep, worker):
    ksweep.write("log.txt", LOG)
    shown = ksweep.run("log.txt", *worker, dtype="fp32").stdout
    cases = by_op(ksweep)
    reasons = {op: case["evidence"] for op, case in cases.items() if case["outcome"] == "skipped"}
    assert "cannot be multiplied" in reasons.pop("mm")
    assert reasons == {
        "gone": "this PyTorch has no aten::gone",
        "from_file": "it reads or writes files",
    }
    assert sum(case["checked"] and case["outcome"] == "ok" for case in cases.values()) == 11
    assert "It lacks 3 of 14 cases (21%), with 37% of the calls: 3 skipped." in shown
    assert not (ksweep.directory / "made").exists()


def test_a_real_trace_counts_nothing_twice(ksweep):
    net = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3, padding="same"),
        torch.nn.BatchNorm2d(4),
        torch.nn.MaxPool2d(2),
        torch.nn.Linear(4, 4),
        torch.nn.Linear(4, 4),
    )
    images = torch.randn(2, 3, 8, 8)
    with torch.profiler.profile(record_shapes=True) as profile:
        (net(images) * 2.5).sum().backward()
    profile.export_chrome_trace(str(ksweep.directory / "t.json"))
    packed = gzip.compress((ksweep.directory / "t.json").read_bytes())
    (ksweep.directory / "t.pt.trace.json.gz").write_bytes(packed)
    ksweep.run("t.pt.trace.json.gz")
    assert set(ksweep.column("outcome")) == {"ok"}
    assert by_op(ksweep)["linear"]["case"]["calls"] == 2
    with FlopCounterMode(display=False) as counter:
        net(images).sum().backward()
    assert (
        sum(flops(case) * case["case"]["calls"] for case in ksweep.cases())
        == counter.get_total_flops()
    )


def flops(case):
    return round((case["flops_per_s"] or 0) * case["time_ms"] / 1e3)


def test_products_convolutions_and_attention_are_counted(ksweep):
    attention = (
        "scaled_dot_product_attention(randn(2, 3, 8, 4), randn(2, 3, 6, 4), randn(2, 3, 6, 4)"
    )
    expected = {
        "fwd aten::matmul(randn(2, 1, 3, 4), randn(5, 4, 6))": 2 * 10 * 3 * 4 * 6,
        "bwd aten::linear(randn(2, 3, 4), randn(5, 4), randn(5))": 2 * 2 * 6 * 4 * 5,
        "fwd aten::mv(randn(3, 4), randn(4))": 2 * 12,
        "complex64 aten::mm(randn(3, 4), randn(4, 5))": 8 * 60,
        "fwd aten::conv1d(randn(4, 9), randn(6, 2, 3), None, 2, 1, 2, 2)": 2 * 6 * 4 * 6,
        "fwd aten::conv_transpose2d(randn(1, 2, 5, 5), randn(2, 3, 3, 3), None, 2)": 2 * 50 * 27,
        f"fwd aten::{attention})": 2 * 6 * 48 * 8,
        f"bwd aten::{attention}, is_causal=True)": 2 * 6 * (21 + 12) * 4 * 5,
        "fwd aten::relu(randn(4))": 0,
    }
    ksweep.write("m.ops", "\n".join(expected))
    ksweep.run("m.ops")
    cases = ksweep.cases()
    assert list(map(flops, cases)) == list(expected.values())
    moved = [round(case["bytes_per_s"] * case["time_ms"] / 1e3) for case in (cases[2], cases[5])]
    assert moved == [4 * (12 + 4 + 3), 4 * (50 + 54 + 3 * 11 * 11)]


def test_conv2d_takes_padding_groups_and_channels_last_only_if_given(ksweep):
    sizes = {"n": 1, "c": 4, "h": 8, "w": 8, "out_channels": 4}
    ksweep.run("conv2d", **sizes)
    assert not {"padding", "groups", "channels_last"} & ksweep.cases()[0]["case"].keys()
    assert flops(ksweep.cases()[0]) == 2 * math.prod([4, 4, 9, 6, 6])
    ksweep.anew().run(
        "conv2d", "--replicates", "2", **sizes, padding=1, groups=2, channels_last="on,off"
    )
    assert list(map(flops, ksweep.cases())) == [2 * math.prod([4, 2, 9, 8, 8])] * 2
    assert len({record["inputs"]["layout"] for record in ksweep.timed()}) == 2
