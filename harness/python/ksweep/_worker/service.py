"""Carries out requests. It decides nothing, and never raises."""

from __future__ import annotations

import functools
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
from ksweep._worker.check import Hearing, verdict
from ksweep._worker.comparison import Findings
from ksweep._worker.devices import open_device
from ksweep._worker.fingerprints import describe_inputs, describe_torch
from ksweep._worker.operators import find_overload, operator_workload
from ksweep._worker.passes import TimedWork, make_timed_work
from ksweep._worker.protocol import PACKAGE, VERSION, Message, Refusal, failure, users_traceback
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
        self.target = target = hello["target"]
        for call in target["calls"]:
            find_overload(call)
        for code in target["statements"]:
            _loading("the statement", lambda: statements.parse(target["setup"], code))  # noqa: B023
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
        if target["kind"] == "python":
            module, digest = _loading(target["path"], lambda: scripts.load(Path(target["path"])))
            self.provenance["scenario_hash"] = digest
            self.function = getattr(module, target["name"])
        self.switches = Switches()
        if (cap := self.device.limit(hello["memory_limit_bytes"])) is not None:
            self.provenance["memory_limit_bytes"] = str(cap)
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
        self.workload: Workload | None = None
        self.hearing: Hearing | None = None
        if session.target["kind"] == "statement" and request["call"] is None:
            seed_everything(request["seed"])
            device = torch.device(self.device.name)
            loop, inputs = statements.statement_loop(session.target["setup"], case, device)
            self.work = TimedWork(loop)
            tensors = [value for value in inputs.values() if isinstance(value, torch.Tensor)]
        else:
            self.workload = session.workload(request)
            # Without a `pass` axis the code runs as it was written, and may do its own backward.
            if "pass" in case:
                torch.set_grad_enabled(case["pass"] != "fwd")
            self.work = make_timed_work(self.workload, case, self.generator())
            tensors = tensors_in(self.workload.inputs)
        self.digest = describe_inputs(tensors) if request["digest"] else None
        self.device.synchronize()

    def generator(self) -> Any:
        """Apart from the inputs' stream, or a gradient would equal an input of its shape."""
        return torch.Generator(self.device.name).manual_seed(self.request["seed"] ^ 0x5EED5EED)

    def summary(self) -> Message:
        return {
            "type": "prepared",
            "inputs": self.digest,
            "per_call": self.work.before_call is not None,
            "flops": self.workload and _count(self.workload.flops),
            "bytes": self.workload and _count(self.workload.bytes),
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
        if request.get("inventory"):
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
        self.work, self.graphs = TimedWork(int), {}  # The check needs the memory.
        if self.workload is None:
            return verdict(Findings())
        if request["appeal"] and self.hearing is not None:
            self.hearing.appeal()
        else:
            prepare = functools.partial(self.session.workload, self.request)
            differentiates = _differentiates(self.request["case"])
            self.hearing = Hearing(self.workload, prepare, differentiates, self.generator())
        result = self.hearing.verdict()
        self.device.synchronize()
        return result


class Service:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.case: LiveCase | None = None
        self.case_range: Range | None = None

    def handle(self, request: Message) -> Message:
        try:
            return self._dispatch(request)
        except BaseException as error:  # A call of exit() is only its own case's error.
            return failure(error) | (self.session.device.condition() if self.session else {})

    def _dispatch(self, request: Message) -> Message:
        kind = request["type"]
        if kind == "describe":
            target = request["target"]
            module, _ = _loading(target["path"], lambda: scripts.load(Path(target["path"])))
            found = scripts.find_scenarios(module, target["name"])
            return {"type": "catalog", "scenarios": [scripts.describe(*i) for i in found.items()]}
        if kind == "hello":
            self.session = Session(request)
            return {
                "type": "ready",
                "provenance": self.session.provenance,
                "method": self.session.device.method,
                "shortest_sample_ns": self.session.device.shortest_sample_ns,
            }
        if self.session is None:
            raise Refusal(f"{kind} came before hello")
        if kind in ("prepare", "release"):
            self.case = None
            if self.case_range is not None:
                self.case_range.end()
        if kind == "prepare":
            name = (request["call"] or self.session.target)["name"] or "stmt"
            axes = (f"{axis}={value}" for axis, value in request["case"].items())
            self.case_range = Range(" ".join([name, *axes]))
            with Range("prepare"):
                self.case = LiveCase(self.session, request)
            return self.case.summary()
        if kind == "release":
            forget_compilations()
            gc.collect()
            return {"type": "done"} | self.session.device.release()
        if self.case is None:
            raise Refusal("no case is prepared")
        if kind == "check":
            with Range("check"):
                return self.case.check(request)
        return self.case.measure(request) if kind == "measure" else self.case.profile(request)
