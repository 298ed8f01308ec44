"""Holds ksweep's times, and the kernels that it ran, against those of a plain Python process."""

import json
import subprocess
import sys
from pathlib import Path

from runs import FOLDER, only_ok, sweep
from verdict_lines import FAILED, IS_SIMULATED, OK, attempt, say, say_time

HERE = Path(__file__).parent
SHARE, LEAST_MS = 0.02, 0.001
#: Each outside timer, and the --method and the cache with which ksweep measures the same thing.
PEERS = {
    "do_bench": ("auto", "cold"),
    "do_bench_cudagraph": ("graph", "warm"),
    "profiler": ("cupti", "warm"),
}


def time_outside():
    path = FOLDER / "outside_timers.json"
    path.unlink(missing_ok=True)
    status = subprocess.run([sys.executable, HERE / "plain_timers.py", path]).returncode
    if status != 0:
        say(FAILED, f"the plain process ended with status {status}; the stage's log says more")
    return json.loads(path.read_text())


def time_inside(theirs, method, cache, *flags):
    """Each case that is ok, with the figures that the plain process has for its kernel."""
    flags += ("--method", method, "--budget", "1ms" if IS_SIMULATED else "500ms")
    what = f"{HERE}/timed_kernels.py:timed_kernels"
    cases = sweep(f"timers-{method}-{cache}", what, *flags, kernel=",".join(theirs), cache=cache)
    return [(case, theirs[case["case"]["kernel"]]) for case in only_ok(cases)]


def times_text(case, their_ms):
    ours = case["time_ms"]
    doubt = ", throttled" if case["throttled"] else ""
    return f"{ours * 1e3:.2f} / {their_ms * 1e3:.2f} us = {ours / their_ms:.3f}{doubt}"


def compare_times(theirs, timer):
    for case, own in time_inside(theirs, *PEERS[timer]):
        if their_ms := own.get(timer):
            met = abs(case["time_ms"] - their_ms) <= max(SHARE * their_ms, LEAST_MS)
            what = f"{case['case']['kernel']}, {case['method']} / {timer}"
            say_time(what, times_text(case, their_ms), "2% or 1 us", met)


def compare_kernels(case, launches):
    """A trace's columns name its three longest kernels, and count them all."""
    name = case["case"]["kernel"]
    ours = {case[f"trace_top{rank}"] for rank in (1, 2, 3)} - {None}
    same_names = ours <= set(launches) and len(ours) == min(3, len(launches))
    if same_names and case["trace_launches"] == sum(launches.values()):
        say(OK, f"{name} launches the same kernels, led by {case['trace_top1']:.70}")
        return
    inside, outside = (", ".join(f"{one:.70}" for one in sorted(x)) for x in (ours, launches))
    counts = f"{case['trace_launches']} and {sum(launches.values())} launches"
    say(
        FAILED,
        f"{name} runs [{inside}] under ksweep and [{outside}] outside it, in {counts} "
        f"{case['remarks']}",
    )


def compare_defaults(theirs):
    """The GPU idles before each of ksweep's samples, and may then run faster than without pause."""
    for case, own in time_inside(theirs, "auto", "warm", "--trace"):
        if own.get("kernels"):
            compare_kernels(case, own["kernels"])
        if own.get("sustained"):
            what = f"{case['case']['kernel']}, {case['method']} / sustained"
            say_time(what, times_text(case, own["sustained"]))


if __name__ == "__main__":
    if outside := attempt("the outside timers", time_outside):
        attempt("the default method", compare_defaults, outside)
        for peer in PEERS:
            attempt(peer, compare_times, outside, peer)
