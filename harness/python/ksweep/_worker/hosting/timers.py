"""Stand-ins for the timers of Triton, Inductor and FlashInfer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ksweep._worker.hosting.sites import plain, variable
from ksweep._worker.hosting.timed import Stopwatch, Times, timed_callable

Arguments = dict[str, Any]
#: Takes a timer's arguments by their names, defaults included, and gives the timer's result.
Replacement = Callable[[Stopwatch, Arguments], Any]
FLASHINFER_TIMERS = ("", "_with_cuda_event", "_with_cupti", "_with_cudagraph")


def replace_timer(owner: Any, name: str, watch: Stopwatch, function: Replacement) -> None:
    """Nothing happens in a version that lacks that timer."""
    if (original := vars(owner).get(name)) is None:
        return
    signature = inspect.signature(original)

    @functools.wraps(original)
    def timer(*args: Any, **kwargs: Any) -> Any:
        if not watch.is_listening():
            return original(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        result = function(watch, given | given.get("kwargs", {}))
        return original(*args, **kwargs) if result is NotImplemented else result

    setattr(owner, name, timer)


def _in_tritons_form(times: Times, given: Arguments, mode: str) -> Any:
    if given.get("quantiles") is None:
        return times.summary(given.get("return_mode", mode))
    found = list(map(times.quantile, given["quantiles"]))
    return found[0] if len(found) == 1 else found


def _do_bench(watch: Stopwatch, given: Arguments) -> Any:
    timed = timed_callable("do_bench", given["fn"], given["grad_to_none"], cold=True)
    return _in_tritons_form(watch.time(timed), given, "mean")


def _do_bench_cudagraph(watch: Stopwatch, given: Arguments) -> Any:
    timed = timed_callable("do_bench_cudagraph", given["fn"], given["grad_to_none"], method="graph")
    return _in_tritons_form(watch.time(timed), given, "mean")


def _points_of(function: Any, bench: Any, watch: Stopwatch) -> Callable[..., Any]:
    def point(**given: Any) -> Any:
        line = given[bench.line_arg]
        if plain(line) is None:
            names = zip(bench.line_vals, bench.line_names)
            line = next((name for value, name in names if value is line), line)
        labels = [variable(name, given[name], "named") for name in bench.x_names]
        labels.append(variable(bench.line_arg, line, "named"))
        others = (name for name in given if name not in (*bench.x_names, bench.line_arg))
        labels += [variable(name, given[name], "field") for name in others]
        labels.append(variable("plot_name", bench.plot_name, "derived"))
        return watch.run_point(labels, bench.line_arg, functools.partial(function, **given))

    return point


def patch_triton(testing: ModuleType, watch: Stopwatch) -> None:
    replace_timer(testing, "do_bench", watch, _do_bench)
    replace_timer(testing, "do_bench_cudagraph", watch, _do_bench_cudagraph)
    run = testing.Mark._run

    @functools.wraps(run)
    def run_report(mark: Any, bench: Any, *args: Any, **kwargs: Any) -> Any:
        function, mark.fn = mark.fn, _points_of(mark.fn, bench, watch)
        try:
            return run(mark, bench, *args, **kwargs)
        finally:
            mark.fn = function

    testing.Mark._run = run_report


def _benchmark_cpu(watch: Stopwatch, given: Arguments) -> Any:
    timed = timed_callable("benchmark_cpu", given["_callable"], method="events")
    return watch.time(timed).summary("median")


def _benchmark_gpu(mode: str, watch: Stopwatch, given: Arguments) -> Any:
    timed = timed_callable(
        "benchmark_gpu", given["_callable"], given.get("grad_to_none"), cold=True
    )
    result = _in_tritons_form(watch.time(timed), given, mode)
    return result[0] if given.get("quantiles") is not None and isinstance(result, list) else result


def patch_inductor(module: ModuleType, watch: Stopwatch) -> None:
    """Its `benchmark` chooses between these two."""
    replace_timer(module.Benchmarker, "benchmark_cpu", watch, _benchmark_cpu)
    for name, mode in (("TritonBenchmarker", "median"), ("InductorBenchmarker", "min")):
        if hasattr(module, name):
            replace_timer(
                getattr(module, name),
                "benchmark_gpu",
                watch,
                functools.partial(_benchmark_gpu, mode),
            )


def _using_profiling(watch: Stopwatch, given: Arguments) -> Any:
    timed = timed_callable("do_bench_using_profiling", given["fn"], cold=True)
    return watch.time(timed).summary("mean")


def patch_inductor_utils(module: ModuleType, watch: Stopwatch) -> None:
    replace_timer(module, "do_bench_using_profiling", watch, _using_profiling)


def _bench_gpu_time(name: str, watch: Stopwatch, given: Arguments) -> Any:
    arguments, keywords = given.get("input_args") or (), given.get("input_kwargs") or {}
    function = given["fn"]
    if arguments or keywords:
        function = functools.partial(function, *arguments, **keywords)
    is_graph = name.endswith("cudagraph") or given.get("use_cuda_graph")
    cold = given.get("cold_l2_cache", True) if given.get("l2_flush") is None else given["l2_flush"]
    # In a graph it rotates among copies of the arguments, so without any its cache stays warm.
    uses_cupti = name.endswith("cupti") or given.get("enable_cupti")
    cold = cold and (not is_graph or uses_cupti or function is not given["fn"])
    timed = timed_callable(
        name, function, cold=bool(cold), method="graph" if is_graph else "blocked"
    )
    return watch.time(timed).summary("all")


def patch_flashinfer(module: ModuleType, watch: Stopwatch) -> None:
    for name in (f"bench_gpu_time{suffix}" for suffix in FLASHINFER_TIMERS):
        replace_timer(module, name, watch, functools.partial(_bench_gpu_time, name))
