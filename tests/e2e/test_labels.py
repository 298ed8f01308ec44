"""What stands beside a time is true of it."""

import os
import subprocess
import sys

import numpy as np
import pytest
from product import BUILD


def run_script(ksweep, text, *flags, **axes):
    (ksweep.directory / "mine.py").write_text("import time, ksweep, torch\n" + text)
    return ksweep.run("mine.py", *flags, **axes)


def remarks(ksweep):
    return [", ".join(listed) for listed in ksweep.column("remarks")]


def test_more_threads_than_the_label_get_a_remark(ksweep):
    code = """
import concurrent.futures
pool = concurrent.futures.ThreadPoolExecutor(1)
def mine(n):
    torch.set_num_threads(2 if n == 1 else 1)
    return (lambda: pool.submit(sum, range(10**6)).result()) if n == 2 else int
"""
    run_script(ksweep, code, "--samples", 20, n="0..2")
    assert remarks(ksweep) == [
        "",
        "the scenario sets PyTorch to 2 threads",
        "it keeps more than 1 thread busy",
    ]


def test_numpy_gets_the_cases_threads(ksweep):
    code = """
import numpy
def mine():
    x = numpy.ones((512, 512))
    def others(_):
        own, whole = time.thread_time(), time.process_time()
        for _ in range(30): x @ x
        return {"used": (time.process_time() - whole) / (time.thread_time() - own)}
    return ksweep.Workload(lambda: x @ x, metrics=others)
"""
    run_script(ksweep, code, "--budget", "300ms")
    assert ksweep.column("used")[0] < 1.25


@pytest.mark.parametrize("library", ["numpy", "scipy.linalg"])
def test_no_idle_thread_of_openblas_spins_beside_a_case(ksweep, library):
    code = f"""
import os
def mine():
    import {library}
    return ksweep.Workload(int, metrics=lambda _: {{"tasks": len(os.listdir("/proc/self/task"))}})
"""
    run_script(ksweep, code, f"--env=with_scipy={sys.executable}")
    assert ksweep.column("tasks") == [1]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_openblas_starts_its_threads_again_for_a_case_with_two(ksweep):
    code = """
import numpy, os
def mine():
    x, before = numpy.ones((512, 512)), len(os.listdir("/proc/self/task"))
    x @ x
    started = len(os.listdir("/proc/self/task")) - before
    return ksweep.Workload(int, metrics=lambda _: {"started": started})
"""
    run_script(ksweep, code, threads="1,2")
    assert [count > 0 for count in ksweep.column("started")] == [False, True]


def test_statements_have_distinct_labels(ksweep):
    texts = [f"x = 1\n{middle}x + {last}" for middle in ("", "x = 1\n" * 30) for last in (1, 2)]
    texts += [f"x = 1\nif x:\n x\n{indent}x" for indent in ("", " ")]
    table = ksweep.run(*(f"--stmt={text}" for text in texts)).stdout
    labels = {line.partition("  ")[0] for line in table.splitlines() if line.startswith("x = 1")}
    assert len(labels) == 6 and "x = 1; x + 2" in labels


def test_the_first_call_includes_the_forward_pass_that_compiles(ksweep):
    code = """
def mine():
    waits = iter([0.3])
    return ksweep.Workload(lambda x: time.sleep(next(waits, 0)) or -x, (torch.ones(4),))
"""
    run_script(ksweep, code, pass_="fwd,bwd,fwd_bwd")
    assert min(ksweep.column("first_call_ms")) >= 200


def test_doubtful_counts_of_flops_get_a_remark(ksweep):
    code = """
def mine(n, pass_):
    return ksweep.Workload(torch.neg, (torch.ones(4),), flops=[1, len(pass_), 1e15 * len(pass_)][n])
"""
    run_script(ksweep, code, n="0..2", pass_="fwd,fwd_bwd")
    shared = "another pass has the same count of flops; make flops depend on the pass"
    above = "above the measured peak of FLOP/s"
    assert remarks(ksweep) == [shared, shared, "", "", above, above]


def test_a_compiled_region_is_a_kernel_and_costs_no_fresh_worker(ksweep):
    code = """
import os
def mine(n):
    run = torch.compile(lambda x: x.sin() * 2)
    return ksweep.Workload(run, (torch.ones(n),), metrics={"pid": os.getpid()})
"""
    run_script(ksweep, code, "--trace", "--timeout", "5min", n="8,9")
    assert ksweep.column("trace_launches") == [1, 1]
    assert len(set(ksweep.column("pid"))) == 1


def test_both_languages_give_the_peak_memory_on_the_cpu(ksweep, worker):
    ksweep.run("aten::add", "--args", "ones(n), ones(n)", *worker, n=1000)
    assert ksweep.column("peak_bytes") == [12_000]


@pytest.mark.parametrize(
    ("name", "arguments", "floats"),
    [("mm", "randn(100, 8), randn(8, 100)", 2 * (1600 + 10_000)), ("relu_", "randn(99)", 3 * 99)],
)
def test_a_backward_peak_has_the_output_and_its_gradient(ksweep, worker, name, arguments, floats):
    ksweep.run(f"aten::{name}", "--args", arguments, *worker, pass_="bwd,fwd_bwd")
    assert ksweep.column("peak_bytes") == [4 * floats] * 2


def test_a_backward_peak_has_what_the_graph_saved_and_no_more_of_forward(ksweep):
    code = """def mine():
    scale = {"weight": torch.ones(1000, requires_grad=True)}
    def run(x):
        torch.ones(100_000)
        return x.exp() * scale["weight"]
    return ksweep.Workload(run, (torch.ones(1000),))"""
    run_script(ksweep, code, pass_="bwd")
    # x, exp(x), the weight and the output, and a gradient for each.
    assert ksweep.column("peak_bytes") == [8 * 4000]


def test_a_phases_peak_has_what_the_phase_before_gave_it(ksweep):
    code = """def mine():
    phases = {"grow": lambda x: x.repeat(1000), "negate": torch.neg}
    return ksweep.Workload(phases=phases, inputs=(torch.ones(1),))"""
    run_script(ksweep, code, phase="negate")
    assert ksweep.column("peak_bytes") == [4 + 2 * 4000]


def test_the_peak_of_work_in_place_has_each_input_once(ksweep, worker):
    ksweep.run("aten::add_", "--args", "randn(99), randn(99)", *worker)
    assert ksweep.column("peak_bytes") == [2 * 4 * 99]


def test_the_peak_leaves_out_what_comes_between_calls(ksweep):
    code = """def mine(way):
    def small(*_): return torch.ones(100, 1000).mean(0)
    state = {"weight": small()}
    pool = torch.ones(1, 1000)
    return {
        "reset": ksweep.Workload(torch.exp, (small(),), reset=small),
        "fresh": ksweep.Workload(torch.exp, small),
        "pool": ksweep.Workload(torch.exp, lambda: pool[0]),
        "phase": ksweep.Workload(None, tuple, phases={"a": small, "b": torch.exp}),
        "state": ksweep.Workload(
            lambda: state["weight"].exp(), reset=lambda: state.update(weight=small())
        ),
    }[way]"""
    # The profiler remembers addresses from earlier cases, which must not matter.
    run_script(ksweep, code.replace("(way)", "(way, n)"), way="reset,fresh,pool,state", n="1..12")
    assert ksweep.column("peak_bytes") == [8000] * 48
    run_script(ksweep.anew(), code, way="phase", phase="b")
    assert ksweep.column("peak_bytes") == [8000]


def test_the_peak_has_the_tensors_that_a_call_uses_and_no_others(ksweep):
    code = """import types
mask = torch.ones(100_000)  # Not the module's.
table = {"w": torch.ones(1000)}
@torch.library.custom_op("test::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor: return x * table["w"]
def mine(way):
    w, module = torch.ones(1000), torch.nn.Module()
    module.mask = w
    holder, listed = types.SimpleNamespace(w=w), [{"w": w}]
    def compiled_only(x):
        assert torch.compiler.is_compiling()
        return x * w
    def opaque(*tensors): return (torch.empty(1000),)
    runs = {
        "method": w.mul,
        "keyword": lambda x, *, w=w: x * w,
        "module": lambda x: x * module.mask,
        "object": lambda x: x * holder.w,
        "list": lambda x: x * listed[0]["w"],
        "global": lambda x: x * table["w"],
        "unused": lambda x: x * (w if x.dim() else mask),
        "compiled": torch.compile(compiled_only, backend=lambda graph, _: opaque),
        "custom": scale,
    }
    return ksweep.Workload(runs[way], (torch.ones(1000),), metrics=None)"""
    run_script(ksweep, code, way="method,keyword,module,object,list,global,unused,compiled,custom")
    assert ksweep.column("peak_bytes") == [3 * 4000] * 9


def test_a_call_that_replaces_held_tensors_has_each_once(ksweep):
    code = """def mine():
    means = [torch.ones(1000) for _ in range(8)]
    def update(x):
        for i in range(8): means[i] = means[i].lerp(x, 0.1)
    return ksweep.Workload(update, (torch.ones(1000),))"""
    run_script(ksweep, code)
    assert ksweep.column("peak_bytes") == [(8 + 1 + 1) * 4000]


def test_the_peak_of_cpp_work_has_a_buffer_that_no_operator_sees(ksweep):
    ksweep.run(f"{BUILD}/tests/broken_kernels.so:scratch")
    assert ksweep.column("peak_bytes") == [4 * 1010]


def test_the_peak_has_sparse_inputs(ksweep, worker):
    ksweep.run("aten::sum", "--args", "sparse(20, 20, nnz=30, coalesced=False)", *worker)
    assert ksweep.column("peak_bytes") == [60 * (2 * 8 + 4) + 4]


def test_a_coalesced_input_has_as_many_elements_as_asked(ksweep, worker):
    ksweep.run(
        "aten::sum", "--args", "sparse(10, 5, 2, nnz=k, sparse_dim=2)", *worker, k="30,50,51"
    )
    assert ksweep.column("outcome") == ["ok", "ok", "skipped"]
    assert "only 50 positions" in ksweep.column("evidence")[2]
    assert ksweep.column("peak_bytes")[:2] == [k * (2 * 8 + 2 * 4) + 4 for k in (30, 50)]


def test_pythons_peak_does_not_depend_on_earlier_cases(ksweep):
    flags = ("--args", "randn(99), randn(99), alpha=a", "--env", f"e={sys.executable}")
    ksweep.run("aten::add_", *flags, "-a", "pass=bwd", a="2..40")
    assert len(set(ksweep.column("peak_bytes"))) == 1


def test_a_specs_negative_count_is_an_error(ksweep):
    ksweep.write("add.toml", 'scenario = "aten::neg"\nargs = "randn(8)"\nflops = "f"')
    assert "from 0 up, not -1" in ksweep.run("add.toml", f="-1,8", status=1).stdout
    assert ksweep.column("outcome") == ["error", "ok"]


def test_a_shared_core_is_named(ksweep, worker):
    def pin():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    rival = subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=pin)
    try:
        arguments = ksweep.arguments(
            "aten::sort", "--args", "randn(400000)", "--samples", 5, *worker
        )
        table = ksweep.start(*arguments, preexec_fn=pin).communicate(timeout=300)[0]
    finally:
        rival.kill()
        rival.wait()
    assert ksweep.column("contended") == [True]
    assert "free core" in table and "larger --budget" not in table


def test_quartiles_are_those_of_the_samples(ksweep):
    ksweep.run("--stmt=sum(range(100))", "--samples", 21)
    (case,) = ksweep.cases()
    assert [case["q1_ms"], case["q3_ms"]] == pytest.approx(
        np.quantile(case["samples_ms"], [0.25, 0.75])
    )


@pytest.mark.parametrize(
    "flags", [(), ("--compare", "impl", "--replicates", 2, "--max-replicates", 2)]
)
def test_arms_share_a_method_on_the_cpu(ksweep, flags):
    code = "def mine(impl): return ksweep.Workload(int, reset=int if impl == 'b' else None)"
    run_script(ksweep, code, *flags, impl="a,b")
    assert ksweep.column("method") == ["steady_clock_per_call"] * 2


def test_a_peak_has_the_indices_and_the_values_of_a_sparse_input(ksweep):
    code = """def mine(layout):
    blocks = {"blocksize": (2, 2)} if layout[0] == "b" else {}
    x = torch.ones(8, 8).to_sparse(layout=getattr(torch, "sparse_" + layout), **blocks)
    return ksweep.Workload(lambda x: None, (x.clone(),))  # x's indices are views of larger ones."""
    run_script(ksweep, code, layout="coo,csr,csc,bsr,bsc")
    indices = [2 * 64, 9 + 64, 9 + 64, 5 + 16, 5 + 16]
    assert ksweep.column("peak_bytes") == [4 * 64 + 8 * count for count in indices]
