"""The first stages of `make gpu-check` work, as far as the simulated GPU can show."""

import subprocess
import sys

import pytest
from product import BUILD, ROOT
from stages import environment


@pytest.mark.parametrize(
    ("script", "passes", "times"),
    [
        ("main_job", 3, 2),
        ("outside_timers", 6, 24),
        ("large_checks", 2, 2),
        ("script_both_ways", 1, 2),
        ("autotune_both_ways", 1, 2),
        ("exponential_speed", 0, 4),
    ],
)
def test_a_stage_runs_and_shows_no_simulated_time(ksweep, simulate, script, passes, times):
    command = [sys.executable, ROOT / f"tests/gpu_check/{script}.py", BUILD, ksweep.directory]
    env = ksweep.env | {"PYTHONPATH": environment(BUILD)["PYTHONPATH"]}
    output = subprocess.check_output(command, env=env, text=True, stderr=subprocess.STDOUT)
    verdicts = [line.partition(": ")[0] for line in output.splitlines()]
    counts = [
        verdicts.count(word) for word in ("ok", "needs hardware", "FAILED", "MISSED", "figure")
    ]
    assert counts == [passes, times, 0, 0, 0], output
