"""Runs a perf_report script by itself and under ksweep, and compares the times that it got."""

import json
import subprocess
import sys
from pathlib import Path

from runs import FOLDER, label_of, only_ok, sweep
from verdict_lines import FAILED, IS_SIMULATED, OK, attempt, say, say_time

SCRIPT = Path(__file__).parent / "report_script.py"
SIZES = ["64"] if IS_SIMULATED else ["256", "1024", "4096", "8192"]
SHARE, LEAST_MS = 0.05, 0.001


def compare():
    alone, hosted = FOLDER / "script-alone.json", FOLDER / "script-hosted.json"
    subprocess.run([sys.executable, SCRIPT, alone, *SIZES], check=True)
    budget = "1ms" if IS_SIMULATED else "200ms"
    cases = sweep("script", f"--script={SCRIPT}", "--budget", budget, "--", hosted, *SIZES)
    theirs, ours = (json.loads(path.read_text()) for path in (alone, hosted))
    good = only_ok(cases, checked=True)
    is_passed_on = all(abs(ours[label_of(case)] / case["time_ms"] - 1) < 1e-9 for case in good)
    is_whole = len(good) == len(theirs) and is_passed_on
    say(OK if is_whole else FAILED, f"the script got the times of {len(good)} checked cases")
    for name, own in theirs.items():
        text = f"{ours[name] * 1e3:.2f} / {own * 1e3:.2f} us = {ours[name] / own:.3f}"
        met = abs(ours[name] - own) <= max(SHARE * own, LEAST_MS)
        say_time(f"{name}, under ksweep / by itself", text, "5% or 1 us", met)


if __name__ == "__main__":
    attempt("the script", compare)
