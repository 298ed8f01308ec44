"""Each timer of a script keeps its meaning, and gets our time back in its own form."""

import json
import statistics

import numpy
import pytest
from scripts import ran, run_script

HEAD = "import json, time, torch\nx = torch.randn(64)\n"


def results_of(ksweep, text, *flags, status=0):
    result = run_script(ksweep, HEAD + text, "--samples", "5", *flags, status=status)
    lines = [line for line in result.stdout.splitlines() if line.startswith("RESULT")]
    cases = [case | {"samples_ms": uninterrupted(case)} for case in ran(ksweep)]
    return [json.loads(line.removeprefix("RESULT")) for line in lines], cases


def uninterrupted(case):
    """On a busy machine, the longest samples shrink until the mean is the one in the table."""
    samples = numpy.array(case["samples_ms"])
    if len(samples) == 0:
        return []
    excess = (samples - numpy.median(samples)) * (samples > 3 * numpy.median(samples))
    lost = samples.sum() - len(samples) * case["mean_ms"]
    return list(samples - excess * lost / excess.sum() if excess.any() else samples)


def test_triton_returns_each_of_its_forms(ksweep):
    text = """
from triton.testing import do_bench, do_bench_cudagraph
for mode in ("min", "max", "mean", "median", "all"):
    print("RESULT", json.dumps(do_bench(x.exp, return_mode=mode)))
for shares in ([0.2, 0.9], [0.5]):
    print("RESULT", json.dumps(do_bench_cudagraph(x.exp, quantiles=shares)))
"""
    results, cases = results_of(ksweep, text)
    forms = [min, max, statistics.fmean, statistics.median, list]
    forms += [lambda own: list(numpy.quantile(own, [0.2, 0.9])), statistics.median]
    for result, case, form in zip(results, cases, forms, strict=True):
        assert result == pytest.approx(form(case["samples_ms"]))
    assert [case["method"].endswith("cold") for case in cases] == [True] * 5 + [False] * 2


def test_gradients_are_dropped_before_each_call_and_the_context_is_the_scripts(ksweep):
    text = """
from triton.testing import do_bench
x.requires_grad_()
def step():
    assert x.grad is None and torch.get_num_threads() == 2
    x.sum().backward()
def infer():
    assert not torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
torch.set_num_threads(2)
do_bench(step, grad_to_none=[x])
with torch.no_grad(), torch.autocast("cpu"):
    do_bench(infer)
"""
    assert [case["outcome"] for case in results_of(ksweep, text)[1]] == ["ok", "ok"]


def test_timer_runs_its_set_up_and_has_its_threads(ksweep):
    text = """
from torch.utils.benchmark import Timer
for count in (1, 2):
    statement = "assert torch.get_num_threads() == count; y * x"
    labels = {"label": "mul", "env": "a", "num_threads": count}
    timer = Timer(statement, "y = x + 1", globals=globals(), **labels)
    one = timer.timeit(7) if count == 1 else timer.adaptive_autorange()
    print("RESULT", json.dumps([one.number_per_run, one.mean * 1e3, one.label]))
"""
    results, cases = results_of(ksweep, text)
    assert [[c["case"][name] for name in ("label", "env_", "threads")] for c in cases] == [
        ["mul", "a", 1],
        ["mul", "a", 2],
    ]
    means = [pytest.approx(statistics.fmean(case["samples_ms"])) for case in cases]
    assert results == [[7, means[0], "mul"], [cases[1]["iterations"], means[1], "mul"]]


def test_inductors_benchmarker(ksweep):
    text = """
from torch._inductor.runtime.benchmarking import benchmarker
print("RESULT", benchmarker.benchmark(torch.exp, (x,), {}))
print("RESULT", benchmarker.benchmark_gpu(x.exp))
"""
    results, cases = results_of(ksweep, text)
    assert results == pytest.approx([case["time_ms"] for case in cases])
    assert [case["method"] for case in cases] == ["steady_clock", "steady_clock_cold"]


def test_flashinfers_timers(ksweep):
    timer = (
        "(fn, use_cuda_graph=False, input_args=(), input_kwargs=None, cold_l2_cache=True): 1 / 0"
    )
    ksweep.write("flashinfer/testing/__init__.py", "from .utils import *")
    ksweep.write("flashinfer/testing/utils.py", f"def bench_gpu_time{timer}")
    text = """
from flashinfer.testing import bench_gpu_time
print("RESULT", bench_gpu_time(torch.add, input_args=(x,), input_kwargs={"other": x}))
print("RESULT", bench_gpu_time(lambda: 2 * x, cold_l2_cache=False))
print("RESULT", bench_gpu_time(lambda: x + x, use_cuda_graph=True))
"""
    results, cases = results_of(ksweep, text)
    assert results == [pytest.approx(case["samples_ms"]) for case in cases]
    assert [case["method"].endswith("cold") for case in cases] == [True, False, False]
    assert all(case["checked"] for case in cases)


OWN_TIMERS = """
def in_us(function, *arguments, calls=3):
    with torch.no_grad():
        start = time.perf_counter()
        for _ in range(calls):
            function(*arguments)
    return {"mean": (time.perf_counter() - start) / calls * 1e6, "calls": calls}

def blind(function):
    function()
    return 77.0
"""


def mean_of_three(case):
    return statistics.fmean(numpy.quantile(case["samples_ms"], [0.25, 0.5, 0.75]))


@pytest.mark.parametrize("module", ["bench", "helpers"])
def test_a_scripts_own_timer_keeps_its_arguments_its_context_and_its_unit(ksweep, module):
    ksweep.write("helpers.py", "import time, torch\n" + OWN_TIMERS)
    text = OWN_TIMERS if module == "bench" else "from helpers import *\n"
    text += """
def work(y):
    assert y is x and not torch.is_grad_enabled()
print("RESULT", json.dumps(in_us(work, x)))
print("RESULT", json.dumps(blind(x.exp)))
"""
    flags = [f"--timer={module}:in_us", f"--timer={module}:blind"]
    (form, blind), cases = results_of(ksweep, text, *flags)
    assert form == {"mean": pytest.approx(mean_of_three(cases[0]) * 1e3), "calls": 3}
    assert numpy.isnan(blind)
    (_, blind), cases = results_of(ksweep.anew(), text, flags[0], flags[1] + ":s")
    assert blind == pytest.approx(cases[1]["time_ms"] / 1e3)


def test_a_scripts_own_timer_works_out_and_prints_its_figures_from_our_times(ksweep):
    text = """
import timeit
from time import perf_counter_ns

def total(function, size):
    start = perf_counter_ns()
    function(), function(), function()
    ms = (perf_counter_ns() - start) / 1e6
    print("RESULT", json.dumps(ms / 3))
    return ms, size / ms

def until_a_deadline(function):
    calls, start = 0, time.time()
    while True:
        calls += 1
        function()
        if time.time() > start + 0.5:
            return calls, timeit.timeit(function, number=1) > 0

def fail():
    raise ValueError

print("RESULT", json.dumps(total(lambda: time.sleep(0.002), 6)))
print("RESULT", json.dumps(until_a_deadline(lambda: time.sleep(0.002))))
print("RESULT", json.dumps(until_a_deadline(fail)))
"""
    flags = ["--timer=bench:total", "--timer=bench:until_a_deadline"]
    (printed, (ms, rate), (calls, has_timeit), (none, _)), cases = results_of(
        ksweep, text, *flags, status=1
    )
    assert [printed, ms / 3, 2 / rate] == [pytest.approx(mean_of_three(cases[0]))] * 3
    assert 500 / max(cases[1]["samples_ms"]) <= calls <= 500 / min(cases[1]["samples_ms"]) + 1
    assert has_timeit
    assert numpy.isnan(none)


def test_an_autotuners_calls_and_those_inside_a_timed_callable_pass_through(ksweep):
    text = """
import triton
from triton.runtime.autotuner import Autotuner
from torch._inductor.runtime.benchmarking import benchmarker

def own_time(call, quantiles=None):
    return [benchmarker.benchmark_cpu(call, warmup=0, rep=0)] * 3

class Kernel:
    arg_names, launches = ["BLOCK"], []
    def run(self, **options): self.launches.append(options["BLOCK"])

configs = [triton.Config({"BLOCK": size}) for size in (1, 2)]
kernel = Kernel()
kernel.fn = triton.jit(own_time)
Autotuner(kernel, ["BLOCK"], configs, [], None, None, do_bench=own_time).run(grid=(1,))
print("RESULT", json.dumps(sorted(set(Kernel.launches))))
triton.testing.do_bench(lambda: own_time(x.exp))
"""
    results, cases = results_of(ksweep, text)
    assert (results, [case["outcome"] for case in cases]) == ([[1, 2]], ["ok"])
