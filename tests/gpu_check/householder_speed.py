"""Tunes our Householder kernels' paths, or races the product against its peers."""

import importlib.util
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import running
from runs import BUILD, FOLDER, ksweep, only_ok, sweep
from verdict_lines import FIGURE, IS_SIMULATED, OK, attempt, say, say_time

CELLS = running.CELLS[:2] if IS_SIMULATED else running.CELLS
#: ATen's backward allows no better method.
FLAGS = ("--method", "events", "--budget", "1ms" if IS_SIMULATED else "200ms")
PATHS = "chosen,registers,shared,streamed,wy32,wy64,wy128"


def tune():
    shapes = {"b": "1,32,512", "d": "16,128,1024", "r": "4,32,128,1024"}
    shapes = {"b": 1, "d": 16, "r": 4} if IS_SIMULATED else shapes
    flags = ("--over", "path", "--budget", "1ms" if IS_SIMULATED else "50ms")
    flags += ("--replicates", "3", "--max-replicates", "3")
    what = BUILD / "tests/householder_paths.so"
    cases = sweep("paths", what, *flags, verb="tune", path=PATHS, pass_="fwd_bwd", **shapes)
    by_shape = defaultdict(dict)
    for case in only_ok(cases):
        by_shape[tuple(case["case"][size] for size in "bdr")][case["case"]["path"]] = case[
            "time_ms"
        ]
    losses = {shape: own["chosen"] / min(own.values()) for shape, own in by_shape.items()}
    worst = max(losses, key=losses.get)
    figure = (
        f"{statistics.geometric_mean(losses.values()):.2f}x, and {losses[worst]:.2f}x at {worst}"
    )
    say_time("the path that our rule chooses / the best path", figure)
    ksweep("export", FOLDER / "paths", "--layout", "dispatch", "-o", FOLDER / "paths.h")
    say(OK, f"the winners at {len(losses)} shapes are in paths.h, in the archive")


def times_of(name, what, *flags, cells=CELLS, **axes):
    """By shape, and then by impl."""
    listing = FOLDER / f"{name}.csv"
    listing.write_text("b,d,r\n" + "".join(f"{b},{d},{r}\n" for b, d, r in cells))
    times = defaultdict(dict)
    for case in only_ok(sweep(name, what, "--cases", listing, *FLAGS, *flags, **axes)):
        shape = tuple(case["case"][size] for size in "bdr")
        times[shape][case["case"].get("impl", name)] = case["time_ms"]
    return times


def race():
    times = times_of("race", "householder", impl="ksweep,ksweep_tau,aten", pass_="fwd_bwd")
    if importlib.util.find_spec("torch_householder") is None:
        say(FIGURE, "torch-householder is not installed, so ATen is the only peer")
    else:
        for shape, own in times_of("peer", running.PEER, "--setup", running.PEER_SETUP).items():
            times[shape] |= own
    ratios = []
    for shape, own in times.items():
        if {"ksweep", "aten"} <= set(own):
            ratios.append(min(own["aten"], own.get("peer", own["aten"])) / own["ksweep"])
            say_time(f"{shape}, in ms", ", ".join(f"{name} {ms:.4g}" for name, ms in own.items()))
    mean = statistics.geometric_mean(ratios)
    say_time("the faster peer / ours, as a geometric mean", f"{mean:.1f}x", "10x", mean >= 10)
    # Compiling takes long, so this comes last, and has a third of the shapes.
    script = Path(running.__file__).with_name("compiled_wy.py")
    backend = "aot_eager" if IS_SIMULATED else "inductor"  # Triton's kernels write nothing there.
    for shape, own in times_of("compiled", script, cells=CELLS[1::3], backend=backend).items():
        ratio = own["compiled"] / times[shape]["ksweep"]
        say_time(f"{shape}, the WY formulas under torch.compile / ours", f"{ratio:.1f}x")


if __name__ == "__main__":
    attempt(sys.argv[3], {"tune": tune, "race": race}[sys.argv[3]])
