"""What tuning costs and what it finds, on a real kernel and on planted landscapes."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from running import report, sweep

TILES = ["rows", "depth", "columns", "unroll"]
FAULTY = """
import ctypes, ksweep, torch

def ways(way):
    def run(x):
        if way == "crashes":
            ctypes.string_at(0)
        return x if way == "wrong" else x.exp().log().sin() if way == "slow" else x.sin()

    return ksweep.Workload(run, torch.rand(50000) + 1, torch.sin)
"""
BLOCKED_SUM = """
import ksweep, torch

SIZES = [2**i for i in range(4, 12)]

@ksweep.scenario(rows=SIZES, columns=SIZES, way=range(4))
def blocked_sum(n, rows, columns, way):
    add = [torch.sum, torch.nansum, lambda b: b.sum(0).sum(), lambda b: b.sum(1).sum()][way]

    def run(x):
        return sum(add(block) for strip in x.split(rows) for block in strip.split(columns, 1))

    return ksweep.Workload(run, torch.rand(n, n), torch.sum)
"""


def tune(build, what, *flags):
    """Its dispatch table, and its wall time."""
    ksweep = build / "bin/ksweep"
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        command = [ksweep, "tune", what, "--device", "cpu", "-o", run, *flags]
        subprocess.run(command, check=True, capture_output=True)
        wall = time.perf_counter() - start
        export = [ksweep, "export", run, "--layout", "dispatch", "-o", f"{run}/best.json"]
        subprocess.run(export, check=True)
        return json.loads(Path(run, "best.json").read_text()), wall


def afresh(build, kernel, n, best, winner):
    """The winner's time over the best's, interleaved in new processes."""
    if all(best[name] == winner[name] for name in TILES):
        return 1
    with tempfile.TemporaryDirectory() as run:
        rows = [json.dumps({name: one[name] for name in TILES}) for one in (best, winner)]
        Path(run, "pair.jsonl").write_text("\n".join(rows))
        flags = ["--cases", f"{run}/pair.jsonl", "-a", f"n={n}", "--compare", "case", "-o", run]
        flags += ["--budget", "200ms", "--max-replicates", "5", "--device", "cpu"]
        for words in (["run", kernel, *flags], ["compare", run, "-o", f"{run}/pair.json"]):
            subprocess.run([build / "bin/ksweep", *words], check=True, capture_output=True)
        return json.loads(Path(run, "pair.json").read_text())["pairs"][0]["ratio"]


def tuning(build):
    kernel = f"{build}/tests/tiled_matmul.so"
    flags = ("-a", "n=24,32,48,64,96,128,160,192", "--budget", "200ms")
    cases, whole = sweep(build, kernel, *flags)
    found, wall = tune(build, kernel, *flags, "--over", ",".join(TILES))
    figure = (
        f"Tuning {len(cases):,} cases takes {wall:.0f} s, {wall / whole:.0%} of the sweep's time"
    )
    met = report(figure, "20%", wall <= whole / 5)
    ratios = []
    for shape in found["shapes"]:
        n = shape["shape"]["n"]
        best = min((c for c in cases if c["case"]["n"] == n), key=lambda case: case["time_ms"])
        ratios.append(afresh(build, kernel, n, best["case"], shape["winner"]))
    near = sum(ratio <= 1.03 for ratio in ratios) / len(ratios)
    figure = f"The winners over the sweep's best: {', '.join(f'{ratio:.3f}' for ratio in ratios)}"
    return report(figure, "within 3% at 95% of shapes", near >= 0.95) and met


def python_tuning(build):
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print(BLOCKED_SUM, file=file, flush=True)
        flags = ("-a", "n=128,256,512", "--budget", "200ms")
        cases, whole = sweep(build, file.name, *flags)
        wall = tune(build, file.name, *flags, "--over", "rows,columns,way")[1]
    figure = (
        f"Tuning {len(cases)} Python cases takes {wall:.0f} s, {wall / whole:.0%} of the sweep's"
    )
    return report(figure, "30%", wall <= 0.3 * whole)


def identical(build):
    flags = ("--args", "randn(n, n), randn(n, n + 0 * tile)", "-a", "n=32,96", "-a", "tile=1..16")
    claims, runs = 0, 20
    for _ in range(runs):
        found, _ = tune(build, "aten::mm", *flags, "--over", "tile", "--budget", "50ms")
        gains = [shape["over_baseline"] for shape in found["shapes"]]
        claims += len(found["rules"]) > 1 or not all(gain["tied"] for gain in gains)
    figure = f"Among identical candidates, {claims} of {runs} runs claim a gain"
    return report(figure, "5%", claims <= 0.05 * runs)


def faulty(build):
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print(FAULTY, file=file, flush=True)
        flags = ("-a", "way=slow,wrong,crashes,right", "--over", "way", "--replicates", "3")
        winner = tune(build, file.name, *flags, "--budget", "50ms")[0]["shapes"][0]["winner"]["way"]
    figure = f"Beside a faster wrong candidate and one that crashes, '{winner}' wins"
    return report(figure, "right", winner == "right")


def crossover(build):
    planted = 3000
    args = f"randn(16 * n if way == 0 else 4 * n + {12 * planted})"
    flags = ("--args", args, "-a", "way=0,1", "-a", "n=1,65536", "--over", "way", "--refine", "n")
    found, _ = tune(build, "aten::sin", *flags, "--budget", "100ms")
    (one,), sizes = found["crossovers"], len(found["shapes"])
    if one["at"] is None:
        return report(f"No crossover is given, from {sizes} sizes", "within 5%", False)
    figure = f"A crossover at {planted} is put at {one['at']:.0f} ({one['low']} to {one['high']})"
    met = abs(one["at"] / planted - 1) <= 0.05 and sizes <= 20
    return report(f"{figure}, from {sizes} sizes", "within 5%, in 20 sizes", met)
