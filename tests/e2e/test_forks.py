"""Workers that are forked from a server, and work in C++ inside them."""

import json
import shutil
import subprocess

import pytest
from product import FAULTS, KSWEEP

SCENARIO = """
import ksweep, os

calls = []

def mine(n, impl):
    calls.append(n)
    server = int(open(f"/proc/{os.getppid()}/stat").read().split()[3])
    with open("seen.txt", "a") as file:
        print(os.getpid(), server, hash("text"), len(calls), file=file)
    return int
"""


@pytest.fixture(autouse=True)
def _start_as_for_users(ksweep):
    del ksweep.env["WARM_PYTHONS"]


def seen(ksweep):
    """The pids of the workers and their servers, the hashes of a text, and the counts of calls."""
    rows = map(str.split, (ksweep.directory / "seen.txt").read_text().splitlines())
    return [set(column) for column in zip(*rows, strict=True)]


def test_isolated_cases_share_a_server_and_nothing_of_the_users(ksweep):
    ksweep.run(ksweep.write("s.py", SCENARIO), "--isolate", n="1..4", impl="a")
    workers, servers, _, counts = seen(ksweep)
    assert (len(workers), len(servers), counts) == (4, 1, {"1"})


def test_each_replicate_has_a_new_server_which_its_arms_share(ksweep):
    ksweep.env.pop("PYTHONHASHSEED", None)
    flags = ("--compare", "impl", "--replicates", 3, "--max-replicates", 3)
    ksweep.run(ksweep.write("s.py", SCENARIO), *flags, n=1, impl="a,b")
    workers, servers, hashes, _ = seen(ksweep)
    assert (len(workers), len(servers), len(hashes)) == (6, 3, 3)


def test_a_server_that_dies_as_it_starts_gives_its_last_words(ksweep):
    python = ksweep.write("python", "#!/bin/sh\necho no such library >&2\nexit 9\n")
    python.chmod(0o755)
    said = ksweep("run", "--stmt=1", "--env", f"e={python}", status=2).stderr
    assert "exited with status 9" in said and "no such library" in said


@pytest.mark.skipif(not shutil.which("gdb"), reason="there is no gdb")
def test_gdb_stops_in_the_kernel_with_no_python_above_the_timer(ksweep):
    ksweep.run(FAULTS, mode="pass")
    commands = ["set breakpoint pending on", "break at::_ops::mul_Scalar::call", "run", "backtrace"]
    words = ["gdb", "-batch", "-nx", *(f"-ex={one}" for one in commands)]
    result = subprocess.run(
        [*words, "--args", "env", KSWEEP, "replay", ksweep.output], capture_output=True, text=True
    )
    if "ptrace" in result.stderr:
        pytest.skip("this machine lets no debugger attach")
    frames = [line for line in result.stdout.splitlines() if line.startswith("#")]
    timer = next(i for i, frame in enumerate(frames) if "ksweep_timer.so" in frame)
    assert any("faults.so" in frame for frame in frames[:timer]), frames
    assert not any("Py" in frame or "ffi" in frame for frame in frames[:timer]), frames


def test_an_operator_is_called_from_cpp_unless_an_impl_is_in_python(ksweep):
    def caller(*flags):
        ksweep.anew().run("aten::add_", "--args", "randn(8), randn(8), alpha=2", *flags)
        assert all(ksweep.column("checked"))
        return json.loads(ksweep.export("run.json").read_text())["meta"]["provenance"][
            "called_from"
        ]

    ksweep.write(
        "k.cpp",
        "#include <ATen/core/Tensor.h>\n"
        "void add(at::Tensor a, at::Tensor b, float alpha) { a.add_(b, alpha); }",
    )
    ksweep.write("k.py", "def add(a, b, alpha): a.add_(b, alpha=alpha)")
    assert caller("--impl", "k=k.cpp", "-a", "pass=fwd,fwd_bwd", "--check", "strict") == "C++"
    assert caller("--impl", "k=k.py") == "Python"
