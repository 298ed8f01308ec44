"""A model's time against the sum of its operators', and what reading their recordings takes."""

import json
import os
import re
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from running import report, sweep
from scale import timed

ARCHITECTURES = Path(__file__).with_name("architectures.py")


EXAMPLES = Path(__file__).resolve().parents[2] / "scenarios/examples"
LANGUAGE_MODEL = EXAMPLES / "language_model.py"


def tools_env(build):
    return "--env", f"tools={build}/tools"  # It has transformers.


def replayed_over_eager(build, what, pass_, folder, pairs):
    """Medians of the eager time, of the total and the time between operators as shares of that, and
    of the share of the total that has a module."""
    calls, env = f"{folder}/model.ops", tools_env(build)
    capture = ["capture", what, "-a", f"pass={pass_}", "--device", "cpu", *env, "-o", calls]
    subprocess.run([build / "bin/ksweep", *capture], check=True, capture_output=True)

    def eager():
        return sweep(build, what, *env, "--budget", "3s", pass_=pass_)[0][0]["time_ms"]

    def replayed():
        cases, _ = sweep(build, calls, "--budget", "100ms")
        times = [
            (case["time_ms"] * case["case"]["calls"], case["case"]["module"]) for case in cases
        ]
        return sum(time for time, _ in times), sum(time for time, module in times if module)

    between_ms = int(re.findall(r"between: (\d+)us", Path(calls).read_text())[0]) / 1000
    times = [(eager(), *replayed()) for _ in range(pairs)]
    rows = [(own, total / own, between_ms / own, placed / total) for own, total, placed in times]
    figures = zip(*rows, strict=True)
    return map(statistics.median, figures)


def models(build):
    met = True
    runs = [(f"{LANGUAGE_MODEL}:decode", "fwd", 7), (f"{LANGUAGE_MODEL}:prefill", "fwd", 3)]
    runs += [
        (f"{ARCHITECTURES}:{model}", pass_, 3)
        for model in ("resnet18", "distilgpt2")
        for pass_ in ("fwd", "fwd_bwd")
    ]
    with tempfile.TemporaryDirectory() as folder:
        for what, pass_, pairs in runs:
            eager, ratio, between, placed = replayed_over_eager(build, what, pass_, folder, pairs)
            name = f"{what.rpartition(':')[2]} {pass_}"
            figure = f"{name}: eager {eager:.0f} ms, replayed {ratio:.2f} of that"
            met &= report(figure, "within 15%", abs(ratio - 1) <= 0.15)
            print(f"{name}: with the time between its operators, {ratio + between:.2f}\n")
            met &= report(f"{name}: {placed:.1%} has a module", "95%", placed >= 0.95)
    return met


IGNORES_ITS_WEIGHT = """
import torch

def LlamaRMSNorm(self, x):
    return torch.rms_norm(x, x.shape[-1:], None, self.variance_epsilon)
"""


def swaps(build):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bad.py").write_text(IGNORES_ITS_WEIGHT)
        flags = [f"--swap=fused={EXAMPLES}/fused_norm.py", f"--swap=bad={folder}/bad.py"]
        flags += [*tools_env(build), "--device", "cpu", "--budget", "2s", "--max-replicates", "8"]
        program, run = build / "bin/ksweep", f"{folder}/run"
        subprocess.run(
            [program, "run", f"{LANGUAGE_MODEL}:decode", *flags, "-o", run], capture_output=True
        )
        for verb in ("export", "compare"):
            subprocess.run([program, verb, run, "-o", f"{folder}/{verb}.json"], capture_output=True)
        _, fused, bad = json.loads(Path(folder, "export.json").read_text())["cases"]
        pair = json.loads(Path(folder, "compare.json").read_text())["cases"][0]
    speed_up = f"{1 / pair['ratio']:.3f}x [{1 / pair['high']:.3f}, {1 / pair['low']:.3f}]"
    is_right = fused["outcome"] == "ok" and fused["checked"]
    met = report(f"A fused RMSNorm is {fused['outcome']}, at {speed_up}", "checked", is_right)
    is_named = bad["outcome"] == "wrong" and "LlamaRMSNorm went wrong first" in bad["evidence"]
    return (
        report(f"One without its weight is {bad['outcome']}", "wrong and named", is_named) and met
    )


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
