"""The protocol, spoken to a real worker."""

import json
import os
import socket
import subprocess

import pytest
from product import BUILD

PLUGIN = str(BUILD / "tests/faults.so")
HELLO = {"protocol": 1, "source": PLUGIN, "scenario": "faults", "device": "cpu"}


class Worker:
    def __init__(self):
        ours, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            [BUILD / "lib/ksweep/ksweep-worker"],
            preexec_fn=lambda: os.dup2(theirs.fileno(), 3),
            close_fds=False,
        )
        theirs.close()
        self.file = ours.makefile("rw")
        ours.close()

    def ask(self, kind, **fields):
        print(json.dumps({"type": kind, **fields}), file=self.file, flush=True)
        return json.loads(self.file.readline())

    def prepare(self, mode):
        case = {"mode": mode, "n": 8, "figure": "sum", "threads": 1}
        return self.ask("prepare", case=case, seed=0)

    def measure(self, samples=1):
        return self.ask("measure", warmup=1, iterations=2, samples=samples)


@pytest.fixture
def worker():
    started = Worker()
    yield started
    started.file.close()
    assert started.process.wait(60) == 0


def test_a_case_from_hello_to_release(worker):
    ready = worker.ask("hello", **HELLO)
    assert (ready["type"], ready["method"]) == ("ready", "steady_clock")
    assert {"torch", "device", "device_name", "scenario_hash"} <= set(ready["provenance"])
    assert worker.prepare("pass") == {"type": "done"}
    assert worker.measure()["peak_bytes"] >= 2 * 8 * 4
    later = worker.measure(samples=5)
    assert (len(later["elapsed_ns"]), len(later["host_ns"]), later["peak_bytes"]) == (5, 5, None)
    verdict = worker.ask("check")
    assert (verdict["checked"], verdict["passed"]) == (True, True)
    assert worker.ask("release") == {"type": "done"}


def test_describe_needs_no_hello(worker):
    faults, empty = worker.ask("describe", source=PLUGIN)["scenarios"]
    assert faults["axes"][1]["monotone"]
    assert [axis["name"] for axis in empty["axes"]] == ["threads"]


def test_failures_are_replies_and_the_worker_serves_on(worker):
    assert worker.measure()["type"] == "failure"
    assert worker.ask("hello", **HELLO | {"protocol": 0})["type"] == "failure"
    worker.ask("hello", **HELLO)
    for mode, outcome in (("throw", "error"), ("absurd_shape", "oom")):
        worker.prepare(mode)
        failure = worker.measure()
        assert (failure["outcome"], failure["fatal"]) == (outcome, False)
        worker.ask("release")
    worker.prepare("wrong")
    assert not worker.ask("check")["passed"]
