"""Whether a case on a shared core is either right or flagged."""

import os
import subprocess
import sys

from running import report, sweep


def contention(build):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})  # Which every child inherits.
    try:
        quiet = sweep(build, "matmul", "--fuzz", "100", "--budget", "200ms")[0]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                busy = sweep(build, "matmul", "--fuzz", "100", "--budget", "200ms")[0]
            finally:
                rival.kill()
    finally:
        os.sched_setaffinity(0, cores)
    pairs = zip(quiet, busy, strict=True)
    sound = sum(b["contended"] or abs(b["time_ms"] / q["time_ms"] - 1) <= 0.1 for q, b in pairs)
    flagged = [sum(case["contended"] for case in cases) for cases in (busy, quiet)]
    figure = "{} of 100 matmuls are within 10% or flagged; {} are flagged, and {} when quiet"
    return report(figure.format(sound, *flagged), "95", sound >= 95)
