"""Checks of large cases."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from running import report

LARGE = Path(__file__).resolve().parents[1] / "support/large.py"
SCENARIO = f"{LARGE}:large"
MIB = 2**20
WORKER_GENERATION = 4  # Below ksweep come a keeper, a fork server and another keeper.


def descendants(pid, generation):
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from descendants(child, generation - 1) if generation > 1 else [child]


def resident_peak(pid):
    """The most that the process has had in memory, with every mapped page of a file."""
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    return 0


def file_bytes(pid, folder):
    """Those of the files in that folder which the process has mapped."""
    with contextlib.suppress(OSError):
        lines = [
            line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if folder in line
        ]
        return sum(
            int(end, 16) - int(start, 16)
            for start, end in (re.split("[- ]", line)[:2] for line in lines)
        )
    return 0


def watched_run(build, what, *flags, **axes):
    """The cases, the largest resident size of any of its workers, and the most bytes in files."""
    for name, values in axes.items():
        flags += ("-a", f"{name.rstrip('_')}={values}")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        ksweep, run = build / "bin/ksweep", f"{folder}/run"
        command = [ksweep, "run", what, "--device", "cpu", "--samples", "1", "-o", run, *flags]
        env, quiet = os.environ | {"TMPDIR": folder}, subprocess.DEVNULL
        process = subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet)
        resident = in_files = 0
        while process.poll() is None:
            for pid in descendants(process.pid, WORKER_GENERATION):
                resident = max(resident, resident_peak(pid))
                in_files = max(in_files, file_bytes(pid, folder))
            time.sleep(0.1)
        subprocess.run([ksweep, "export", run, "-o", f"{run}/run.json"], check=True, stderr=quiet)
        cases = json.loads(Path(run, "run.json").read_text())["cases"]
        records = [
            json.loads(line)["record"]
            for line in Path(run, "journal.jsonl").read_text().splitlines()
        ][1:]
    for case in cases:
        case["wall_s"] = next(r["wall_ns"] / 1e9 for r in records if r["case"] == case["case"])
    return cases, resident, in_files


def is_judged(case):
    return case["checked"] and case["outcome"] == (
        "ok" if case["case"]["impl"] == "right" else "wrong"
    )


def describe(case):
    return (
        f"{case['case']['impl']} is {case['outcome']}{'' if case['checked'] else ', unchecked'} "
        f"({case['reference_dtype']}, {case['reference_slices']} slices, {case['wall_s']:.0f} s)"
    )


def held_bytes(build):
    """What a worker holds before any case, which a memory limit on the CPU includes."""
    command = [build / "bin/ksweep", "run", SCENARIO, "--device", "cpu", "--memory-limit", "1B"]
    with tempfile.TemporaryDirectory() as run:
        refusal = subprocess.run([*command, "-o", run], capture_output=True, text=True).stderr
    return (int(re.search(r"at least (\d+) MiB", refusal)[1]) - 32) * MIB


def check_memory(build):
    met = True
    for dtype in ("float32", "bfloat16"):
        _, idle, _ = watched_run(build, SCENARIO, impl="right", dtype=dtype, mib=1)
        for impl in ("right", "wrong_last"):
            (case,), resident, in_files = watched_run(
                build, SCENARIO, impl=impl, dtype=dtype, mib=128
            )
            ratio = (resident - idle) / (127 * MIB)
            figure = (
                f"Checking relu on 128 MiB of {dtype} takes {ratio:.1f} times that in memory, and "
                f"{in_files / (128 * MIB):.0f} times in files; {describe(case)}"
            )
            met &= report(figure, "5 times at most", is_judged(case) and ratio <= 5)
    return met


def check_growth(build):
    _, idle, _ = watched_run(build, SCENARIO, impl="right", mib=1)
    (small,), low, _ = watched_run(build, SCENARIO, impl="right", mib=64)
    (large,), high, _ = watched_run(build, SCENARIO, impl="right", mib=640)
    ratios = large["wall_s"] / small["wall_s"], (high - idle) / (low - idle)
    figure = (
        "From 64 to 640 MiB, a checked relu takes {:.1f} times the time and {:.1f} times the memory"
    )
    met = is_judged(small) and is_judged(large) and max(ratios) <= 12
    return report(figure.format(*ratios), "12 times at most", met)


def a_third(build):
    held, cases = held_bytes(build), []
    kinds = {
        "elementwise": 32,
        "row_sums": 64,
        "norm": 64,
        "matmul": 32,
        "convolution": 32,
        "attention": 16,
    }
    for kind, mib in kinds.items():
        for pass_, dtype in ((p, d) for p in ("fwd", "fwd_bwd") for d in ("float32", "bfloat16")):
            axes = {"kind": kind, "pass_": pass_, "dtype": dtype, "mib": mib}
            # Without a reference, the run only times the case and finds its peak.
            (timed,), _, _ = watched_run(build, SCENARIO, impl="unjudged", **axes)
            limit = f"{held + 3 * int(timed['peak_bytes'])}B"
            own, _, _ = watched_run(build, SCENARIO, "--memory-limit", limit, **axes)
            print(
                f"{kind}, {pass_}, {dtype}, peak {timed['peak_bytes'] / MIB:.0f} MiB:",
                *map(describe, own),
                flush=True,
            )
            cases += own
    judged = sum(map(is_judged, cases))
    figure = (
        f"At a third of the memory that they may use, {judged} of {len(cases)} cases are judged"
    )
    return report(figure, "all", judged == len(cases))


def past_32_bits(build):
    cases, resident, _ = watched_run(build, f"{LARGE}:row_sums", "--timeout", "10min")
    figure = f"Row sums of over 2^31 elements, in {resident / 2**30:.1f} GiB: " + "; ".join(
        map(describe, cases)
    )
    return report(figure, "both judged", all(map(is_judged, cases)))
