"""No finished case is lost, and only the same sweep resumes."""

import contextlib
import os
import shutil
import signal
import time

import pytest
import torch
from product import BUILD, FAULTS, wait_until

MODES = "pass,stdin,gate,fork"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_loses_nothing_and_leaves_no_process(ksweep, number):
    def hear_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    process = ksweep.start(*ksweep.arguments(FAULTS, mode=MODES), preexec_fn=hear_hangups)
    ksweep.wait_at_gate()
    # The supervisor, a fork server and a worker with their keepers, and a daemon.
    wait_until(lambda: len(ksweep.processes()) == 6)
    process.send_signal(number)
    process.communicate()
    if number == signal.SIGKILL:
        wait_until(lambda: not ksweep.processes())
    else:
        assert process.returncode == 128 + number
        assert ksweep.processes() == []
        saved = torch.load(ksweep.output / "results.pth")
        assert saved["tensors"]["outcome"].flatten().tolist() == [0, 0, 7, 7]
        assert not saved["meta"]["complete"]
    assert ksweep.column("outcome") == ["ok", "ok", "pending", "pending"]

    finished = ksweep.journal()
    ksweep.gate.touch()
    assert "resuming after 2" in ksweep.run(FAULTS, mode=MODES).stderr
    assert ksweep.journal()[:3] == finished
    assert [record["case"]["mode"] for record in ksweep.journal()[1:]] == MODES.split(",")


def test_a_signal_to_every_process_is_not_a_crash(ksweep):
    del ksweep.env["WARM_PYTHONS"]
    process = ksweep.start(*ksweep.arguments(FAULTS, mode="gate"))
    ksweep.wait_at_gate()
    for pid in set(ksweep.processes()) - {process.pid}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    time.sleep(0.5)  # The supervisor may be the last to get it.
    process.terminate()
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert ksweep.column("outcome") == ["pending"]


def test_a_stopped_job_does_not_time_out(ksweep):
    process = ksweep.start(*ksweep.arguments(FAULTS, "--timeout", "3s", mode="gate"))
    ksweep.wait_at_gate()
    process.send_signal(signal.SIGSTOP)
    time.sleep(3.5)
    ksweep.gate.touch()
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert ksweep.column("outcome") == ["ok"]


def test_a_run_in_progress_can_be_read_but_not_joined(ksweep):
    arguments = ksweep.arguments(FAULTS, mode=MODES)
    process = ksweep.start(*arguments)
    ksweep.wait_at_gate()
    assert "2 ok, 2 pending" in ksweep("show", "run").stdout
    assert "another ksweep run" in ksweep.refusal(*arguments)
    ksweep.gate.touch()
    process.communicate()
    assert process.returncode == 0


def test_a_different_spec_is_refused_by_name(ksweep):
    axes = {"m": 2, "k": 2, "n": "2,4"}
    ksweep.run("matmul", **axes)
    before = {path: path.read_bytes() for path in ksweep.output.iterdir()}
    changes = {
        "--check was default, now strict": ksweep.arguments("matmul", "--check=strict", **axes),
        "the scenario was matmul, now matrix_exp": ksweep.arguments("matrix_exp"),
        "--seed was 0, now 1": ksweep.arguments("matmul", "--seed", "1", **axes),
    }
    for message, arguments in changes.items():
        assert message in ksweep.refusal(*arguments)
    ksweep.run("matmul", "--timeout", "7s", **axes)
    assert {path: path.read_bytes() for path in ksweep.output.iterdir()} == before


def test_a_different_build_is_refused_by_name(ksweep):
    plugin = ksweep.directory / "copy.so"
    shutil.copy(BUILD / "tests/faults.so", plugin)
    ksweep.run("copy.so:empty")
    with plugin.open("ab") as file:
        file.write(b"rebuilt")
    assert "copy.so has changed" in ksweep.refusal(*ksweep.arguments("copy.so:empty"))


def test_retry_runs_only_those_outcomes_again(ksweep):
    ksweep.run(FAULTS, "--timeout", "1s", mode="pass,gate,throw", status=1)
    assert ksweep.column("outcome") == ["ok", "timeout", "error"]
    ksweep.gate.touch()
    ksweep.run(FAULTS, "--retry", "timeout", mode="pass,gate,throw", status=1)
    assert ksweep.column("outcome") == ["ok", "ok", "error"]
    assert len(ksweep.journal()) == 5
