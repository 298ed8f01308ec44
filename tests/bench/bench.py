"""The figures of docs/performance.md: bench.py BUILD [NAME...]. Run it on an idle machine.

Every ratio comes from one run, with its two sides measured in turn.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CELLS = [
    (1, 4, 4),
    (1, 64, 16),
    (1, 256, 256),
    (1, 1024, 32),
    (1, 1024, 1024),
    (1, 2048, 128),
    (32, 64, 64),
    (32, 256, 32),
    (128, 512, 4),
    (128, 1024, 1),
    (512, 32, 32),
    (2048, 4, 4),
    (2048, 16, 8),
]


def sweep(build, what, *flags, **axes):
    """Returns the cases of a run on the CPU, all of them ok, and its wall time."""
    ksweep = build / "bin/ksweep"
    for name, values in axes.items():
        flags += ("-a", f"{name.rstrip('_')}={values}")
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        command = [ksweep, "run", what, "--device", "cpu", "-o", run, *flags]
        subprocess.run(command, check=True, capture_output=True)
        wall = time.perf_counter() - start
        subprocess.run([ksweep, "export", run, "-o", f"{run}/run.json"], check=True)
        cases = json.loads(Path(run, "run.json").read_text())["cases"]
    assert all(case["outcome"] == "ok" for case in cases), cases
    return cases, wall


def report(figure, target, met):
    print(f"{figure}  [target: {target}; {'met' if met else 'MISSED'}]\n", flush=True)
    return met


def householder(build):
    print("| b | d | r | aten, ms | ksweep, ms | ratio |\n|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for b, d, r in CELLS:
        cases, _ = sweep(build, "householder", impl="aten,ksweep", pass_="fwd_bwd", b=b, d=d, r=r)
        assert all(case["checked"] for case in cases), cases
        aten, ours = (case["time_ms"] for case in cases)
        ratios.append(aten / ours)
        print(f"| {b} | {d} | {r} | {aten:.4g} | {ours:.3g} | {aten / ours:.1f} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    return report(f"ksweep against aten, geometric mean: {mean:.1f}x", "15x", mean >= 15)


def memory(build):
    (case,), _ = sweep(build, "householder", pass_="fwd_bwd", b=1, d=32768, r=16)
    peak = case["peak_bytes"] / 2**20
    return report(f"Peak memory at b=1, d=32768, r=16: {peak:.1f} MiB", "under 100", peak < 100)


def overhead(build):
    imports = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        imports.append(time.perf_counter() - start)
    cases, wall = sweep(build, "matmul", "--budget", "5ms", m="1..10", k="1..10", n="1..10")
    each, once = wall / len(cases), statistics.median(imports)
    figure = f"A tiny case costs {each * 1e3:.2f} ms, importing torch {once:.2f} s"
    return report(f"{figure}: {once / each:.0f}x", "150x", once / each >= 150)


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


BENCHMARKS = {f.__name__: f for f in (householder, memory, overhead, empty, agreement)}

if __name__ == "__main__":
    names = sys.argv[2:] or BENCHMARKS
    met = [BENCHMARKS[name](Path(sys.argv[1]).resolve()) for name in names]
    sys.exit(0 if all(met) else 1)
