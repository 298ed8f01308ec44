"""Arms that have no reference are checked by each other."""

import pytest
from scripts import ran, run_script

HEAD = """
import ctypes, torch, torch.nn.functional as F
from triton.testing import do_bench

def kernel(out, values):
    "Writes where no operator sees it, as Triton or an extension does."
    with torch.utils._python_dispatch._disable_current_modes():
        own = values().detach().to(out.dtype).contiguous()
        ctypes.memmove(out.data_ptr(), own.data_ptr(), own.nbytes)
    return out

class Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        ctx.save_for_backward(x)
        ctx.gain = gain
        return kernel(torch.empty_like(x), lambda: F.gelu(x.float()))

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        exact = lambda: torch.ops.aten.gelu_backward(dy.float(), x.float()) * ctx.gain
        return kernel(dy, exact).clone(), None  # It overwrites its gradient, as many do.

def norm(x, w):
    return x * (x * x).mean(-1, keepdim=True).add(1e-6).rsqrt() * w

def fused_norm(x, w, gain):
    return kernel(torch.empty_like(x), lambda: norm(x.float(), w.float()) * gain)

def backward_alone(y, dy):
    return lambda: y.backward(dy, retain_graph=True)
"""
LOOP = """
for dtype in (torch.float32, torch.bfloat16):
    {shared}
    for arm in {arms}:
        gain = 1.05 if arm == "off" else 1.0
        {own}
        if arm == "torch":
            do_bench({plain})
        else:
            do_bench({custom})
"""
DRAW = "x, w, dy = (torch.randn(*s, dtype=dtype) for s in ((64, 96), (96,), (64, 96)))"
SHARED = "x, w, dy = INPUTS[dtype]; out = torch.zeros_like(x)"
INPUTS = """
shapes = ((64, 96), (96,), (64, 96))
INPUTS = {d: [torch.randn(s, dtype=d) for s in shapes] for d in (torch.float32, torch.bfloat16)}
"""
KINDS = {
    "returned": ("pass", DRAW, "lambda: norm(x, w)", "lambda: fused_norm(x, w, gain)"),
    "a shared buffer": (
        SHARED,
        "pass",
        "lambda: torch.mul(x, w, out=out)",
        "lambda: kernel(out, lambda: x.float() * w * gain) is None",
    ),
    "a buffer for what is returned": (
        SHARED,
        "pass",
        "lambda: x * w",
        "lambda: kernel(out, lambda: x.float() * w * gain) is None",
    ),
    "a shared input in place": (
        SHARED,
        "pass",
        "lambda: x.mul_(w)",
        "lambda: kernel(x, lambda: x.float() * w * gain)",
    ),
    "gradients": (
        "pass",
        DRAW + "; x.requires_grad_()",
        "lambda: F.gelu(x).backward(dy)",
        "lambda: Gelu.apply(x, gain).backward(dy)",
    ),
    "a gradient that is drawn inside": (
        "pass",
        DRAW + "; x.requires_grad_()",
        "lambda: F.gelu(x).backward(torch.randn_like(x))",
        "lambda: Gelu.apply(x, gain).backward(torch.randn_like(x))",
    ),
    "backward alone": (
        "pass",
        DRAW + "; x.requires_grad_()",
        "backward_alone(x * 0.5 * (1 + (x * 0.5**0.5).erf()), dy), grad_to_none=[x]",
        "backward_alone(Gelu.apply(x, gain), dy), grad_to_none=[x]",
    ),
}


def verdict(case):
    if case["outcome"] != "ok" or case["checked"]:
        return "right" if case["outcome"] == "ok" else case["outcome"]
    return "differs" if "differs" in case["doubts"] else "unchecked"


@pytest.mark.parametrize(
    "order", [["torch", "mine", "off"], ["off", "mine", "torch"]], ids=" ".join
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_kernel_is_held_against_the_plain_arm(ksweep, kind, order):
    parts = dict(zip(("shared", "own", "plain", "custom"), KINDS[kind], strict=True))
    start = INPUTS if parts["shared"] == SHARED else ""
    run_script(ksweep, HEAD + start + LOOP.format(arms=order, **parts))
    found = [(case["case"]["arm"], verdict(case)) for case in ran(ksweep)]
    assert found == [(arm, "differs" if arm == "off" else "right") for arm in order] * 2


def verdicts(ksweep, set_up, *calls, flags=(), status=0):
    text = f"{HEAD}\nx, w = torch.randn(64, 96), torch.randn(96)\n{set_up}\n"
    text += "".join(f"arm{i} = do_bench(lambda: {call})\n" for i, call in enumerate(calls))
    run_script(ksweep, text, *flags, status=status)
    return list(map(verdict, ran(ksweep)))


@pytest.mark.parametrize(
    ("set_up", "calls", "expected"),
    [
        ("", ["x.exp()", "x.exp() * 1.05"], ["differs"] * 2),
        ("", ["x.exp()", "x.sin()", "1 / (-x).exp()", "(x - torch.pi / 2).cos()"], ["right"] * 4),
        ("", ["x.exp()", "x.exp()", "x.exp() * 1.05", "x.exp() * 1.05"], ["differs"] * 4),
        ("", ["x.exp()", "x.sum(0)", "w.sum()", "None"], ["unchecked"] * 4),
        ("y = torch.rand(64, 96)", ["x.exp()", "y.exp()"], ["unchecked"] * 2),
        ("", ["fused_norm(x, w, 1)", "fused_norm(x, w, 1.05)"], ["unchecked"] * 2),
        ("", ["F.dropout(x)", "x * (torch.rand_like(x) < 0.5) * 2"], ["unchecked"] * 2),
        (
            "",
            ["x * w", "kernel(torch.empty_like(x)[:63], lambda: x[:63] * w)._base"],
            ["unchecked", "differs"],
        ),
        ("x = torch.ones(4)", ["x * x", "x.relu()"], ["unchecked"] * 2),
        ("t = x.t().contiguous()", ["x @ w", "w @ t"], ["right"] * 2),
        (
            "h = x.bfloat16()",
            [
                "x.softmax(-1)",
                "kernel(torch.empty_like(h), lambda: h.softmax(-1))",
                "kernel(torch.empty_like(h), lambda: 1.05 * h.softmax(-1))",
            ],
            ["right", "right", "differs"],
        ),
        ("", ["x.sort()[0]", "x.topk(96, largest=False)"], ["right"] * 2),
        (
            "c = torch.randn(8, 96)",
            ["(x + c[0], c.mul_(2))[0]", "x + c[0]"],
            ["right", "differs"],
        ),
        (
            "q = x.view(1, 4, 16, 96).bfloat16()",
            ["F.scaled_dot_product_attention(q, q, q)", "(q @ q.mT / 96**0.5).softmax(-1) @ q"],
            ["right"] * 2,
        ),
        ("", ["torch.fft.rfft(x).abs()", "torch.fft.fft(x)[:, :49].abs()"], ["right"] * 2),
        ("", ["x.numpy() ** 2", "torch.from_numpy(x.numpy() ** 2)", "x * x"], ["right"] * 3),
        (
            "bn = torch.nn.BatchNorm1d(96)",
            ["bn(x)", "(x - x.mean(0)) * (x.var(0, correction=0) + 1e-5).rsqrt()"],
            ["right"] * 2,
        ),
    ],
    ids=[
        "two plain arms",
        "two jobs",
        "a shared fault",
        "other shapes",
        "other inputs",
        "no plain arm",
        "dropout",
        "an unwritten row",
        "constant inputs",
        "a transposed copy",
        "a rounded copy",
        "more results",
        "an unwritten input",
        "attention",
        "complex",
        "numpy",
        "running statistics",
    ],
)
def test_verdicts(ksweep, set_up, calls, expected):
    assert verdicts(ksweep, set_up, *calls) == expected


@pytest.mark.parametrize(
    "call",
    [
        "kernel(out[:60], lambda: x[:60] * w) is None",
        "(kernel(out[:60], lambda: x[:60] * w), out)[1]",
        "(torch.mul(x[:60], w, out=out[:60]), out)[1]",
    ],
)
def test_an_answer_that_another_arm_left_in_a_buffer_does_not_count(ksweep, call):
    calls = ["torch.mul(x, w, out=out)", call, "kernel(out, lambda: x * w)"]
    assert verdicts(ksweep, "out = x * w", *calls) == ["right", "differs", "right"]


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for arm in 'ab': do_bench(lambda: x.softmax(dim))", ["right"] * 4),
        ("do_bench(lambda: x.softmax(dim))\n    do_bench(lambda: x.softmax(dim))", ["right"] * 4),
        (
            "for arm in 'ab': do_bench(lambda: x.softmax(dim if arm == 'a' else 0))",
            ["right", "right", "differs", "differs"],
        ),
    ],
)
def test_arms_are_compared_at_the_same_settings(ksweep, loop, expected):
    run_script(ksweep, f"{HEAD}\nx = torch.randn(9, 9)\nfor dim in (0, 1):\n    {loop}\n")
    found = sorted((case["case"]["dim"], verdict(case)) for case in ran(ksweep))
    assert [one for _, one in found] == expected


def test_a_reference_convicts_an_arm_that_reads_nothing_and_must_exist(ksweep):
    calls = ["x.exp()", "torch.zeros_like(x)"]
    assert verdicts(ksweep, "", *calls, flags=["--reference=arm0"], status=1) == ["right", "wrong"]
    result = ksweep.anew().run("--script=bench.py", "--reference=amr0", status=2)
    assert "is none of the script's arms" in result.stderr


def test_a_reference_need_not_be_plain_and_convicts_an_arm_that_forgets_an_input(ksweep):
    calls = ["fused_norm(x, w, 1)", "norm(x, w)", "fused_norm(x, w, 1.05)", "norm(x, 1)"]
    found = verdicts(ksweep, "", *calls, flags=["--reference", "arm0"], status=1)
    assert found == ["unchecked", "right", "wrong", "wrong"]


def test_a_reference_judges_only_the_arms_that_share_its_other_variables(ksweep):
    text = """
x = torch.randn(16, 16)
for causal in (False, True):
    for name, gain in (("mine", 1), ("off", 1.05), ("torch", None)):
        do_bench(lambda: (x.tril() if causal else x.abs()) * (gain or 1.0))
"""
    result = run_script(ksweep, HEAD + text, "--reference", "torch", status=1)
    assert sorted((c["case"]["name"], verdict(c)) for c in ran(ksweep)) == sorted(
        [("mine", "right"), ("off", "wrong"), ("torch", "right")] * 2
    )
    assert "wrong: " not in result.stderr  # Nor was any thought wrong for a while.


def test_the_script_finds_what_its_last_arm_wrote(ksweep):
    text = """
x, out, total = torch.randn(16), torch.zeros(16), torch.zeros(16)
do_bench(lambda: torch.exp(x, out=out))
do_bench(lambda: torch.add(out, out, out=total))
do_bench(lambda: out * 2)
assert torch.equal(out, x.exp()) and torch.equal(total, 2 * out)
"""
    run_script(ksweep, HEAD + text)
    assert list(map(verdict, ran(ksweep))) == ["unchecked", "right", "right"]


STATEMENTS = ["x * x", "y = x.square()", "x.mul_(x)", "x * x * 1.05"]


def run_statements(ksweep, statements, *flags, status=0):
    words = [f"--stmt={text}" for text in statements]
    ksweep.run(*words, "--setup", "x = torch.randn(n)", *flags, n="8,64", status=status)
    return [verdict(case) for case in ksweep.cases() if case["case"]["n"] == 64]


def test_statements_are_compared_and_keep_their_samples(ksweep):
    assert run_statements(ksweep, STATEMENTS[:1]) == ["unchecked"]
    samples = ksweep.column("samples_ms")[0]
    assert run_statements(ksweep, STATEMENTS) == ["right"] * 3 + ["differs"]
    assert ksweep.column("samples_ms")[0] == samples
    assert all(ksweep.column("samples_ms"))


def test_a_statement_can_be_the_reference_in_every_replicate(ksweep):
    flags = ["--reference", "x * x", "--replicates", "2"]
    assert run_statements(ksweep, STATEMENTS, *flags, status=1) == ["right"] * 3 + ["wrong"]
    assert "unknown statement 'x'" in ksweep.refusal(
        "run", "--stmt=x + 1", "--stmt=1 + x", "--reference=x"
    )
