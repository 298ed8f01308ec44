"""KernelBench problems, and the code that --impl adds to a scenario."""

import json

import pytest
from product import lasting_source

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


def test_a_problems_input_that_is_given_twice_stays_one_in_every_dtype(ksweep):
    problem = """import torch
class Model(torch.nn.Module):
    def forward(self, query, key):
        assert query is key
        return query * key
def get_inputs(): return [torch.rand(16)] * 2
def get_init_inputs(): return []"""
    ksweep.run(ksweep.write("problem.py", problem), dtype="float32,bfloat16")
    assert ksweep.column("checked") == [True, True]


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
        ("matmul", "mine.py", "NAME=FILE"),
        ("matmul", "a=absent.py", "no file absent.py"),
        ("matmul", "a,b=mine.py", "start with a letter"),
        ("matmul", "aten=mine.py", "choose another"),
        ("householder", "a=mine.py", "leave it out"),
    ],
)
def test_an_impl_that_cannot_be_added_is_refused(ksweep, what, flag, says):
    save(ksweep, mine="def f(x): return x")
    assert says in ksweep.refusal(*ksweep.arguments(what, "--impl", flag))


SCALE = """
#include <ATen/core/Tensor.h>
#include "factor.h"
// at::Tensor in_a_comment(at::Tensor x) { return x; }
static at::Tensor helper(const at::Tensor& x) { return x.mul(factor); }
namespace mine {
at::Tensor scale(const at::Tensor& x, int by) { return helper(x).mul(by); }
}
"""


def test_a_cpp_function_races_python_and_its_own_earlier_copy(ksweep):
    ksweep.env["XDG_CACHE_HOME"] = str(ksweep.directory / "cache")
    for folder, factor in (("new", 1), ("old", 2)):
        ksweep.write(f"{folder}/scale.cpp", SCALE)
        ksweep.write(f"{folder}/factor.h", f"const int factor = {factor};")
    ksweep.write("broken.cpp", "at::Tensor f(at::Tensor x) { oops }\n#include <absent.h>")
    files = {"new": "new/scale.cpp", "old": "old/scale.cpp", "bad": "broken.cpp"}
    what = ["aten::mul.Scalar", "--args", "randn(8), other=3"]
    what += [f"--impl={name}={file}" for name, file in files.items()]
    ksweep.run(*what, status=1)
    good = {("aten", "ok", True), ("new", "ok", True)}
    assert outcomes(ksweep) == good | {("old", "wrong", True), ("bad", "error", False)}
    assert "broken.cpp did not compile" in ksweep.column("evidence")[-1]

    libraries = {p: p.stat().st_mtime_ns for p in ksweep.directory.glob("cache/**/*.so")}
    ksweep.run(*what, status=1)
    assert libraries == {p: p.stat().st_mtime_ns for p in ksweep.directory.glob("cache/**/*.so")}

    save(ksweep, python="def f(x, other): return x * other")
    flags = ("--compare", "impl", "--replicates", "2", "--max-replicates", "2")
    ksweep.anew().run(*what[:4], "--impl=py=python.py", *flags)
    ksweep("compare", ksweep.output, "-o", "pairs.json")
    pairs = json.loads((ksweep.directory / "pairs.json").read_text())["pairs"]
    assert [(p["arm"], p["replicates"], p["note"]) for p in pairs] == [
        ("new", 2, ""),
        ("py", 2, ""),
    ]

    ksweep.write("new/factor.h", "const int factor = 5;")
    refusal = ksweep.run(*what[:4], "--impl=py=python.py", *flags, status=2).stderr
    assert "new/factor.h has changed" in refusal


def test_an_extension_joins_a_cpp_scenario_as_it_is(ksweep):
    source = lasting_source(
        "exp.cpp",
        """#include <Python.h>
        #include <torch/extension.h>
        extern "C" PyObject* PyInit_other() { return PyModule_New("other"); }
        torch::Tensor forward(torch::Tensor x) { return torch::matrix_exp(x - x.mT()); }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward, py::arg("x")); }""",
    )
    ksweep.run("matrix_exp", "--impl", f"mine={source}", b=1, d=4)
    assert ("mine", "ok", True) in outcomes(ksweep)


def test_a_cpp_file_of_several_functions_needs_a_name(ksweep):
    ksweep.write(
        "k.cpp",
        "at::Tensor f(at::Tensor x) { return x; }\nat::Tensor g(at::Tensor x) { return x; }",
    )
    assert "with one of f, g" in ksweep.refusal(*ksweep.arguments("matmul", "--impl", "a=k.cpp"))
    assert "no function h" in ksweep.refusal(*ksweep.arguments("matmul", "--impl", "a=k.cpp:h"))
