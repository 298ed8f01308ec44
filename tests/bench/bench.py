"""The figures of docs/performance.md: bench.py BUILD [NAME...]. Run it on an idle machine."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter

from contention import contention
from models import logs, models, traces
from running import CELLS, PEER, PEER_SETUP, main, report, sweep
from scale import jobs, scale, timed
from tuning import crossover, faulty, identical, tuning
from verdicts import itself, needle, slowdowns

DTYPES = ("float32", "float64")


def householder(build):
    print("| b | d | r | ksweep, ms | aten, ms | torch-householder, ms | over aten | over both |")
    print("|--:" * 8 + "|")
    over_aten, over_both = [], []
    peer = ("--setup", PEER_SETUP, "--env", f"peer={build}/tools")
    for b, d, r in CELLS:
        cases, _ = sweep(build, "householder", impl="aten,ksweep", pass_="fwd_bwd", b=b, d=d, r=r)
        assert all(case["checked"] for case in cases), cases
        cases += sweep(build, PEER, *peer, b=b, d=d, r=r)[0]
        aten, ours, theirs = (case["time_ms"] for case in cases)
        over_aten.append(aten / ours)
        over_both.append(min(aten, theirs) / ours)
        times = f"{ours:.3g} | {aten:.4g} | {theirs:.4g}"
        print(f"| {b} | {d} | {r} | {times} | {over_aten[-1]:.1f} | {over_both[-1]:.1f} |")
    mean, least = statistics.geometric_mean(over_aten), min(over_aten)
    figure = f"Against aten: geometric mean {mean:.1f}x, least {least:.1f}x"
    met = report(figure, "40x and 4x", mean >= 40 and least >= 4)
    mean = statistics.geometric_mean(over_both)
    return report(f"Against the faster peer: {mean:.1f}x", "10x", mean >= 10) and met


def utilisation(build):
    n, shares = 1024, []
    for _ in range(7):
        (ours,), _ = sweep(build, "householder", pass_="fwd_bwd", b=1, d=n, r=n)
        (mm,), _ = sweep(build, "matmul", m=n, k=n, n=n)
        shares.append(3 * (2 * n**3 - 2 * n**3 / 3) / ours["time_ms"] * 1e3 / mm["flops_per_s"])
    share = statistics.median(shares)
    return report(f"1 x 1024 x 1024 reaches {share:.0%} of mm's FLOP/s", "60%", share >= 0.6)


def threads(build):
    gains = []
    for _ in range(7):
        cases, _ = sweep(build, "householder", pass_="fwd_bwd", b=512, d=32, r=32, threads="1,2")
        gains.append(cases[0]["time_ms"] / cases[1]["time_ms"])
    gain = statistics.median(gains)
    return report(f"Two threads at 512 x 32 x 32: {gain:.2f}x", "1.6x", gain >= 1.6)


def accuracy(build):
    with tempfile.NamedTemporaryFile("w") as cells:
        print("b d r", *("{} {} {}".format(*cell) for cell in CELLS), sep="\n", file=cells)
        cells.flush()
        flags = ("--cases", cells.name, "--samples", "1")
        cases, _ = sweep(build, "householder", *flags, dtype="float32,float64")
    single, double = (max(c["error"] for c in cases if c["case"]["dtype"] == t) for t in DTYPES)
    figure = f"max |Q^T Q - I|: {single:.1e} in float32, {double:.1e} in float64"
    return report(figure, "5e-6 and 1e-14", single < 5e-6 and double < 1e-14)


def memory(build):
    (case,), _ = sweep(build, "householder", pass_="fwd_bwd", b=1, d=32768, r=16)
    peak = case["peak_bytes"] / 2**20
    return report(f"Peak memory at b=1, d=32768, r=16: {peak:.1f} MiB", "under 100", peak < 100)


def import_seconds():
    return timed(sys.executable, "-c", "import torch")[0]


def overhead(build):
    imports = [import_seconds() for _ in range(5)]
    cases, wall = sweep(build, "matmul", "--budget", "5ms", m="1..10", k="1..10", n="1..10")
    each, once = wall / len(cases), statistics.median(imports)
    figure = f"A tiny case costs {each * 1e3:.2f} ms, importing torch {once:.2f} s"
    return report(f"{figure}: {once / each:.0f}x", "150x", once / each >= 150)


def start_up(build):
    script = "import ksweep, torch\n"
    script += "def neg(): return ksweep.Workload(torch.neg, torch.randn(64), torch.neg)"
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print(script, file=file, flush=True)
        ratio = statistics.median(sweep(build, file.name)[1] / import_seconds() for _ in range(11))
    figure = f"A one-case Python run takes {ratio:.2f} times as long as importing torch"
    return report(figure, "1.25", ratio <= 1.25)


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
    # The measuring of the device's peaks counts against them all.
    phases, in_case = {}, False
    for stamp, _, number, *name in (event for event in events if event[1] == "start"):
        if len(name) > 1:
            in_case = "peak=true" not in name
        elif in_case and name != ["ksweep@sample"]:
            phases[number] = (name[0], int(stamp))
    shares, whole = Counter(), int(events[-1][0]) - int(events[0][0])
    for stamp, kind, number, *_ in events:
        if kind == "end" and number in phases:
            shares[phases[number][0]] += (int(stamp) - phases[number][1]) / whole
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
    return report(f"Checks add {added:.1%} to 500 fuzzed matmuls", "25% at most", 0 < added <= 0.25)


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
    kernel = (householder, utilisation, threads, accuracy, memory)
    main(
        *kernel,
        overhead,
        start_up,
        empty,
        agreement,
        statement,
        efficiency,
        checking,
        contention,
        itself,
        slowdowns,
        needle,
        scale,
        jobs,
        plot,
        models,
        logs,
        traces,
        tuning,
        identical,
        faulty,
        crossover,
    )
