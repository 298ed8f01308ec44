"""The protocol, spoken to a worker with a scenario in each language."""

import json
import os
import socket
import subprocess
import sys

import pytest
from product import BUILD, ROOT

SCENARIOS = {
    "cpp": (BUILD / "tests/faults.so", BUILD / "lib/ksweep/ksweep_native.so"),
    "python": (ROOT / "tests/support/faults.py", ""),
}


def tensor(*sizes):
    spec = {"sizes": sizes, "strides": [], "fill": "randn", "low": 0, "high": 0, "dtype": ""}
    spec |= {"distinct_along": None, "on_host": False, "pinned": False, "reuse_mib": 0}
    return spec | {"sparsity": None, "differentiable": True, "seed": 1}


def call(name, *values):
    return {"name": name, "arguments": [{"keyword": "", "value": value} for value in values]}


def case(mode="pass", call=None, digest=False):
    point = {"mode": mode, "n": 8, "figure": "sum", "threads": 1}
    fields = {"gradient_seed": 1, "tensors": {}, "call": call, "digest": digest, "label": "a case"}
    fields |= {"autocast": "", "renewal": "as_declared", "salt": 0, "kept_calls": 0}
    fields |= {"brief_check": False, "keeps_first_call": True, "varies_weights": True}
    shelving = {"least_bytes": 2**20, "host_bytes": 0, "folder": "", "first_call_bytes": 2**20}
    shelving |= {"from_the_start": False}
    fields |= {"shelving": shelving, "reference_store": "", "shape": ""}
    fields |= {"examines": False, "captures": False, "steering": None, "rotation": "none"}
    return {"case": point, "seed": 0, "reads_outputs": False, "impl_parameters": {}} | fields


class Worker:
    def __init__(self, language):
        command = [sys.executable, BUILD / "lib/ksweep/python/ksweep_worker.py", language]
        ours, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            command, preexec_fn=lambda: os.dup2(theirs.fileno(), 3), close_fds=False
        )
        theirs.close()
        self.file = ours.makefile("rw")
        ours.close()
        self.code, self.library = map(str, SCENARIOS[language])

    def ask(self, kind, **fields):
        print(json.dumps({"type": kind, **fields}), file=self.file, flush=True)
        replies = (line for line in self.file if not line.startswith('{"source"'))
        return json.loads(next(replies, "null"))

    def hello(self, **changes):
        fields = {
            "protocol": 13,
            "script": None,
            "library": self.library,
            "loads_libraries": True,
            "impls_by_operator": False,
            "impls": {},
            "code": self.code,
            "scenario": "faults",
            "setup": "",
            "statements": [],
            "swaps": [],
            "runs_users_code": True,
            "settings": {},
        }
        fields |= {"device": "cpu", "cache_bytes": 2**20, "graphs": False}
        fields |= {"working_tree": "", "revision_tree": ""}
        return self.ask("hello", **fields | changes)

    def prepare(self, *arguments, **options):
        return self.ask("prepare", **case(*arguments, **options))

    def measure(self, samples=1, method="events", cold=False):
        fields = {
            "method": method,
            "hold_ns": 0,
            "cold": cold,
            "rotated": False,
            "one_by_one": cold,
            "inventory": False,
        }
        return self.ask("measure", warmup=1, iterations=2, samples=samples, **fields)

    def run(self, name, salt=0):
        """Draws values, and keeps the answer to them under the same name."""
        unchanged = {"scale": 1, "shift": 0, "spikes": 0, "spike": 0, "keeps_structure": False}
        self.ask(
            "draw",
            name=name,
            salt=salt,
            only=[],
            varies_constants=False,
            from_timed=False,
            **unchanged,
        )
        fields = {"seeds": "none", "gradient_seed": 0, "fills_memory": True, "guards": None}
        return self.ask("run", name=name, values=name, **fields)

    def reference(self, name, values, nudges=()):
        fields = {"like": "", "precision": "float64", "rearrange": False, "autocast": ""}
        fields |= {"source": "drawn", "slices": 1, "limit_ns": 0, "recomputes": False}
        return self.ask(
            "run_reference",
            name=name,
            values=values,
            nudges=nudges,
            weight_nudge=max(nudges, default=0),
            seed=0,
            **fields,
        )

    def compare(self, actual, expected):
        rules = [
            "least_sentinel",
            "sentinel_gap",
            "headroom",
            "least_slice",
            "least_share",
            "floor",
        ]
        tolerance = dict.fromkeys(["magnitude", "step", "step_share", "selected", "updates"], 0)
        tolerance |= {
            "part": "output 0",
            "relative": 1,
            "sensitivity_weight": 1,
            "statistics": True,
        }
        tolerance["scaling"] = dict.fromkeys(rules, 0)
        request = {"actual": actual, "expected": expected, "tolerances": [tolerance]}
        return self.ask("compare", underflow={}, **request)["deviations"][0]


@pytest.fixture(params=SCENARIOS)
def worker(request):
    started = Worker(request.param)
    yield started
    assert started.ask("exit", status=7) is None
    assert started.process.wait(60) == 7
    started.file.close()


def test_a_file_is_described(worker):
    faults, empty = worker.ask(
        "describe", code=worker.code, library=worker.library, scenario="", on_meta=False
    )["scenarios"]
    assert (faults["name"], empty["name"]) == ("faults", "empty")
    assert [axis["name"] for axis in faults["axes"] if axis["monotone"]] == ["n"]


def test_a_case_from_hello_to_release(worker):
    ready = worker.hello()
    assert (ready["type"], ready["method"]) == ("ready", "steady_clock")
    assert {"torch", "torch_path", "scenario_hash", "worker_hash"} <= set(ready["provenance"])
    assert ready["provenance"]["called_from"] == ("C++" if worker.library else "Python")

    prepared = worker.prepare()
    assert (prepared["per_call"], prepared["flops"], prepared["inputs"]) == (False, None, None)
    assert (prepared["checks"]["reference"], prepared["checks"]["own_check"]) == (True, False)
    worker.measure()
    later = worker.measure(samples=5)
    assert (len(later["elapsed_ns"]), len(later["host_ns"])) == (5, 5)
    assert (later.get("peak_bytes"), later["untimed_ns"]) == (None, 0)
    assert worker.measure(cold=True)["untimed_ns"] > 0
    assert worker.measure(method="graph")["evidence"] == "only a GPU has graphs"
    assert "aten::mul" in worker.ask("profile", cold=False, outside=False)["names"]
    assert worker.ask("profile", cold=False, outside=True)["events"] == []
    output, *_ = worker.run("ours")["parts"]
    assert (output["sizes"], output["dtype"]) == ([8], "float32")
    assert worker.reference("expected", "ours")["parts"][0]["dtype"] == "float64"
    assert worker.compare("ours", "expected")["worst"] == 0
    assert worker.ask("score", name="ours")["error"] is not None
    assert worker.ask("release")["changed"] is False


def test_answers_on_new_values_are_kept_side_by_side(worker):
    worker.hello()
    worker.prepare()
    worker.run("old")
    worker.run("new", salt=1)
    for name in ("old", "new"):
        worker.reference("expected", name)
        assert [worker.compare(one, "expected")["worst"] > 0 for one in ("old", "new")] == [
            name != "old",
            name != "new",
        ]
    worker.reference("moved", "new", nudges=[0.01])
    worker.ask("add_sensitivity", expected="expected", moved="moved", infinite=False)
    found = worker.compare("moved", "expected")
    assert (
        0.005 < found["largest_error"] / found["largest"] < 0.05 and found["median_sensitivity"] > 0
    )


def test_failures_are_replies_and_the_worker_serves_on(worker):
    assert worker.measure()["type"] == "failure"
    assert worker.hello(protocol=0)["type"] == "failure"
    limit = worker.hello()["held_bytes"] + 2**31
    assert worker.ask("limit_memory", bytes=limit)["bytes"] == limit
    for mode, outcome in (("throw", "error"), ("new_oom", "oom")):
        worker.prepare(mode)
        failure = worker.measure()
        assert (failure["outcome"], failure.get("fatal", False)) == (outcome, False)
        worker.ask("release")


def test_a_survey_says_why_there_is_no_gpu(worker):
    gpus = worker.ask("survey")
    assert gpus["usable"] > 0 or gpus["why_none"]


def test_a_digest_tells_values_from_layouts(worker):
    worker.hello(code="")
    sparse = {"sparsity": {"sparse_dim": 1, "nnz": 2, "coalesced": False}}
    plain, again, reseeded, transposed, *sparse = (
        worker.prepare(call=call("aten::neg.", tensor(3, 4) | change), digest=True)["inputs"]
        for change in ({}, {}, {"seed": 2}, {"strides": [1, 3]}, sparse, sparse | {"seed": 2})
    )
    assert plain == again
    assert plain["layout"] == reseeded["layout"] != transposed["layout"]
    assert plain["values"] == transposed["values"] != reseeded["values"]
    assert sparse[0]["values"] != sparse[1]["values"]


def test_operators_are_data(worker):
    worker.hello(code="")
    known = worker.ask("list_overloads", name="aten::mm")
    assert "aten::mm(Tensor self, Tensor mat2) -> Tensor" in known["schemas"]
    assert {"half", "float16"} <= set(known["dtypes"])
    assert "aten::mm" in worker.ask("list_overloads", name="aten::mmm")["operators"]
    for name, per_call in (("aten::mul.Scalar", False), ("aten::mul_.Scalar", True)):
        assert worker.prepare(call=call(name, tensor(3), 1.1))["per_call"] == per_call
        assert (worker.measure()["untimed_ns"] > 0) == per_call
