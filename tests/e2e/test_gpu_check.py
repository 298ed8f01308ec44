"""How `make gpu-check` runs and reports its stages, with shell commands in their place."""

import math
import os
import subprocess
import sys
import tarfile
import time

import gpu_check
import pytest
from product import ROOT, wait_until
from stage_report import Report
from stages import Stage, Step


def shell(*commands, limit_s=60, **options):
    return Stage(
        [Step("a step", ["sh", "-c", command]) for command in commands], limit_s, **options
    )


def check(folder, stages, deadline=math.inf, source="first"):
    report = Report(folder / "report", folder / "logs", "a GPU", list(stages), source)
    due = [name for name in stages if not report.is_done(name)]
    report.forget(due)
    gpu_check.run_stages(stages, due, report, dict(os.environ), deadline)
    return report, (folder / "report/report.md").read_text()


def test_each_failure_has_its_reason_and_hides_nothing(tmp_path, capsys):
    stages = {
        "crashes": shell("echo chatter; echo the reason; exit 3", "echo 'ok: the next step'"),
        "hangs": shell("echo the last words; sleep 600", limit_s=0.1),
        "absent": Stage([Step("a step", ["no-such-program"])], 60),
        "misses": shell("echo chatter; echo 'MISSED: 3% off'"),
        "simulated": shell("echo 'needs hardware: a time'"),
        "passes": shell("echo 'figure: 5 us'"),
    }
    _, text = check(tmp_path, stages)
    results = (
        "FAILED",
        "out of time",
        "FAILED",
        "MISSED a target",
        "ran, but needs hardware",
        "passed",
    )
    for name, result in zip(stages, results, strict=True):
        assert f"| {name} | {result} |" in text
    printed = capsys.readouterr().out
    for line in (
        "the reason",
        "the next step",
        "the last words",
        "no-such-program",
        "3% off",
        "5 us",
    ):
        assert line in text and line in printed
    assert sorted(os.listdir(tmp_path / "report")) == ["logs.tar.gz", "report.md"]
    with tarfile.open(tmp_path / "report/logs.tar.gz") as archive:
        assert b"chatter" in archive.extractfile("logs/misses.log").read()


def test_nothing_follows_a_failed_build_and_its_first_error_is_shown(tmp_path):
    compiling = "echo 'a.cpp:1: error: the cause'; seq 100; exit 1"
    stages = {"build": shell(compiling, "echo ok: linked", is_a_chain=True), "next": shell("true")}
    report, text = check(tmp_path, stages)
    assert "the cause" in text and "linked" not in text and "| next | not run |" in text
    assert report.has_fault("build")


def test_a_stage_that_has_passed_is_kept_until_the_source_changes(tmp_path):
    stages = {name: shell(f"echo >>'{tmp_path}/{name}'; {name}") for name in ("true", "false")}
    for source in ("first", "first", "second"):
        check(tmp_path, stages, source=source)
    assert [len((tmp_path / name).read_text()) for name in stages] == [2, 3]


def test_no_stage_begins_without_time_for_it(tmp_path):
    report, text = check(tmp_path, {"late": shell("true")}, deadline=time.monotonic() + 5)
    assert "| late | not run |" in text and not report.has_ended("late")


def test_the_report_is_current_when_the_check_is_killed(tmp_path):
    step = f"echo 'figure: so far'; until [ -e '{tmp_path}/end' ]; do sleep 0.05; done"
    code = f"""from test_gpu_check import *
from pathlib import Path
check(Path({str(tmp_path)!r}), dict(first=shell("true"), second=shell({step!r})))
"""
    folders = [ROOT / "tests" / name for name in ("e2e", "support", "gpu_check")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    process = subprocess.Popen([sys.executable, "-c", code], env=env)
    report = tmp_path / "report/report.md"
    try:
        wait_until(lambda: report.exists() and "so far" in report.read_text())
    finally:
        process.kill()
        process.wait()
        (tmp_path / "end").touch()
    assert "| second | unfinished |" in report.read_text()
    with tarfile.open(tmp_path / "report/logs.tar.gz") as archive:
        assert "logs/first.log" in archive.getnames()


@pytest.mark.parametrize(
    ("variable", "remedy"),
    [("MINUTES=9m", "such as MINUTES=9"), ("MINUTES=0", "at least"), ("STAGES=timer", "timers")],
)
def test_a_bad_variable_is_refused(tmp_path, variable, remedy):
    command = ["make", "-C", ROOT, "gpu-check", f"BUILD={tmp_path}", variable]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0 and remedy in result.stderr
