"""How often comparisons are right, with real processes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from running import report


def judge(build, percent, slowed):
    """The verdicts on 100 cases, of which the first `slowed` do `percent` more work."""
    ksweep, scenario = build / "bin/ksweep", Path(__file__).with_name("extra_work.py")
    flags = f"--device cpu --budget 20ms -a n=0..99 -a percent={percent} -a slowed={slowed}".split()
    flags += ["--env", f"a={sys.executable}", "--env", f"b={sys.executable}"]
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        subprocess.run(
            [ksweep, "run", scenario, *flags, "-o", run], check=True, capture_output=True
        )
        wall = time.perf_counter() - start
        subprocess.check_output([ksweep, "compare", run, "-o", f"{run}/r.xml"])
        properties = ElementTree.parse(f"{run}/r.xml").iter("property")
    found = [p.get("value") for p in properties if p.get("name") == "verdict"]
    counts = ", ".join(f"{found.count(verdict)} {verdict}" for verdict in sorted(set(found)))
    return found, f"{counts}, in {wall:.0f} s", wall < 300


def itself(build):
    found, text, quick = judge(build, 0, 0)
    false = found.count("faster") + found.count("slower")
    return report(f"An environment against itself: {text}", "1 false, 300 s", false <= 1 and quick)


def slowdowns(build):
    met = True
    for percent, least in ((10, 95), (5, 80)):
        found, text, quick = judge(build, percent, 100)
        enough = found.count("slower") >= least
        met &= report(f"{percent}% more work: {text}", f"{least} slower, 300 s", enough and quick)
    return met


def needle(build):
    found, text, quick = judge(build, 10, 1)
    alone = found[0] == "slower" and not {"faster", "slower"} & set(found[1:])
    return report(f"One case with 10% more: {text}", "only that one, 300 s", alone and quick)
