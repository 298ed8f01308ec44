"""One case cannot change the next."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ksweep._worker.global_state import find_setters, may_set_state
from product import BUILD, FAULTS, PYTHON_FAULTS

LEAKS = """
import os, sys, threading, time, ksweep, torch
cuda, cudnn, held = torch.backends.cuda, torch.backends.cudnn, torch.inference_mode()

modules, F = torch.nn.modules.module, torch.nn.functional
hooks = modules._global_forward_hooks

def spin():
    while True: time.sleep(0.01)

# What each does, and how it is seen.
KINDS = {
    "attention": (lambda: cuda.enable_flash_sdp(False), cuda.flash_sdp_enabled),
    "autocast": (torch.autocast("cpu").__enter__, lambda: torch.is_autocast_enabled("cpu")),
    "device": (lambda: torch.set_default_device("meta"), lambda: torch.empty(1).is_meta),
    "anomaly": (lambda: torch.set_anomaly_enabled(True), torch.is_anomaly_enabled),
    "denormal": (lambda: torch.set_flush_denormal(True), lambda: sys.float_info.min / 2 > 0),
    "reduction": (
        lambda: setattr(cuda.matmul, "allow_fp16_reduced_precision_reduction", False),
        lambda: cuda.matmul.allow_fp16_reduced_precision_reduction,
    ),
    "dtype": (lambda: torch.set_default_dtype(torch.half), lambda: torch.empty(1).itemsize),
    "benchmark": (lambda: setattr(cudnn, "benchmark", True), lambda: cudnn.benchmark),
    "deterministic": (
        lambda: torch.use_deterministic_algorithms(True),
        torch.are_deterministic_algorithms_enabled,
    ),
    "directory": (lambda: os.chdir("/"), lambda: os.getcwd() == "/"),
    "variable": (lambda: os.environ.update(LEAK="1"), lambda: "LEAK" in os.environ),
    "thread": (threading.Thread(target=spin, daemon=True).start, threading.active_count),
    "stream": (sys.stdout.close, lambda: sys.stdout.closed),
    "descriptor": (lambda: os.close(0), lambda: os.path.exists("/dev/stdin")),
    "hook": (lambda: modules.register_module_forward_hook(print), lambda: len(hooks)),
    "inference": (held.__enter__, torch.is_inference_mode_enabled),
    "function": (lambda: setattr(F, "gelu", torch.relu), lambda: F.gelu is torch.relu),
    "method": (lambda: setattr(torch.Tensor, "erf", abs), lambda: torch.Tensor.erf is abs),
}

@ksweep.scenario
def leak(kind, step):
    change, see = KINDS[kind]
    if step == 1: change()
    return ksweep.Workload(int, metrics={"seen": see(), "pid": os.getpid()})
"""
PUT_BACK = [
    "attention",
    "autocast",
    "device",
    "anomaly",
    "denormal",
    "reduction",
    "dtype",
    "benchmark",
    "deterministic",
    "directory",
    "variable",
]
NEED_A_FRESH_WORKER = ["thread", "stream", "descriptor", "hook", "inference", "function", "method"]


def test_python_state_is_put_back_or_costs_a_fresh_worker(ksweep):
    (ksweep.directory / "leaks.py").write_text(LEAKS)
    ksweep.run("leaks.py", kind=",".join(PUT_BACK + NEED_A_FRESH_WORKER), step="0,1,2")
    cases = ksweep.cases()
    for before, changed, after in zip(cases[::3], cases[1::3], cases[2::3], strict=True):
        kind = before["case"]["kind"]
        assert before["seen"] == after["seen"] != changed["seen"], kind
        assert (before["pid"] == after["pid"]) == (kind in PUT_BACK), kind


@pytest.mark.parametrize(
    "line, seen",
    [
        ("torch.set_default_dtype(torch.float64)", "torch.empty(1).itemsize == 8"),
        ("torch.backends.cudnn.allow_tf32 = False", "not torch.backends.cudnn.allow_tf32"),
    ],
)
def test_what_an_import_sets_holds_for_every_case_that_imports_it(ksweep, line, seen):
    ksweep.write("library.py", f"import torch\n{line}")
    metrics = f"metrics=dict(seen={seen})"
    body = f"import library\n    return ksweep.Workload(abs, (torch.randn(4),), abs, {metrics})"
    ksweep.write("s.py", f"import ksweep, torch\ndef f(n):\n    {body}")
    ksweep.run("s.py", n="1,2")
    assert ksweep.column("seen") == [1, 1]
    assert "one set of values" not in str(ksweep.column("remarks"))


def test_a_variable_that_a_library_sets_once_is_not_undone(ksweep):
    once = "import os, functools\nset_up = functools.cache(lambda: os.environ.update(ONCE='1'))"
    ksweep.write("site-packages/library.py", once)
    ksweep.env["PYTHONPATH"] = str(ksweep.directory / "site-packages")
    ksweep.write(
        "s.py",
        """import os, ksweep, library
from torch._inductor.runtime.compile_tasks import _set_triton_ptxas_path
def f(setter, turn):
    if setter == "library": library.set_up()
    elif turn == 1: _set_triton_ptxas_path()
    name = "ONCE" if setter == "library" else "TRITON_PTXAS_PATH"
    return ksweep.Workload(int, metrics=dict(seen=name in os.environ, pid=os.getpid()))
""",
    )
    has_ptxas = Path(torch.__file__).with_name("bin").joinpath("ptxas").exists()
    ksweep.run("s.py", setter="torch,library", turn="1,2")
    assert ksweep.column("seen") == [has_ptxas, has_ptxas, 1, 1]
    assert ksweep.column("pid")[0] == ksweep.column("pid")[1]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.cuda.matmul.allow_tf32 = True; torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.fp32_precision = 'tf32'; torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_each_case_has_the_precisions_that_the_file_set(ksweep, line):
    script = f"""import ksweep, torch
from torch.backends import cuda, cudnn, mkldnn
{line}
def read():
    parts = (torch.backends, cudnn, cudnn.conv, cudnn.rnn, cuda.matmul, mkldnn, mkldnn.matmul)
    return [part.fp32_precision for part in parts]
def f(turn):
    print(read(), file=open("inside", "a"))
    torch.set_float32_matmul_precision("high")
    cudnn.allow_tf32, mkldnn.fp32_precision = False, "bf16"
    return int
if __name__ == "__main__": print(read())
"""
    env = ksweep.env | {"PYTHONPATH": str(BUILD / "lib/ksweep/python")}
    outside = subprocess.check_output([sys.executable, ksweep.write("s.py", script)], env=env)
    ksweep.run("s.py:f", turn="1,2,3")
    assert (ksweep.directory / "inside").read_bytes() == 3 * outside


def test_a_cpu_that_was_told_to_round_is_not_accused(ksweep):
    script = """import ksweep, torch
torch.set_float32_matmul_precision("medium")
def f(impl):
    run = dict(product=lambda x: x @ x, elementwise=lambda x: x.bfloat16().float())[impl]
    reference = dict(product=lambda x: x @ x, elementwise=lambda x: x + 0)[impl]
    return ksweep.Workload(run, (torch.randn(128, 128),), reference)
"""
    table = ksweep.run(ksweep.write("s.py", script), impl="product,elementwise", status=1).stdout
    assert [(c["outcome"], c["checked"]) for c in ksweep.cases()] == [("ok", True), ("wrong", True)]
    assert ("oneDNN rounding to bfloat16" in table) == torch.ops.mkldnn._is_mkldnn_bf16_supported()


def test_an_impl_cannot_change_the_dtype_of_its_inputs(ksweep):
    body = "x = torch.randn(n); return ksweep.Workload(abs, (x,), metrics=dict(size=x.itemsize))"
    ksweep.write("s.py", f"import ksweep, torch\ndef f(n): {body}")
    ksweep.write("k.py", "import torch\ntorch.set_default_dtype(torch.half)\ndef k(x): return x")
    ksweep.run("s.py", "--impl", "k=k.py", n="8")
    assert ksweep.column("size") == [4, 4]


def test_an_impl_that_sets_the_dtype_is_still_checked_on_new_values(ksweep):
    body = "return ksweep.Workload(abs, (torch.randn(n),), abs)"
    ksweep.write("s.py", f"import ksweep, torch\ndef f(n): {body}")
    kernel = "torch.set_default_dtype(torch.double); return kept.setdefault(0, abs(x)).clone()"
    ksweep.write("k.py", f"import torch\nkept = {{}}\ndef k(x): {kernel}")
    ksweep.run("s.py", "--impl", "k=k.py", n="8", status=1)
    assert ksweep.column("outcome") == ["ok", "wrong"]


def test_an_installed_package_counts_as_an_import_whatever_its_name():
    site = Path(torch.__file__).parent.with_name("torchlike")
    assert may_set_state("torchlike", f"{site}/__init__.py")
    assert may_set_state("other", f"{os.path.dirname(os.__file__)}/site-packages/other.py")
    assert not may_set_state("json", json.__file__)


def test_what_the_compiler_imports_costs_no_worker(ksweep):
    body = """
    torch.set_float32_matmul_precision("high")
    run = torch.compile(torch.sin)
    return ksweep.Workload(run, (torch.randn(n),), metrics=dict(pid=os.getpid()))
    """
    ksweep.write("s.py", f"import os, ksweep, torch\ndef f(n, label):{body}")
    ksweep.run("s.py", "--timeout", "5min", n="8", label="a,b")
    assert len(set(ksweep.column("pid"))) == 1


def test_cpp_state_is_put_back_or_costs_a_fresh_worker(ksweep):
    restored = ["attention", "autocast", "denormal", "directory", "rounding"]
    ksweep.run(FAULTS, mode=",".join(["pass", *restored, "stdin"]), figure="state")
    assert ksweep.column("error") == [0, 1, 1, 1, 1, 1, 0]
    for mode in ("busy_thread", "unreadable_switch"):
        ksweep.anew().run(FAULTS, mode=f"pass,{mode},stdin", figure="pid")
        first, second, third = ksweep.column("error")
        assert first == second != third


def test_every_setter_of_pytorch_is_watched_or_known_to_be_harmless():
    """If this fails, give the new switch a getter in global_state.py, or add it to the list."""
    known = Path(__file__).with_name("unwatched_setters.txt").read_text().splitlines()
    pattern = re.compile("|".join(line for line in known if line and line[0] != "#"))
    setters = find_setters()
    assert [name for name, get in setters.items() if not get and not pattern.fullmatch(name)] == []
    assert setters["_set_sdp_use_flash"] and setters["_set_cudnn_benchmark"]


def test_an_error_counts_only_if_a_fresh_worker_repeats_it(ksweep):
    code = "seen = []\ndef f(n):\n    seen.append(n)\n    assert seen == [n] != [3]\n    return int"
    (ksweep.directory / "f.py").write_text(code)
    ksweep.run("f.py", n="1..3", status=1)
    assert ksweep.column("outcome") == ["ok", "ok", "error"]
    assert "passed in a fresh worker" in ksweep.column("evidence")[1]


def test_an_exception_is_oom_by_its_type_and_origin(ksweep):
    code = """
import torch
def f(n):
    if n == 0: raise ValueError("see the notes on MemoryError")
    if n == 1: raise RuntimeError("this avoids CUDA out of memory")
    if n == 2: raise MemoryError
    torch.empty(2**50)
"""
    (ksweep.directory / "f.py").write_text(code)
    ksweep.run("f.py", n="0..3", status=1)
    assert ksweep.column("outcome") == ["error", "error", "oom", "oom"]


def test_a_sigint_that_reaches_the_worker_first_is_no_outcome(ksweep):
    process = ksweep.start(*ksweep.arguments(PYTHON_FAULTS, mode="gate"))
    os.kill(ksweep.wait_at_gate(), signal.SIGINT)
    ksweep.gate.touch()
    process.communicate(timeout=120)
    assert ksweep.column("outcome") == ["ok"]


def test_closed_standard_descriptors_cause_no_crash(ksweep):
    arguments = ksweep.arguments(PYTHON_FAULTS, n="1,2")
    assert (
        ksweep.start(
            *arguments, stdout=None, stderr=None, preexec_fn=lambda: os.closerange(0, 3)
        ).wait(120)
        == 0
    )
    assert ksweep.column("outcome") == ["ok", "ok"]
