"""KernelBench problems, and the code that --impl adds to a scenario."""

import pytest

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.layer = torch.nn.Linear(features, features)

    def forward(self, x):
        assert x.shape == shape and max(shape) < 100
        return self.layer(x).tanh()

batch_size, features = 4096, 2 * 4096
shape = (batch_size, features)

def get_inputs(): return [torch.rand(*shape)]
def get_init_inputs(): return [features]
"""
SOLUTION = """
import torch

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        torch.randn(3)
        self.other = torch.nn.Linear(features, features)

    def forward(self, x):
        return (x @ self.other.weight.T + self.other.bias).tanh()
"""


def save(ksweep, **files):
    for name, text in files.items():
        (ksweep.directory / f"{name}.py").write_text(text)
    return [word for name in list(files)[1:] for word in ("--impl", f"{name}={name}.py")]


def outcomes(ksweep):
    return {(case["case"]["impl"], case["outcome"], case["checked"]) for case in ksweep.cases()}


def test_solutions_get_the_problems_sizes_and_weights(ksweep):
    scaled, broken = (
        SOLUTION.replace("tanh()", "tanh() * 1.05"),
        "import torch\ntorch.Tensor.tanh = 0\nimport nowhere",
    )
    impls = save(ksweep, problem=PROBLEM, broken=broken, right=SOLUTION, scaled=scaled)
    axes = {"batch_size": "4,8", "features": 16, "dtype": "float32,bfloat16", "pass": "fwd,bwd"}
    ksweep.run("problem.py", *impls, **axes, status=1)
    expected = {("model", "ok", True), ("right", "ok", True), ("scaled", "wrong", True)}
    assert outcomes(ksweep) == expected | {("broken", "error", False)}
    assert "nowhere" in "".join(ksweep.column("evidence"))

    ksweep("replay", ksweep.output, "--case", "impl=right,batch_size=4,dtype=float32,pass=fwd")
    (ksweep.directory / "right.py").write_text(scaled)
    assert ksweep.refusal(*ksweep.arguments("problem.py", *impls, **axes))


@pytest.mark.parametrize(
    ("what", "own"),
    [
        (["plain.py"], "original"),
        (["several.py"], "first"),
        (["aten::neg", "--args", "randn(8)"], "aten"),
    ],
)
def test_a_function_joins_any_scenario_or_operator(ksweep, what, own):
    plain = "import ksweep, torch\n"
    plain += "def f(): return ksweep.Workload(torch.neg, (torch.randn(8),), torch.neg)"
    several = plain.replace("def", "@ksweep.scenario(impl=['first'])\ndef").replace(
        "(torch.neg", "({'first': torch.neg}"
    )
    save(ksweep, plain=plain, several=several, mine="def good(x): return -x\ndef bad(x): return x")
    ksweep.run(*what, "--impl", "good=mine.py", "--impl", "other=mine.py:bad", status=1)
    assert outcomes(ksweep) == {(own, "ok", True), ("good", "ok", True), ("other", "wrong", True)}


@pytest.mark.parametrize(
    ("what", "flag", "says"),
    [
        ("matmul", "mine.py", "NAME=FILE.py"),
        ("matmul", "a=absent.py", "no file absent.py"),
        ("matmul", "a,b=mine.py", "start with a letter"),
        ("matmul", "aten=mine.py", "choose another"),
        ("householder", "a=mine.py", "leave it out"),
    ],
)
def test_an_impl_that_cannot_be_added_is_refused(ksweep, what, flag, says):
    save(ksweep, mine="def f(x): return x")
    assert says in ksweep.refusal(*ksweep.arguments(what, "--impl", flag))
