"""What ksweep is for: checked sweeps that survive running out of memory, saved as tensors."""

import statistics

import torch
from runs import FOLDER, only_ok, sweep
from verdict_lines import FAILED, IS_SIMULATED, OK, attempt, say, say_time

PASSES = {"pass_": "fwd,bwd,fwd_bwd"}
BUDGET = ("--budget", "1ms" if IS_SIMULATED else "50ms")


def load_times(name, cases):
    """As a user would load them. Exactly the cases that are ok must have a time."""
    saved = torch.load(FOLDER / name / "results.pth")
    times, outcomes = saved["tensors"]["time_ms"], saved["tensors"]["outcome"]
    is_ok = outcomes == saved["outcomes"].index("ok")
    assert is_ok.sum() == sum(case["outcome"] == "ok" for case in cases)
    assert torch.equal(times > 0, is_ok), "results.pth has a time that belongs to no ok case"
    return times, saved["dims"]


def say_if_all_are_right(name, cases):
    if len(only_ok(cases, checked=True)) == len(cases):
        worst = max(case["error"] for case in cases)
        say(OK, f"{name}: {len(cases)} cases are ok and checked; the largest error is {worst:.1e}")


def householder():
    shapes = {"b": 2, "d": 16} if IS_SIMULATED else {"b": "1,8", "d": "16,200,1024"}
    impls = "ksweep,aten,matrix_exp"
    cases = sweep("householder", "householder", *BUDGET, impl=impls, **PASSES, **shapes, r="4,16")
    say_if_all_are_right("householder", cases)
    times, dims = load_times("householder", cases)
    ours, *others = times.unbind(dims.index("impl"))
    for name, theirs in zip(impls.split(",")[1:], others, strict=True):
        ratios = [ratio for ratio in (theirs / ours).flatten().tolist() if ratio > 0]
        figure = f"{statistics.geometric_mean(ratios):.1f}x, from {min(ratios):.1f}x"
        say_time(f"householder, the time of {name} over ours", f"{figure} to {max(ratios):.1f}x")


def matrix_exp():
    shapes = {"b": 2, "d": 8} if IS_SIMULATED else {"b": "1,32", "d": "4,64,256"}
    cases = sweep("matrix_exp", "matrix_exp", *BUDGET, **PASSES, **shapes)
    say_if_all_are_right("matrix_exp", cases)
    load_times("matrix_exp", cases)


def out_of_memory():
    """The first case needs 64 matrices of 4 GiB each, and the same command goes on after it."""
    cases = sweep("oom", "householder", *BUDGET, impl="matrix_exp", b=64, d="32768,16", r=4)
    load_times("oom", cases)
    huge, small = cases
    if huge["outcome"] != "oom":
        say(FAILED, f"a case of 256 GiB is {huge['outcome']}, and not oom: {huge['evidence']}")
    elif only_ok([small], checked=True):
        say(OK, "a case of 256 GiB is oom, and the case after it is ok and checked")


if __name__ == "__main__":
    for job in (householder, out_of_memory, matrix_exp):
        attempt(job.__name__, job)
