"""A model's time against the sum of its operators', and what reading their recordings takes."""

import json
import os
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from running import report, sweep
from scale import timed

ARCHITECTURES = Path(__file__).with_name("architectures.py")


def replayed_over_eager(build, model, pass_, folder):
    what, calls = f"{ARCHITECTURES}:{model}", f"{folder}/{model}.ops"
    env = ("--env", f"tools={build}/tools")  # It has transformers.
    capture = ["capture", what, "-a", f"pass={pass_}", "--device", "cpu", *env, "-o", calls]
    subprocess.run([build / "bin/ksweep", *capture], check=True, capture_output=True)

    def eager():
        return sweep(build, what, *env, "--samples", "5", pass_=pass_)[0][0]["time_ms"]

    def replayed():
        cases, _ = sweep(build, calls, "--budget", "100ms")
        return sum(case["time_ms"] * case["case"]["calls"] for case in cases)

    times = [(eager(), replayed()) for _ in range(3)]
    return statistics.median(e for e, _ in times), statistics.median(r / e for e, r in times)


def models(build):
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for model in ("resnet18", "distilgpt2"):
            for pass_ in ("fwd", "fwd_bwd"):
                eager, ratio = replayed_over_eager(build, model, pass_, folder)
                figure = f"{model} {pass_}: eager {eager:.0f} ms, replayed {ratio:.2f} of that"
                met &= report(figure, "within 15%", abs(ratio - 1) <= 0.15)
    return met


def logs(build):
    if not (folder := os.environ.get("KSWEEP_OPERATOR_LOGS")):
        print("Logs are not measured: KSWEEP_OPERATOR_LOGS names no folder of them.\n")
        return True
    lines = [line for log in Path(folder).rglob("*.txt") for line in log.read_text().splitlines()]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        for line in lines:  # With a count of 1 each, the calls are the rows.
            print(f"cnt: 1,{line.partition(',')[2]}" if line[:4] == "cnt:" else line, file=file)
        file.flush()
        printed = subprocess.check_output([build / "tests/prepare_on_meta", file.name], text=True)
    rows, failed = 0, Counter()
    for count, op, reason in (line.split("\t") for line in printed.splitlines()):
        rows += int(count)
        failed[op] += int(count) if reason else 0
    ready = rows - failed.total()
    figure = f"{ready:,} of {rows:,} rows are prepared and called on meta; not {dict(+failed)}"
    return report(figure, "99%", ready >= 0.99 * rows)


def write_trace(path, size):
    """Steps of linear around addmm at 1,000 shapes, with events as small as the profiler's."""
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        for step in range(size // 520):
            for depth, name in enumerate(("aten::linear", "aten::addmm")):
                shapes = {"Input type": ["float"] * 2, "Input Dims": [[step % 1000, 8], [8, 8]]}
                shapes |= {"Input Strides": [[8, 1], [8, 1]], "Concrete Inputs": ["", ""]}
                times = {"ts": 7e12 + 10.125 * step + depth, "dur": 9.5 - 2 * depth}
                event = {"ph": "X", "cat": "cpu_op", "name": name, "pid": 4321, "tid": 4321}
                file.write(json.dumps(event | times | {"args": shapes}) + ",\n")
        file.write("{}]}")


def traces(build):
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        for size in (10**8, 10**9):
            write_trace(path, size)
            found.append(timed(build / "bin/ksweep", "run", path, "--dry-run", "-o", folder))
        gigabytes = path.stat().st_size / 1e9
    (small, _), (large, peak) = found
    figure = f"A trace of {gigabytes:.2f} GB takes {large:.1f} s and {peak:.0f} MiB"
    met = report(figure, "500 MiB", peak <= 500)
    return (
        report(f"That is {large / small:.1f}x a tenth's time", "12x", large <= 12 * small) and met
    )
