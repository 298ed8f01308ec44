"""A user's own Python: scenarios and statements."""

import shutil
import subprocess
import sys
import textwrap

import pytest
import torch
from product import ROOT


def write(ksweep, source, name="mine.py"):
    (ksweep.directory / name).write_text("import ksweep, torch\n" + textwrap.dedent(source))
    return name


def by_impl(ksweep):
    return {case["case"]["impl"]: case for case in ksweep.cases()}


def test_parameters_are_axes_and_arrive_by_their_spelling(ksweep):
    source = """
        def f(x, device, dtype, unused=None, steps=(1, 2)):
            assert isinstance(device, torch.device) and dtype == "float16" and unused is None
            kind = [int, float, bool, str].index(type(x))
            return ksweep.Workload(int, metrics={"kind": kind})
    """
    ksweep.run(write(ksweep, source), x="1,1.0,true,one", dtype="float16")
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["dims"] == ["x", "dtype", "steps", "threads"]
    assert saved["tensors"]["kind"].flatten().tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert not saved["tensors"]["checked"].any()
    assert "x has no default" in ksweep.refusal("run", "mine.py", "--dry-run")


def test_no_wrong_kernel_passes(ksweep):
    source = """
        class BadGradient(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x, w: (ctx.save_for_backward(x, w), x @ w)[1])
            @staticmethod
            def backward(ctx, g):
                x, w = ctx.saved_tensors
                return g @ w.T, 1.3 * x.T @ g

        def coarsen(y):
            return y + (y.to(torch.float8_e5m2).to(y.dtype) - y).detach()

        def spoil(y, value):
            y = y.clone()
            y[-1, -1] = value
            return y

        @ksweep.scenario(dtype=[torch.float32, torch.float16, torch.bfloat16], pass_="fwd_bwd")
        def f(dtype, device):
            calls = iter(range(10**9))
            def erase(x, w):
                x.detach().zero_()
                return x @ w
            run = {
                "right": lambda x, w: (x.float() @ w.float()).to(dtype),
                "zeros": lambda x, w: x @ w * 0,
                "erases_its_input": erase,
                "one_nan": lambda x, w: spoil(x @ w, torch.nan),
                "one_element": lambda x, w: spoil(x @ w, 1e-3),
                "drops_a_term": lambda x, w: x[:, 1:] @ w[1:],
                "broadcasts": lambda x, w: (x @ w)[None],
                "only_at_first": lambda x, w: x @ w * (1 if next(calls) < 2 else 2),
                "gradient": BadGradient.apply,
                "coarse": lambda x, w: coarsen(x @ w),
                "tf32": lambda x, w: (x.half().to(dtype) @ w.half().to(dtype)),
            }
            x, w = (1e-2 * torch.randn(64, 64, device=device) for _ in "xw")
            x[-1], w[:, -1] = 0.1, 0.1
            return ksweep.Workload(run, (x.to(dtype), w.to(dtype)), reference=torch.mm)
    """
    faults = "zeros,erases_its_input,one_nan,one_element,drops_a_term,broadcasts,only_at_first"
    faults += ",gradient,coarse,tf32"
    ksweep.run(write(ksweep, source), impl=f"right,{faults}", status=1)
    passed = {
        (case["case"]["impl"], case["case"]["dtype"])
        for case in ksweep.cases()
        if case["outcome"] != "wrong"
    }
    right = {("right", dtype) for dtype in ("float32", "float16", "bfloat16")}
    assert passed == right | {("tf32", "float16"), ("tf32", "bfloat16")}
    assert all(case["time_ms"] is None for case in ksweep.cases() if case["outcome"] == "wrong")


def test_no_right_kernel_is_accused(ksweep):
    source = """
        def f(impl, device):
            x, w = torch.randn(512, 256, device=device), torch.randn(256, 2048, device=device)
            layer = torch.nn.Linear(256, 8, device=device)
            run, inputs = {
                "kinks": (lambda x, w: (x @ w).relu(), (x, w)),
                "cancels": (lambda x: x.sum() - x.mean() * x.numel() + 1, (x + 10,)),
                "own_weights": (layer, (x,)),
                "random": (lambda x: torch.nn.functional.dropout(x), (x,)),
                "mixed": (lambda x, k: {"a": x * k, "b": [x.argmax(), "text", 3]}, (x, 2)),
            }[impl]
            return ksweep.Workload(run, inputs, reference=run)
    """
    ksweep.run(write(ksweep, source), impl="kinks,cancels,own_weights,random,mixed", pass_="bwd")
    checked = {impl for impl, case in by_impl(ksweep).items() if case["checked"]}
    assert checked >= {"kinks", "own_weights", "mixed"}
    assert "random" not in checked


def test_a_check_claims_no_more_than_it_saw(ksweep):
    source = """
        import random
        def f(impl):
            x, layer = torch.randn(8, 8), torch.nn.Linear(8, 8)
            assert torch.is_grad_enabled()
            prepared = vars(f)[impl] = vars(f).get(impl, 0) + 1
            def flaky(x):  # Wrong only in the call that follows the second preparation.
                return x * (3 if vars(f)[impl] == prepared + 1 else 2)
            return {
                "flaky": ksweep.Workload(flaky, (x,), lambda x: x + x),
                "coarse": ksweep.Workload(lambda x: x.half(), (x,), lambda x: x + 0),
                "weights": ksweep.Workload(layer, (x,), layer),
                "own_check": ksweep.Workload(torch.sin, (x,), check=lambda y, x: True),
                "fresh": ksweep.Workload(torch.mul, lambda: (x, random.random()), torch.mul),
            }[impl]
    """
    impls = "flaky,coarse,weights,own_check,fresh"
    ksweep.run(write(ksweep, source), impl=impls, pass_="fwd,bwd", status=1)
    flaky, _, coarse, _, _, weights, forward, backward, *fresh = ksweep.cases()
    assert flaky["outcome"] == "wrong"
    assert not coarse["checked"] and "coarser dtype" in coarse["evidence"]
    assert weights["checked"]
    assert forward["checked"] and not backward["checked"]
    assert [(case["outcome"], case["checked"]) for case in fresh] == [("ok", True)] * 2


def test_every_shape_is_compiled_however_many_came_before(ksweep):
    source = """
        def _double(x):
            return x * 2
        def f(n):
            graphs = []
            backend = lambda graph, inputs: (graphs.append(graph), graph)[1]
            run = torch.compile(_double, backend=backend, dynamic=False)
            return ksweep.Workload(run, torch.ones(n), metrics=lambda _: {"graphs": len(graphs)})
    """
    ksweep.run(write(ksweep, source), n="1..12")
    assert ksweep.column("graphs") == [1] * 12


def test_untimed_work_comes_before_every_call(ksweep):
    source = """
        def f(impl):
            state = {"dirty": False, "seen": set()}
            def needs_reset():
                assert not state["dirty"]
                state["dirty"] = True
            def needs_fresh(x):
                assert x.item() not in state["seen"]
                state["seen"].add(x.item())
            def needs_copy(x):
                assert x.item() == 1
                x.mul_(2)
            one = (torch.ones(1),)
            return {
                "reset": ksweep.Workload(needs_reset, reset=lambda: state.update(dirty=False)),
                "fresh": ksweep.Workload(needs_fresh, lambda: torch.rand(1, dtype=torch.double)),
                "copy": ksweep.Workload(needs_copy, one, lambda x: x + x, in_place=True),
                "forgot": ksweep.Workload(lambda x: x.add_(1), one, lambda x: x + 1),
            }[impl]
    """
    ksweep.run(write(ksweep, source), "--samples", "5", impl="reset,fresh,copy,forgot")
    cases = by_impl(ksweep)
    assert [case["method"] for case in cases.values()] == ["steady_clock_per_call"] * 4
    assert cases["copy"]["checked"]
    assert "got copies" in "".join(cases["forgot"]["remarks"])


def test_phases_and_passes_time_only_their_own_work(ksweep):
    source = """
        @ksweep.scenario(phase=["first", "second"], pass_=["fwd", "bwd"])
        def f():
            counts = {"first": 0, "second": 0, "backward": 0}
            weight = torch.ones(3, requires_grad=True)
            weight.register_hook(lambda g: counts.update(backward=counts["backward"] + 1))
            def step(name):
                def run(x):
                    counts[name] += 1
                    return x * weight
                return run
            phases = {name: step(name) for name in ("first", "second")}
            def metrics(_):
                assert weight.grad is None
                return counts
            return ksweep.Workload(phases=phases, inputs=[torch.ones(3)], metrics=metrics, flops=9)
    """
    ksweep.run(write(ksweep, source), "--samples", "20")
    busy = [
        [name for name in ("first", "second", "backward") if case[name] > 20]
        for case in ksweep.cases()
    ]
    assert busy == [["first"], ["backward"], ["second"], ["backward"]]
    assert all(c["flops_per_s"] * c["time_ms"] == pytest.approx(9000) for c in ksweep.cases())


def test_global_state_does_not_leak(ksweep):
    source = """
        torch.backends.cudnn.benchmark = True
        def f(n):
            assert torch.backends.cudnn.benchmark and torch.is_grad_enabled()
            assert torch.get_default_dtype() == torch.float32 and torch.backends.mkldnn.enabled
            assert torch.get_num_threads() == 1
            assert torch.get_float32_matmul_precision() == "highest"
            torch.set_float32_matmul_precision("medium")
            torch.backends.cudnn.benchmark = torch.backends.mkldnn.enabled = False
            torch.set_grad_enabled(False)
            torch.set_default_dtype(torch.float64)
            torch.set_num_threads(2)
            return int
    """
    ksweep.run(write(ksweep, source), n="1,2")
    assert ksweep.column("outcome") == ["ok", "ok"]


def test_mistakes_in_a_workload_are_named(ksweep):
    source = """
        def f(mistake):
            if mistake == "skip":
                raise ksweep.Skip("not today")
            return {
                "none": None,
                "unchosen": ksweep.Workload({"a": int, "b": int}),
                "metric": ksweep.Workload(int, metrics={"time_ms": 1}),
                "raises": lambda: 1 / 0,
            }[mistake]
    """
    ksweep.run(write(ksweep, source), mistake="skip,none,unchosen,metric,raises", status=1)
    assert ksweep.column("outcome") == ["skipped"] + ["error"] * 4
    skip, none, unchosen, metric, raises = ksweep.column("evidence")
    assert skip == "not today"
    assert "return a ksweep.Workload or a callable" in none
    assert "-a impl=a,b" in unchosen
    assert "metric time_ms" in metric
    assert raises.startswith("ZeroDivisionError")
    assert 'mine.py", line' in raises
    assert "_worker" not in raises


@pytest.mark.parametrize(
    ("source", "what", "expected"),
    [
        ("def f(:\n", "mine.py:f", ['mine.py", line 2', "SyntaxError"]),
        ("import absent_module\n", "mine.py:f", ["import absent_module", "ModuleNotFoundError"]),
        ("def softmax(): pass\n", "mine.py:sofmax", ["did you mean 'softmax'?"]),
        ("", "other.py:f", ["there is no file"]),
    ],
)
def test_a_file_that_cannot_load_is_bad_input(ksweep, source, what, expected):
    write(ksweep, source)
    stderr = ksweep.run(what, status=2).stderr
    assert all(part in stderr for part in expected), stderr
    assert "_worker" not in stderr
    assert not ksweep.output.exists()


def test_an_edit_beside_the_scenario_stops_a_resume(ksweep):
    write(ksweep, "SIZE = 1", "helper.py")
    ksweep.run(write(ksweep, "import helper\ndef f(): return int"))
    write(ksweep, "SIZE = 22", "helper.py")
    assert "helper.py has changed" in ksweep.refusal(*ksweep.arguments("mine.py"))


def test_an_environment_without_torch_is_named(ksweep):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", ksweep.directory / "bare"], check=True
    )
    assert "install PyTorch" in ksweep.refusal(*ksweep.arguments("matmul", "--env", "bare=bare"))


def test_statements_share_the_set_up_and_see_the_axes(ksweep):
    setup = "from math import *\nx = torch.ones(n, dtype=dtype, device=device); calls = 0"
    statements = ["calls += 1; assert len(x) == n > sqrt(1)", "[x, x.element_size() / (n - 2)]"]
    flags = [word for statement in statements for word in ("--stmt", statement)]
    axes = ["-a", "n=2,3", "-a", "dtype=float64"]
    ksweep("run", "--setup", setup, *flags, *axes, "--budget", "1ms", "-o", "run", status=1)
    assert [case["case"]["stmt"] for case in ksweep.cases()] == statements * 2
    assert ksweep.column("outcome") == ["ok", "error", "ok", "ok"]
    assert statements[1] in ksweep.column("evidence")[1]
    replayed = ksweep("replay", "run", "--case", f"n=2,stmt={statements[1]}", status=1)
    assert "ZeroDivisionError" in replayed.stdout
    assert "SyntaxError" in ksweep("run", "--stmt", "x +", "-o", "other", status=2).stderr


def test_a_spec_finds_its_files_beside_itself(ksweep):
    folder = ksweep.directory / "a folder é"
    folder.mkdir()
    shutil.copy(ROOT / "tests/support/faults.py", folder)
    (folder / "shapes.csv").write_text("n\n5\n6\n")
    (folder / "s.toml").write_text('scenario = "faults.py:faults"\ncases = "shapes.csv"\n')
    ksweep.run(folder / "s.toml")
    assert [case["case"]["n"] for case in ksweep.cases()] == [5, 6]
