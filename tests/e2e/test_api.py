"""ksweep.run, compare and plot, from a test and from a real Jupyter kernel."""

import base64
import os
import sys
import threading

import ksweep as package
import pandas
import pytest
import torch
from jupyter_client import KernelManager
from matplotlib.figure import Figure
from product import BUILD, wait_until

BRIEF = {"device": "cpu", "budget": "1ms"}


def scaled(factor):
    weights = torch.full((1,), factor)

    class Scale(torch.nn.Module):
        def forward(self, x):
            return x * weights if "a" in {"a", "b", "c"} else None

    def scale(n=4):
        return package.Workload(Scale(), (torch.randn(n),), lambda x: 2 * x)

    return scale


def test_a_closure_runs_without_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    impls = {"good": lambda x: x + x, "bad": torch.neg}
    data = package.run(scaled(2.0), axes={"n": [4, 8]}, impl=impls, **BRIEF)
    assert data.attrs["scenario"] == "scale"
    assert data.outcome.sel(n=8).values.ravel().tolist() == ["ok", "ok", "wrong"]
    assert [bool(text) for text in data.evidence.sel(n=8).values.ravel()] == [False, False, True]
    assert data.remarks.dims == data.outcome.dims
    assert list(tmp_path.iterdir()) == []

    pairs = package.compare(data)
    assert pairs.query("arm == 'bad'").verdict.tolist() == ["failing"] * 2
    good = pairs.query("arm == 'good' and n == 8").iloc[0]
    times = data.time_ms.sel(n=8).values.ravel()
    assert good.speedup == pytest.approx(times[0] / times[1])
    package.compare(data, speedup=True, output=tmp_path / "table.md")
    assert "| original | good | bad | fastest |" in (tmp_path / "table.md").read_text()
    with pytest.raises(package.Error, match="the whole of what run"):
        package.compare(data.sel(n=[4]))

    figure = package.plot(
        data.sel(threads=1), speedup="original", select={"impl": ["original", "good"]}
    )
    assert isinstance(figure, Figure)
    assert any(good.speedup == pytest.approx(line.get_ydata()[-1]) for line in figure.axes[0].lines)


def test_a_changed_closure_is_refused_and_an_equal_one_resumes(tmp_path):
    old = package.run(scaled(2.0), tmp_path, **BRIEF)
    assert package.run(scaled(2.0), tmp_path, **BRIEF).time_ms.equals(old.time_ms)
    with pytest.raises(
        package.Error, match=r"function scale, or a value that it uses, has.*again=True"
    ):
        package.run(scaled(3.0), tmp_path, **BRIEF)
    new = package.run(scaled(3.0), tmp_path, again=True, **BRIEF)
    assert package.compare(old, new).verdict.tolist() == ["failing"]
    assert package.compare(new, old).verdict.tolist() == ["no baseline"]


def test_progress_and_errors_come_as_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = []
    data = package.run(scaled(2.0), "runs/s", {"n": [4, 8]}, progress=events.append, **BRIEF)
    assert [(e["finished"], e["cases"], e["case"]["n"]) for e in events] == [(1, 2, 4), (2, 2, 8)]
    assert [e["time_ms"] for e in events] == data.time_ms.values.ravel().tolist()
    with pytest.raises(package.Error) as caught:
        package.run(scaled(3.0), "runs/s", {"n": [4, 8]}, **BRIEF)
    assert caught.value.code == "another run"
    assert str(caught.value).startswith("runs/s holds a run of other code: the function scale, or")


def test_operators_switches_and_compiled_functions_are_sent():
    def twice(x):
        return torch.ops.aten.mul(x, 2) if torch.backends.cudnn.enabled else x

    def watched(graph, inputs):
        return lambda x: [-graph(x)[0]]

    impls = {"ops": twice, "op": torch.ops.aten.neg.default}
    impls |= {"compiled": torch.compile(twice, backend="eager")}
    impls |= {"backend": torch.compile(twice, backend=watched)}
    outcomes = package.run(scaled(2.0), impl=impls, **BRIEF).outcome.values.ravel().tolist()
    assert outcomes == ["ok", "ok", "wrong", "ok", "wrong"]


def test_a_module_that_is_not_what_its_file_says_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "my_kernels.py"
    path.write_text("SCALE = 2\ndef f(x): return x * SCALE\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("my_kernels")

    def race():
        return package.run(scaled(2.0), impl={"mine": lambda x: module.f(x)}, **BRIEF)

    assert (race().outcome == "ok").all()
    module.SCALE = 3
    with pytest.raises(package.Error, match=r"my_kernels\.SCALE is not what"):
        race()
    path.write_text("SCALE = 3\ndef f(x): return x + SCALE\n")
    with pytest.raises(package.Error, match=r"my_kernels\.f is not what"):
        race()


def test_a_figure_of_unlike_runs_says_so():
    old, new = (package.run("aten::neg", args=f"randn({n})", **BRIEF) for n in (1, 99))
    assert "the runs differ in --args" in package.plot(old, new).get_suptitle()


def test_a_triton_kernel_for_a_gpu_arrives_with_its_source(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    triton = pytest.importorskip("triton")

    @triton.jit(do_not_specialize=["n"])
    def kernel(n):
        return n + 17

    def inspected():
        assert kernel.src == "def kernel(n):\n    return n + 17\n"
        assert kernel.params[0].do_not_specialize
        return int

    assert package.run(inspected, **BRIEF).outcome.item() == "ok"


def test_cases_are_a_list_or_a_frame_and_two_runs_are_drawn_by_their_values():
    rows = [{"name": 'a, "b"', "m": 1, "k": 2, "n": 3}, {"name": "# c", "m": 4, "k": 5, "n": 6}]
    rows = [row | {"dtype": torch.float64} for row in rows]
    old = package.run("matmul", cases=rows, **BRIEF)
    new = package.run("matmul", cases=pandas.DataFrame(rows[::-1]).set_index("name"), **BRIEF)
    assert old["name"].values.tolist() == new["name"].values.tolist()[::-1] == ['a, "b"', "# c"]
    assert old.outcome.values.ravel().tolist() == ["ok", "ok"]
    speedups = old.time_ms.values.ravel() / new.time_ms.values.ravel()[::-1]
    lines = package.plot(old, new, speedup="old").axes[0].lines
    assert any(list(line.get_xdata()) == pytest.approx(speedups) for line in lines)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: package.run("matmul", cases=[(1, 2, 3)]), "a list such as"),
        (
            lambda: package.run("matmul", cases=[{"m": 1, "k": 2}, {"m": 1}]),
            r"cases\[1\]: k is empty",
        ),
        (lambda: package.run("matmul", axes={"m": [(3, 3)]}), "look that up"),
        (lambda: package.load(None), "not a path"),
        (lambda: package.run("matmul", impl=torch.mm), "needs a name"),
        (lambda: package.run(lambda lock=threading.Lock(): 0), "cannot be pickled"),  # noqa: B008
        (lambda: package.plot("absent", colour="red"), "no keyword colour"),
        (lambda: package.compare("absent"), "absent"),
    ],
)
def test_bad_input_is_an_error(call, says):
    with pytest.raises(package.Error, match=says):
        call()


class Notebook:
    def __init__(self, ksweep):
        # Over files in the test's own directory, and no port.
        self.kernel = KernelManager(transport="ipc", ip="ipc", connection_file="kernel.json")
        self.kernel.kernel_spec.argv[0] = sys.executable
        variables = {"PYTHONPATH": str(BUILD / "lib/ksweep/python"), "TRITON_INTERPRET": "1"}
        self.kernel.start_kernel(env=ksweep.env | variables | {"IPYTHONDIR": os.getcwd()})
        self.client = self.kernel.client()
        self.client.wait_for_ready(120)

    def __call__(self, cell, status="ok"):
        """What the cell shows."""
        shown = []
        reply = self.client.execute_interactive(
            cell, timeout=300, output_hook=lambda message: shown.append(message["content"])
        )
        assert reply["content"]["status"] == status, "\n".join(reply["content"]["traceback"])
        return shown


@pytest.fixture
def notebook(ksweep, monkeypatch):
    monkeypatch.chdir(ksweep.directory)
    notebook = Notebook(ksweep)
    yield notebook
    notebook.client.stop_channels()
    notebook.kernel.shutdown_kernel(now=True)


KERNEL = """
import ctypes, functools, ksweep, torch, triton
import triton.language as tl

@triton.jit
def twice(x):
    return x + x

@triton.autotune([triton.Config({"BLOCK": 64})], key=["n"])
@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, twice(tl.load(x + i, i < n)), i < n)

def with_triton(x):
    out = torch.empty_like(x)
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))
    return out

def throws(x):
    raise ValueError("from" + " a cell")

@functools.cache
def two():
    return 2

def double(n):
    return ksweep.Workload(lambda x: two() * x, (torch.randn(n),), lambda x: 2 * x)

def race():
    return ksweep.run(double, "run", {"n": 8}, impl={"t": with_triton}, device="cpu", budget="1ms")

first = race()
assert with_triton(torch.ones(3)).tolist() == [2, 2, 2]
assert race().time_ms.equals(first.time_ms)
"""
RACE = """
impls = {"triton": with_triton, "segfault": lambda x: ctypes.string_at(0), "throws": throws}
data = ksweep.run(double, axes={"n": [8, 100]}, impl=impls, device="cpu", budget="1ms")
assert data.outcome.sel(n=100).values.ravel().tolist() == ["ok", "ok", "crash", "error"]
assert data.checked.sel(impl="triton").all()
assert 'ValueError("from" + " a cell")' in data.evidence.sel(impl="throws", n=8).item()
assert "triton" in data.attrs["provenance"]["packages"]
ksweep.plot(data, speedup="original")
"""
HANG = """
def hangs():
    open("reached", "w").close()
    return lambda: __import__("time").sleep(1000)

ksweep.run(hangs, device="cpu")
"""


def test_a_notebook_races_triton_and_outlives_a_segfault_and_an_interrupt(ksweep, notebook):
    notebook(KERNEL)
    shown = notebook(RACE)
    progress = "".join(output.get("text", "") for output in shown)
    assert "\r[##" in progress
    assert "\x1b" not in progress
    (image,) = (output["data"]["image/png"] for output in shown if "data" in output)
    assert base64.b64decode(image).startswith(b"\x89PNG")

    def interrupt():
        wait_until((ksweep.directory / "reached").exists)
        notebook.kernel.interrupt_kernel()

    before, thread = ksweep.processes(), threading.Thread(target=interrupt)
    thread.start()
    assert any(output.get("ename") == "KeyboardInterrupt" for output in notebook(HANG, "error"))
    thread.join()
    assert ksweep.processes() == before
    notebook("assert data.outcome.size == 8")
