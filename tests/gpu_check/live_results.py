"""A plugin with which pytest says why a test has failed at once, and not after all the others."""

import os
from collections import Counter

from verdict_lines import FAILED, FIGURE, NEEDS_HARDWARE, OK, say

counts = Counter()
IS_CONTROLLER = "PYTEST_XDIST_WORKER" not in os.environ


def say_on_a_new_line(prefix, text):
    print()
    say(prefix, text)


def pytest_runtest_logreport(report):
    if not IS_CONTROLLER:
        return
    name = report.nodeid.rpartition("::")[2]
    counts["passed"] += report.passed and report.when == "call"
    counts["failed"] += report.failed
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = str(report.longrepr) if crash is None else crash.message
        # What ksweep printed last is its error, and what pytest prints first is the assertion.
        brief = reason if len(reason) <= 450 else f"{reason[:200]} ... {reason[-250:]}"
        say_on_a_new_line(FAILED, f"{name}: {brief}")
    elif report.skipped and "needs a real GPU" in report.longrepr[2]:
        say_on_a_new_line(NEEDS_HARDWARE, name)
    elif report.skipped and "needs the simulated GPU" not in report.longrepr[2]:
        say_on_a_new_line(FIGURE, f"{name}: {report.longrepr[2]}")


def pytest_sessionfinish():
    if IS_CONTROLLER and counts["passed"]:
        say_on_a_new_line(OK, f"{counts['passed']} of {counts.total()} tests passed")
