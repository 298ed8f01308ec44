"""The protocol, spoken to each kind of worker."""

import json
import os
import socket
import subprocess
import sys

import pytest
from product import BUILD, ROOT

WORKERS = {
    "cpp": ([BUILD / "lib/ksweep/ksweep-worker"], "plugin", BUILD / "tests/faults.so"),
    "python": (
        [sys.executable, BUILD / "lib/ksweep/python/ksweep_worker.py"],
        "python",
        ROOT / "tests/support/faults.py",
    ),
}
MACHINE = {"cpu": "a CPU", "cache_bytes": 2**20, "gpu_installed": False, "spare_bytes": 2**31}


def tensor(*sizes):
    spec = {"sizes": sizes, "strides": [], "fill": "randn", "low": 0, "high": 0, "dtype": ""}
    return spec | {"sparsity": None, "differentiable": True, "seed": 1}


def call(name, *values):
    arguments = [{"keyword": "", "value": value} for value in values]
    return {"name": name, "arguments": arguments, "uncheckable": ""}


class Worker:
    def __init__(self, command, kind, path):
        ours, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            command, preexec_fn=lambda: os.dup2(theirs.fileno(), 3), close_fds=False
        )
        theirs.close()
        self.file = ours.makefile("rw")
        ours.close()
        self.target = {"kind": kind, "path": str(path), "name": "faults"}
        self.target |= {"setup": "", "statements": [], "calls": []}

    def ask(self, kind, **fields):
        print(json.dumps({"type": kind, **fields}), file=self.file, flush=True)
        return json.loads(self.file.readline() or "null")

    def hello(self, protocol=1, machine=MACHINE, device="cpu", **target):
        fields = {"protocol": protocol, "machine": machine, "memory_limit_bytes": None}
        fields["graphs"] = False
        return self.ask("hello", target=self.target | target, device=device, **fields)

    def prepare(self, mode="pass", call=None, digest=False):
        case = {"mode": mode, "n": 8, "figure": "sum", "threads": 1}
        return self.ask("prepare", case=case, seed=0, tensors={}, call=call, digest=digest)

    def measure(self, samples=1, method="events", cold=False):
        fields = {"method": method, "hold_ns": 0, "cold": cold}
        return self.ask("measure", warmup=1, iterations=2, samples=samples, **fields)

    def check(self, appeal=False):
        return self.ask("check", appeal=appeal)


@pytest.fixture(params=WORKERS)
def worker(request):
    started = Worker(*WORKERS[request.param])
    yield started
    assert started.ask("exit", status=7) is None
    assert started.process.wait(60) == 7
    started.file.close()


def test_a_case_from_describe_to_release(worker):
    catalog = worker.ask("describe", target=worker.target | {"name": ""})
    faults, empty = catalog["scenarios"]
    assert (faults["name"], empty["name"]) == ("faults", "empty")
    assert [axis["name"] for axis in faults["axes"] if axis["monotone"]] == ["n"]
    ready = worker.hello()
    assert (ready["type"], ready["method"]) == ("ready", "steady_clock")
    assert ready["provenance"]["device_name"] == "a CPU"
    assert {"torch", "torch_path", "scenario_hash", "worker_hash"} <= set(ready["provenance"])
    unknown = dict.fromkeys(["flops", "bytes", "inputs"])
    assert worker.prepare() == {"type": "prepared", "per_call": False} | unknown
    worker.measure()
    later = worker.measure(samples=5)
    assert (len(later["elapsed_ns"]), len(later["host_ns"])) == (5, 5)
    assert (later["peak_bytes"], later["untimed_ns"]) == (None, 0)
    assert worker.measure(cold=True)["untimed_ns"] > 0
    assert worker.measure(method="graph")["evidence"] == "only a GPU has graphs"
    assert "aten::mul" in worker.ask("profile", cold=False, outside=False)["names"]
    assert worker.ask("profile", cold=False, outside=True)["events"] == []
    verdict = worker.check()
    assert (verdict["checked"], verdict["passed"], verdict["metrics"]) == (True, True, {})
    assert worker.ask("release") == {"type": "done"}


def test_failures_are_replies_and_the_worker_serves_on(worker):
    assert worker.measure()["type"] == "failure"
    assert worker.hello(protocol=0)["type"] == "failure"
    worker.hello()
    for mode, outcome in (("throw", "error"), ("new_oom", "oom")):
        worker.prepare(mode)
        failure = worker.measure()
        assert (failure["outcome"], failure["fatal"]) == (outcome, False)
        worker.ask("release")
    worker.prepare("wrong")
    assert not worker.check()["passed"]
    assert not worker.check(appeal=True)["passed"]


def test_auto_never_settles_for_the_cpu_beside_a_gpu(worker):
    reply = worker.hello(device="auto", machine=MACHINE | {"gpu_installed": True})
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        pytest.skip("the GPUs are hidden on purpose")
    assert "--device cpu" in reply.get("evidence", "") or reply["method"] == "cuda_events"


def test_a_digest_tells_values_from_layouts(worker):
    worker.hello(kind="operator", path="")
    sparse = {"sparsity": {"sparse_dim": 1, "nnz": 2, "coalesced": False}}
    plain, again, reseeded, transposed, *sparse = (
        worker.prepare(call=call("aten::neg", tensor(3, 4) | change), digest=True)["inputs"]
        for change in ({}, {}, {"seed": 2}, {"strides": [1, 3]}, sparse, sparse | {"seed": 2})
    )
    assert plain == again
    assert plain["layout"] == reseeded["layout"] != transposed["layout"]
    assert plain["values"] == transposed["values"] != reseeded["values"]
    assert sparse[0]["values"] != sparse[1]["values"]


def test_operators_are_data(worker):
    refusal = worker.hello(kind="operator", path="", calls=[call("aten::mm", tensor(2, 2), 3)])
    assert "aten::mm does not take (Tensor, 3)" in refusal["evidence"]
    assert "\n  aten::mm(Tensor self, Tensor mat2) -> Tensor" in refusal["evidence"]
    worker.hello(kind="operator", path="")
    for name, per_call in (("aten::mul", False), ("aten::mul_", True)):
        assert worker.prepare(call=call(name, tensor(3), 1.1))["per_call"] == per_call
        assert (worker.measure()["untimed_ns"] > 0) == per_call
        verdict = worker.check()
        assert (verdict["checked"], verdict["passed"]) == (True, True)
        assert 0 < verdict["error"] < 1e-6
