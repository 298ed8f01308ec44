"""Tunes a Triton matmul with ksweep and with Triton's own autotuner, each from an empty cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import BUILD, FOLDER, ksweep, sweep
from verdict_lines import FAILED, IS_SIMULATED, OK, attempt, say, say_time

EXAMPLE = Path(__file__).resolve().parents[2] / "scenarios/examples/triton_matmul.py"
SIZE = 16 if IS_SIMULATED else 4096
LAUNCH = f"""
import torch, triton_matmul as own
{{before}}
own.product(*torch.randn(2, {SIZE}, {SIZE}, device="cuda", dtype=torch.float16))
print(*own.product_kernel.best_config.all_kwargs().values())
"""


def from_an_empty_cache(action):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        start = time.monotonic()
        result = action()
    del os.environ["TRITON_CACHE_DIR"]
    return result, time.monotonic() - start


def configuration_taken(before):
    path = os.pathsep.join(map(str, (EXAMPLE.parent, FOLDER, BUILD / "lib/ksweep/python")))
    command = [sys.executable, "-c", LAUNCH.format(before=before)]
    return subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": path}, text=True
    ).split()


def compare():
    flags = ["--over=autotune"]
    if IS_SIMULATED:  # Only the interpreter gives answers there, and it gives Triton no times.
        os.environ["TRITON_INTERPRET"] = "1"
        flags += ["--budget=1ms", "--search-time=1ms", "--replicates=2", "--max-replicates=2"]
    _, ours_s = from_an_empty_cache(lambda: sweep("autotune", EXAMPLE, *flags, verb="tune", n=SIZE))
    for name in ("winners.json", "winners.py"):
        ksweep("export", FOLDER / "autotune", "--layout=dispatch", "-o", FOLDER / name)
    (shape,) = json.loads((FOLDER / "winners.json").read_text())["shapes"]
    winner = list(map(str, shape["winner"].values()))
    is_taken = configuration_taken("import winners; winners.apply()") == winner
    say(OK if shape["checked"] and is_taken else FAILED, "the kernel takes its checked winner")

    theirs, theirs_s = (
        ([], 1) if IS_SIMULATED else from_an_empty_cache(lambda: configuration_taken(""))
    )
    gain = shape["over_baseline"]
    text = f"{winner} is {gain['speedup']:.3f}x as fast as {list(shape['tritons_pick'].values())}"
    say_time(
        "the winner over Triton's pick", text, "no slower", gain["tied"] or gain["speedup"] > 1
    )
    text = f"{ours_s:.0f} s / {theirs_s:.0f} s; by itself, Triton picked {theirs}"
    say_time("ksweep's tuning / Triton's own", text)


if __name__ == "__main__":
    attempt("the tuning", compare)
