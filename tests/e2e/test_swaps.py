"""--swap races a model against itself with some of its modules and operators replaced."""

import subprocess
import sys

import pytest
from product import BUILD, ROOT

MODELS = f"{ROOT}/tests/support/small_models.py"
HEAD = "import ksweep, torch\nfrom torch import nn\nfrom torch.nn import functional as F\n"
RIGHT = {
    "method": """
class RMSNorm(nn.Module):
    def forward(self, x):
        return F.rms_norm(x, x.shape[-1:], self.weight, self.eps)
""",
    "constructor": """
class Fused(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.gain, self.epsilon = nn.Parameter(torch.zeros(width)), eps

    def forward(self, x):
        return F.rms_norm(x, x.shape[-1:], self.gain, self.epsilon)

RMSNorm = Fused
""",
    "wrapper": """
class MLP(nn.Module):
    def __init__(self, original):
        super().__init__()
        self.inner = original

    def forward(self, x):
        if x.dtype == torch.float32 and x.sum() > 0:
            return self.inner(x)
        up = self.inner.up(x)
        return self.inner.down(up * up.sigmoid())
""",
    "operators": """
def silu(x):
    return x / (1 + torch.exp(-x))

def linear(x, weight, bias=None):
    if bias is None:
        raise ksweep.Skip("it has no bias")
    return F.linear(x, weight) + bias
""",
}
NO_WEIGHT = "def RMSNorm(self, x): return F.rms_norm(x, x.shape[-1:], None, self.eps)\n"
NO_WEIGHT_GRADIENT = NO_WEIGHT.replace("None", "self.weight.detach()")
WRONG_BACKWARD = "def silu_backward(grad, x): return grad * x.sigmoid()\n"


def swapped(ksweep, scenario, files, *flags, status=0, **axes):
    """Each impl's case, from one replicate."""
    swaps = [
        f"--swap={name}={ksweep.write(f'{name}.py', HEAD + text)}" for name, text in files.items()
    ]
    once = ("--replicates", "1", "--max-replicates", "1")
    ksweep.run(f"{MODELS}:{scenario}", *swaps, *once, *flags, status=status, **axes)
    return {case["case"]["impl"]: case for case in ksweep.cases()}


@pytest.mark.parametrize(
    ("scenario", "axes"),
    [("module", {"pass_": "fwd_bwd"}), ("shared", {"pass_": "fwd"}), ("step", {})],
)
def test_each_form_of_a_right_replacement_is_checked(ksweep, scenario, axes):
    cases = swapped(ksweep, scenario, RIGHT, **axes)
    assert [(c["outcome"], c["checked"]) for c in cases.values()] == [("ok", True)] * 5
    assert "it swaps RMSNorm in 4 modules" in cases["constructor"]["remarks"]
    assert "it swaps the operator linear, the operator silu" in cases["operators"]["remarks"]


@pytest.mark.parametrize("scenario", ["module", "shared"])
def test_the_first_replacement_to_go_wrong_is_named(ksweep, scenario):
    files = {
        "no_weight": RIGHT["operators"] + NO_WEIGHT,
        "one_place": NO_WEIGHT.replace("None, self.eps", "self.weight, 1e-6"),
        "operator": RIGHT["method"] + "def silu(x): return x.relu()\n",
        # The check's own arithmetic must not go through a replacement.
        "arithmetic": "def mul(a, b): return a + b\n",
    }
    cases = swapped(ksweep, scenario, files, status=1)
    assert [case["evidence"].partition(":")[0] for case in cases.values()] == [
        "",
        "RMSNorm went wrong first, at the module 0.norm",
        "RMSNorm went wrong first, at the module 2.norm or before",
        "silu went wrong first",
        "mul went wrong first",
    ]
    assert [case["outcome"] for case in cases.values()] == ["ok"] + ["wrong"] * 4


@pytest.mark.parametrize(("scenario", "axes"), [("shared", {"pass_": "fwd_bwd"}), ("step", {})])
def test_a_wrong_gradient_is_found(ksweep, scenario, axes):
    files = {"detached": NO_WEIGHT_GRADIENT, "backward": WRONG_BACKWARD}
    cases = swapped(ksweep, scenario, files, status=1, **axes)
    assert [case["outcome"] for case in cases.values()] == ["ok", "wrong", "wrong"]
    assert cases["detached"]["evidence"].startswith(
        "RMSNorm went wrong first, at the module 0.norm"
    )
    assert scenario != "step" or "0.norm.weight.grad" in cases["detached"]["evidence"]
    assert cases["backward"]["evidence"].startswith("silu_backward went wrong first")


def test_a_swap_inside_the_optimizer_is_unchecked(ksweep):
    case = swapped(ksweep, "step", {"idle": "def addcdiv_(*_, **__): pass"}, impl="idle")["idle"]
    assert (case["outcome"], case["checked"]) == ("ok", False)
    assert "the optimizer calls addcdiv_" in case["evidence"]


@pytest.mark.parametrize("form", ["method", "constructor"])
def test_a_compiled_model_is_compiled_once_and_stays_one_graph(ksweep, form):
    ksweep.write("fused.py", HEAD + RIGHT[form])
    flags = ["--swap", "mine=fused.py", "--samples", "1"]
    ksweep.run(f"{MODELS}:compiled", *flags, impl="mine")
    assert ksweep.column("checked") == [True]
    # The second is the reference's.
    graphs = (ksweep.directory / "graphs").read_text().splitlines()
    assert [line.count("rms_norm") for line in graphs[:2]] == [4, 0]


def test_rounding_in_bfloat16_is_not_taken_for_a_fault(ksweep):
    cases = swapped(
        ksweep, "module", {"right": RIGHT["method"], "bad": NO_WEIGHT}, status=1, dtype="bfloat16"
    )
    assert [(c["outcome"], c["checked"]) for c in cases.values()][1:] == [
        ("ok", True),
        ("wrong", True),
    ]


def test_a_swap_that_cannot_be_judged_is_an_error_with_a_remedy(ksweep):
    files = {
        "slip": RIGHT["method"].replace("RMSNorm(nn", "RmsNorm(nn") + "def gelu(x): return x\n",
        "arguments": RIGHT["constructor"].replace("width, eps)", "config)"),
        "weights": RIGHT["constructor"].replace("zeros(width)", "zeros(width + 1)"),
        "writes": "def RMSNorm(self, x):\n    self.weight.data.zero_()\n    return x * 0\n",
    }
    cases = swapped(ksweep, "shared", files, status=1)
    assert [case["outcome"] for case in cases.values()] == ["ok"] + ["error"] * 4
    assert "RmsNorm replaced nothing (near it: RMSNorm); gelu replaced" in cases["slip"]["evidence"]
    assert (
        "Its module classes: Block, Linear, MLP, RMSNorm, Sequential" in cases["slip"]["evidence"]
    )
    assert "cannot be built with the original's arguments" in cases["arguments"]["evidence"]
    assert "match none of the original's: gain" in cases["weights"]["evidence"]
    assert "the weights of a replaced module have changed" in cases["writes"]["evidence"]


def test_swap_is_refused_where_there_is_no_model(ksweep):
    ksweep.write("m.ops", "aten::relu(randn(4))")
    ksweep.write("f.py", "")
    assert "write --impl" in ksweep.refusal("run", "m.ops", "--swap", "mine=f.py")
    assert "must be NAME=FILE.py" in ksweep.refusal("run", MODELS, "--swap", "f.py")
    assert "there is no file g.py" in ksweep.refusal("run", MODELS, "--swap", "mine=g.py")


def test_classes_and_functions_are_swapped_from_python(ksweep):
    text = f"""{HEAD}{RIGHT["method"]}
data = ksweep.run(
    "{MODELS}:module", swap={{"mine": [RMSNorm], "bad": {{"silu": torch.relu}}}},
    device="cpu", budget="1ms", replicates=1, max_replicates=1,
)
print(*data.outcome.values.ravel(), *data.checked.values.ravel())
"""
    env = ksweep.env | {"PYTHONPATH": str(BUILD / "lib/ksweep/python")}
    printed = subprocess.check_output(
        [sys.executable, ksweep.write("t.py", text)], env=env, text=True
    )
    assert printed.split() == ["ok", "ok", "wrong", "True", "True", "True"]
