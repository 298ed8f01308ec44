"""Every command of docs/reference/workloads.md, at a small size."""

import importlib.util
import re
import shlex
import sys

import pytest
from product import ROOT

PAGE = re.sub(
    r"=\$(OLD|NEW)",
    f"={shlex.quote(sys.executable)}",
    (ROOT / "docs/reference/workloads.md").read_text(),
)
COMMANDS = [shlex.split(line) for line in re.findall(r"`ksweep (run .*?)`", PAGE)]
SMALL = {
    "householder-full": "-a b=2 -a d=4 -a r=2",
    "matrix_exp": "-a b=2 -a d=4",
    "blas": "-a n=7,16",
    "eig.py": "-a n=10,40",
    "jacobian.py": "-a n=8",
    "profiler_overhead.py": "-a n=4",
    "tensor_product.py": "-a batch=16 -a channels=2 --timeout 10min",
    "index_and_query.py": "-a keys=5000",
    "softmax.py": "-a n=33",
    "outside_kernel.py": "-a d=8 -a r=4",
}
UNCHECKED = ("--setup", "dispatch-overhead.toml")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[-1])
def test_it_runs_and_is_checked(ksweep, command):
    name = command[1].rpartition("/")[2]
    if name == "outside_kernel.py" and not importlib.util.find_spec("torch_householder"):
        pytest.skip("torch-householder is not installed")
    ksweep.env["KSWEEP_PYTHON"] = sys.executable
    (ksweep.directory / "scenarios").symlink_to(ROOT / "scenarios")
    if "--fuzz" in command:
        command[command.index("--fuzz") + 1] = "2"
    flags = ["--budget", "1ms", "--device", "cpu", "--replicates", "1"]
    stdout = ksweep(*command, *shlex.split(SMALL.get(name, "")), *flags).stdout
    assert ("A ratio is" in stdout) == ("--env" in command or "--compare" in command)
    assert "inputs differ" not in stdout
    ksweep.output = ksweep.directory / command[-1]
    cases = [case for case in ksweep.cases() if case["outcome"] != "skipped"]
    assert {(case["outcome"], case["checked"]) for case in cases} == {("ok", name not in UNCHECKED)}
    if name == "index_and_query.py":
        rates = {c["case"]["bits_per_key"]: c["false_positive_rate"] for c in cases}
        assert rates[8] == pytest.approx(0.6185**8, rel=0.5)
        assert rates[16] < rates[8] / 5


def test_the_page_covers_everything_that_ships():
    named = {command[1].rpartition("/")[2].removesuffix(".toml") for command in COMMANDS}
    shipped = {path.name.removesuffix(".toml") for path in ROOT.glob("scenarios/*/*.*")}
    assert shipped - named == {
        "fused_norm.py",
        "householder-demo",
        "language_model.py",
        "saxpy.cu",
        "tiled_matmul.cpp",
        "triton_matmul.py",
        "triton_row_sums.py",
    }
