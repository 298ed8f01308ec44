"""The figures of docs/performance.md: bench.py BUILD [NAME...]. Run it on an idle machine."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from contention import contention
from exponential import (
    exponential,
    exponential_accuracy,
    exponential_jax,
    exponential_neighbours,
    exponential_threads,
    exponential_training,
    exponential_utilisation,
)
from householder import accuracy, householder, memory, neighbours, threads, training, utilisation
from models import logs, models, swaps, traces
from running import main, report, sweep
from scale import jobs, scale, timed
from sizes import a_third, check_growth, check_memory, past_32_bits
from tuning import crossover, faulty, identical, python_tuning, tuning
from verdicts import itself, needle, slowdowns


def import_seconds():
    return timed(sys.executable, "-c", "import torch")[0]


def overhead(build):
    imports = [import_seconds() for _ in range(5)]
    cases, wall = sweep(build, "matmul", "--budget", "5ms", m="1..10", k="1..10", n="1..10")
    each, once = wall / len(cases), statistics.median(imports)
    figure = f"A tiny case costs {each * 1e3:.2f} ms, importing torch {once:.2f} s"
    return report(f"{figure}: {once / each:.0f}x", "100x", once / each >= 100)


def isolate(build):
    flags = ("--stmt=torch.neg(x)", "--setup", "x = torch.ones(n)", "--budget", "5ms", "--isolate")

    def share():
        one, many = (sweep(build, *flags, n=sizes)[1] for sizes in ("1", "1..61"))
        return (many - one) / 60 / import_seconds()

    ratio = statistics.median(share() for _ in range(3))
    figure = f"A further Python case under --isolate costs {ratio:.3f} of importing torch"
    return report(figure, "0.08", ratio <= 0.08)


def start_up(build):
    script = "import ksweep, torch\n"
    script += "def neg(): return ksweep.Workload(torch.neg, torch.randn(64), torch.neg)"
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print(script, file=file, flush=True)
        ratio = statistics.median(sweep(build, file.name)[1] / import_seconds() for _ in range(11))
    figure = f"A one-case Python run takes {ratio:.2f} times as long as importing torch"
    return report(figure, "1.25", ratio <= 1.25)


def script(build):
    """Each side samples for 0.1 s a case, which is do_bench's default and half of Timer's."""
    path = Path(__file__).with_name("timer_script.py")
    with tempfile.TemporaryDirectory() as folder:
        alone = timed(sys.executable, path, f"{folder}/alone", "0.1")[0]
        flags = ("--budget", "100ms", "--", f"{folder}/hosted", "0.1")
        cases, hosted = sweep(build, f"--script={path}", *flags)
        theirs, ours = (json.loads(Path(folder, name).read_text()) for name in ("alone", "hosted"))
    ratio = statistics.median(own / other for own, other in zip(ours, theirs, strict=True))
    checked = sum(case["checked"] for case in cases)
    figure = f"A script of {len(ours)} Timer calls gets {ratio:.3f} times its own times, and takes "
    figure += f"{hosted / alone:.2f} times as long, with {checked} cases checked"
    met = abs(ratio - 1) <= 0.05 and hosted / alone <= 1.25 and checked == len(ours)
    return report(figure, "0.95 to 1.05, and 1.25", met)


def empty(build):
    (case,), _ = sweep(build, f"{build}/tests/faults.so:empty")
    nanoseconds = case["time_ms"] * 1e6
    return report(f"An empty workload reads {nanoseconds:.2f} ns", "under 5", nanoseconds < 5)


def agreement(build):
    ours, theirs = [], []
    for _ in range(15):
        (case,), _ = sweep(build, "matmul", m=64, k=64, n=64)
        ours.append(case["time_ms"] * 1e3)
        output = subprocess.check_output([build / "tests/google_mm", "--benchmark_format=json"])
        repetitions = json.loads(output)["benchmarks"]
        theirs += [row["real_time"] for row in repetitions if row.get("aggregate_name") == "median"]
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    figure = (
        f"64 x 64 mm: ksweep {statistics.median(ours):.2f} us, Google Benchmark "
        f"{statistics.median(theirs):.2f} us, median ratio of {len(ours)} pairs {ratio:.3f}"
    )
    return report(figure, "within 5%", abs(ratio - 1) <= 0.05)


def statement(build):
    import torch
    from torch.utils.benchmark import Timer

    met = True
    setup = "x = torch.ones(128); y = torch.ones(128); a = torch.ones(256, 256)"
    for code in ("hash(x)", "x * y", "a @ a"):
        ours, theirs = [], []
        for _ in range(11):
            (case,), _ = sweep(build, f"--stmt={code}", "--setup", setup)
            ours.append(case["time_ms"] * 1e6)
            timer = Timer(code, setup, globals={"torch": torch}, num_threads=1)
            theirs.append(timer.blocked_autorange(min_run_time=0.3).median * 1e9)
        ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
        time_ns = statistics.median(theirs)
        figure = f"{code}: Timer {time_ns:.0f} ns, median ratio of {len(ours)} pairs {ratio:.3f}"
        met &= report(figure, "within 5% or 30 ns", abs(ratio - 1) <= max(0.05, 30 / time_ns))
    return met


def matmul_phases(build, *flags):
    """The share of 500 fuzzed matmuls that the worker spent in each of its NVTX ranges."""
    recorder = build / "tests/nvtx_recorder.so"
    if not recorder.exists():
        print("Not measured: this build has no NVTX.\n")
        return None
    with tempfile.NamedTemporaryFile("r") as log:
        env = os.environ | {"NVTX_INJECTION64_PATH": str(recorder), "NVTX_LOG": log.name}
        sweep(build, "matmul", "--fuzz", "500", *flags, env=env)
        events = [line.split() for line in log]
    shares, whole = Counter(), int(events[-1][0]) - int(events[0][0])
    phases, in_case = {}, False  # Only those that are open, since each worker numbers from 1.
    for stamp, kind, number, *name in events:
        if kind == "end" and number in phases:
            phase, start = phases.pop(number)
            shares[phase] += (int(stamp) - start) / whole
        elif len(name) > 1:  # The measuring of the device's peaks counts against them all.
            in_case = "peak=true" not in name
        elif kind == "start" and in_case and name != ["ksweep@sample"]:
            phases[number] = (name[0], int(stamp))
    return shares


def efficiency(build):
    if not (shares := matmul_phases(build, "--budget", "20ms")):
        return True
    share = shares.total()
    return report(
        f"500 fuzzed matmuls: {share:.1%} in work, inputs and checks", "70%", share >= 0.7
    )


def checking(build):
    if not (shares := matmul_phases(build)):
        return True
    added = shares["ksweep@check"] / (1 - shares["ksweep@check"])
    return report(f"Checks add {added:.1%} to 500 fuzzed matmuls", "20% at most", 0 < added <= 0.2)


def plot(build):
    if not (sweep_file := os.environ.get("KSWEEP_P100_SWEEP")):
        print("Plotting is not measured: KSWEEP_P100_SWEEP names no benchmark_fwdbwd.pth.\n")
        return True
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--ratio", "aten/ksweep", "-o", f"{folder}/ratio.png"]
        command = (build / "bin/ksweep", "plot", sweep_file, *flags)
        ratio = statistics.median(timed(*command)[0] / import_seconds() for _ in range(7))
    figure = f"The P100 sweep's ratio map takes {ratio:.2f} times as long as importing torch"
    return report(figure, "under 3", ratio < 3)


if __name__ == "__main__":
    kernel = (householder, neighbours, utilisation, threads, accuracy, memory, training)
    main(
        *kernel,
        overhead,
        isolate,
        start_up,
        empty,
        agreement,
        statement,
        script,
        efficiency,
        checking,
        check_memory,
        check_growth,
        a_third,
        past_32_bits,
        contention,
        itself,
        slowdowns,
        needle,
        scale,
        jobs,
        plot,
        exponential,
        exponential_accuracy,
        exponential_jax,
        exponential_neighbours,
        exponential_threads,
        exponential_training,
        exponential_utilisation,
        models,
        swaps,
        logs,
        traces,
        tuning,
        python_tuning,
        identical,
        faulty,
        crossover,
    )
