"""Checks at the sizes that people run: a right kernel, and a twin whose last element is wrong."""

import time
from pathlib import Path

from runs import label_of, sweep
from verdict_lines import FAILED, IS_SIMULATED, NEEDS_HARDWARE, OK, attempt, say, say_time

LARGE = Path(__file__).resolve().parents[1] / "support/large.py"


def judge(name, scenario, *flags, **axes):
    start = time.monotonic()
    for case in sweep(name, f"{LARGE}:{scenario}", "--samples", 3, *flags, **axes):
        is_judged = case["checked"] and (case["outcome"] == "ok") == (
            case["case"]["impl"] == "right"
        )
        how = f"{case['reference_dtype']} in {case['reference_slices']} slices"
        text = f"{label_of(case)} is {case['outcome']}, by a reference in {how}"
        say(OK, text) if is_judged else say(FAILED, f"{text}: {case['evidence']}")
    say_time(f"{name}, the whole run", f"{time.monotonic() - start:.0f} s")


def elementwise():
    size = {"mib": 8} if IS_SIMULATED else {"mib": 6144}
    limit = ("--memory-limit", "112MiB") if IS_SIMULATED else ()
    judge("elementwise", "large", *limit, dtype="bfloat16", **size)


def attention():
    if IS_SIMULATED:  # Its fused attention writes nothing.
        say(NEEDS_HARDWARE, "attention at 4 x 32 x 8192, and with 6 GiB of inputs")
        return
    judge("attention", "attention", pass_="fwd,fwd_bwd")
    judge("attention_6_gib", "attention", impl="right", batch=32)


for part in (attention, elementwise):
    attempt(part.__name__, part)
