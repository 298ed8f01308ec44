"""Runs ksweep on the GPU for a stage's script, which is given the build and a folder for runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from verdict_lines import FAILED, say

BUILD, FOLDER = (Path(word).resolve() for word in sys.argv[1:3])


def ksweep(*words):
    """The status 1 is no error here: it means that a case failed, which the caller will see."""
    command = [BUILD / "bin/ksweep", *map(str, words)]
    result = subprocess.run(command, capture_output=True, errors="replace")
    print("$ ksweep", *command[1:], f"\n{result.stdout}{result.stderr}", flush=True)
    if result.returncode not in (0, 1):
        raise RuntimeError(result.stderr.rpartition("ksweep: ")[2])


def sweep(name, what, *flags, verb="run", **axes):
    """The cases of a new run in FOLDER/name. An axis named like a keyword takes an underscore."""
    run = FOLDER / name
    shutil.rmtree(run, ignore_errors=True)
    for axis, values in axes.items():
        flags += ("-a", f"{axis.rstrip('_')}={values}")
    ksweep(verb, what, "--device", "cuda", "-o", run, *flags)
    ksweep("export", run, "-o", run / "cases.json")
    cases = json.loads((run / "cases.json").read_text())["cases"]
    (run / "cases.json").unlink()
    return [case for case in cases if case["outcome"] != "skipped"]


def label_of(case):
    return ",".join(f"{axis}={value}" for axis, value in case["case"].items() if axis != "threads")


def only_ok(cases, checked=False):
    """Says what became of the first few of the others, and how many more there are."""
    good = [c for c in cases if c["outcome"] == "ok" and (c["checked"] or not checked)]
    bad = [case for case in cases if case not in good]
    for case in bad[:5]:
        outcome = "unchecked" if case["outcome"] == "ok" else case["outcome"]
        say(FAILED, f"{label_of(case)} is {outcome}: {case['evidence']:.300}")
    if len(bad) > 5:
        say(FAILED, f"{len(bad) - 5} more cases; the stage's log has their table")
    return good
