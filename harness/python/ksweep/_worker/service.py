"""Carries out requests. It decides nothing, and never raises."""

from __future__ import annotations

import gc
import math
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import scripts, statements
from ksweep._worker.answers import Answers
from ksweep._worker.devices import open_device, survey
from ksweep._worker.fingerprints import describe_inputs, describe_torch
from ksweep._worker.operators import list_overloads, operator_workload
from ksweep._worker.passes import TimedWork, make_timed_work
from ksweep._worker.protocol import (
    DONE,
    PACKAGE,
    VERSION,
    Message,
    Refusal,
    failure,
    real,
    users_traceback,
)
from ksweep._worker.switches import Switches, forget_compilations, seed_everything, set_tf32
from ksweep._worker.tensors import tensors_in
from ksweep._worker.timing import set_stage, take_samples, take_traced_samples
from ksweep._worker.tracing import Range, make_trace, trace


def _load_libraries(device: str) -> None:
    """BLAS and LAPACK, or cuBLAS and cuSOLVER, and what autograd imports at its first use."""
    matrix = torch.eye(8, device=device, requires_grad=True)
    solved = torch.linalg.solve_triangular(matrix, matrix @ matrix, upper=True)
    product = torch.linalg.householder_product(solved, matrix[0] / 2)
    torch.autograd.grad(product, matrix, matrix.detach())


def _loading(what: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except Refusal:
        raise
    except BaseException as error:
        raise Refusal(f"cannot load {what}:\n{users_traceback(error)}") from None


def _load_script(path: str) -> Any:
    return _loading(path, lambda: scripts.load(Path(path)))


def _checks_of(workload: Workload) -> Message:
    scores_output = workload.error is not None or callable(workload.metrics)
    relative = None if workload.tolerance is None else real(float(workload.tolerance))
    return {
        "reference": workload.reference is not None,
        "own_check": workload.check is not None,
        "scores": True,  # Its calls may yet fill a dictionary of metrics.
        "scores_output": scores_output,
        "tolerance": {"growth": 0, "magnitude": 0, "relative": relative},
    }


def _count(number: float | None) -> float | None:
    if number is not None and not 0 <= float(number) < math.inf:
        raise Refusal(f"flops and bytes must be numbers from 0 up, not {number}")
    return None if number is None else float(number)


def _differentiates(case: Message) -> bool:
    return bool(case.get("pass", "fwd") != "fwd")


class Session:
    """A worker that has its device and its scenario."""

    def __init__(self, hello: Message) -> None:
        if hello["protocol"] != VERSION:
            raise Refusal("ksweep and its worker are of different releases; rebuild it")
        self.hello = hello
        for code in hello["statements"]:
            _loading("the statement", lambda: statements.parse(hello["setup"], code))  # noqa: B023
        self.device = open_device(hello)
        torch.set_num_threads(1)
        set_tf32(False, False)
        _load_libraries(self.device.name)
        self.provenance = (
            self.device.facts
            | describe_torch()
            | {
                "worker": f"Python {platform.python_version()}",
                "worker_hash": scripts.digest(PACKAGE.rglob("*.py")),
                "python": sys.executable,
                "device": self.device.name,
                "method": self.device.method,
            }
        )
        if hello["code"]:
            module, self.provenance["scenario_hash"] = _load_script(hello["code"])
            self.function = getattr(module, hello["scenario"])
        self.switches = Switches()
        gc.freeze()  # Or each collection between cases would walk all of PyTorch.

    def workload(self, request: Message) -> Workload:
        seed_everything(request["seed"])
        device = torch.device(self.device.name)
        with torch.set_grad_enabled(self.switches.grad):
            if request["call"] is None:
                return scripts.call_scenario(self.function, request, device)
            case = request["case"]
            dtype = getattr(torch, case.get("dtype", "float32"))
            return operator_workload(request["call"], dtype, device, _differentiates(case))


class LiveCase:
    def __init__(self, session: Session, request: Message) -> None:
        self.session, self.request, self.device = session, request, session.device
        self.measured = False
        self.graphs: dict[int, TimedWork] = {}
        case = request["case"]
        session.switches.apply(case, on_gpu=self.device.name != "cpu")
        self.device.begin_case()
        self.workload = Workload()
        self._answers: Answers | None = None
        if session.hello["statements"] and request["call"] is None:
            seed_everything(request["seed"])
            device = torch.device(self.device.name)
            loop, inputs = statements.statement_loop(session.hello["setup"], case, device)
            self.work = TimedWork(loop)
            tensors = [value for value in inputs.values() if isinstance(value, torch.Tensor)]
        else:
            self.workload = session.workload(request)
            # Without a `pass` axis the code runs as it was written, and may do its own backward.
            if "pass" in case:
                torch.set_grad_enabled(case["pass"] != "fwd")
            self.work = make_timed_work(self.workload, case, request["gradient_seed"])
            tensors = tensors_in(self.workload.inputs)
        self.digest = describe_inputs(tensors) if request["digest"] else None
        self.device.synchronize()

    def summary(self) -> Message:
        return {
            "type": "prepared",
            "inputs": self.digest,
            "per_call": self.work.before_call is not None,
            "flops": _count(self.workload.flops),
            "bytes": _count(self.workload.bytes),
            "checks": _checks_of(self.workload),
        }

    def _graph_of(self, request: Message) -> TimedWork:
        calls = 1 if request["cold"] else request["iterations"]
        if calls not in self.graphs:
            self.graphs.clear()
            self.graphs[calls] = TimedWork(self.device.capture(self.work.loop, calls))
        return self.graphs[calls]

    def measure(self, request: Message) -> Message:
        first, self.measured = not self.measured, True
        work = self._graph_of(request) if request["method"] == "graph" else self.work
        self.device.reset_peak()
        if request["warmup"]:
            with Range("warmup"):
                take_samples(self.device, work, request | {"samples": request["warmup"]}, first)
        take = take_traced_samples if request["method"] == "cupti" else take_samples
        with Range("first_call" if first else "measure"):
            timings = take(self.device, work, request, first)
        if request["inventory"]:
            self.device.take_inventory()
        return timings

    def profile(self, request: Message) -> Message:
        def call() -> None:
            with Range("profile"):
                self.work.loop(1)
                self.device.synchronize()

        set_stage(self.device, self.work, request["cold"])
        if not request["outside"]:
            return trace(call, on_gpu=self.device.name != "cpu")
        self.device.set_profiling(True)
        call()
        self.device.set_profiling(False)
        return make_trace([])

    def check(self, request: Message) -> Message:
        if self._answers is None:
            self.work, self.graphs = TimedWork(int), {}  # The check needs the memory.
            differentiates = _differentiates(self.request["case"])
            self._answers = Answers(self.workload, self.session.workload, differentiates)
        reply: Message = getattr(self._answers, request["type"])(request)
        self.device.synchronize()
        return reply


class Service:
    """Each public method but `handle` serves the request of its name. The rest go to the case."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._case: LiveCase | None = None
        self._ranges: list[Range] = []  # The case's, and then its check's.

    def handle(self, request: Message) -> Message:
        try:
            reply: Message = getattr(self, request["type"], self._serve_case)(request)
        except BaseException as error:  # A call of exit() is only its own case's error.
            return failure(error) | (self._session.device.condition() if self._session else {})
        return reply

    def describe(self, request: Message) -> Message:
        found = scripts.find_scenarios(_load_script(request["code"])[0], request["scenario"])
        return {"type": "catalog", "scenarios": [scripts.describe(*item) for item in found.items()]}

    def survey(self, request: Message) -> Message:
        return survey()

    def hello(self, request: Message) -> Message:
        session = self._session = Session(request)
        return {
            "type": "ready",
            "provenance": session.provenance,
            "method": session.device.method,
            "shortest_sample_ns": session.device.shortest_sample_ns,
            "held_bytes": session.device.held_bytes(),
        }

    def limit_memory(self, request: Message) -> Message:
        return {"type": "cap", "bytes": self._greeted().device.limit(request["bytes"])}

    def list_overloads(self, request: Message) -> Message:
        return list_overloads(request["name"])

    def prepare(self, request: Message) -> Message:
        self._drop_case()
        self._ranges.append(Range(request["label"]))
        with Range("prepare"):
            self._case = LiveCase(self._greeted(), request)
        return self._case.summary()

    def release(self, request: Message) -> Message:
        self._drop_case()
        forget_compilations()
        gc.collect()
        return DONE | self._greeted().device.release()

    def _serve_case(self, request: Message) -> Message:
        if self._case is None:
            raise Refusal("no case is prepared")
        if request["type"] == "measure":
            return self._case.measure(request)
        if request["type"] == "profile":
            return self._case.profile(request)
        if len(self._ranges) == 1:
            self._ranges.append(Range("check"))
        return self._case.check(request)

    def _greeted(self) -> Session:
        if self._session is None:
            raise Refusal("a request came before hello")
        return self._session

    def _drop_case(self) -> None:
        self._case = None
        while self._ranges:
            self._ranges.pop().end()
