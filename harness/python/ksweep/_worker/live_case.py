"""A prepared case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import memory, statements, timer
from ksweep._worker.answers import Answers
from ksweep._worker.cpp_loops import CppOperands
from ksweep._worker.deviation import description
from ksweep._worker.fingerprints import describe_inputs
from ksweep._worker.native import CppWorkload
from ksweep._worker.passes import Operands, TimedWork, inputs_of, make_timed_work
from ksweep._worker.protocol import Message, real
from ksweep._worker.renewal import Renewal, workload_with
from ksweep._worker.session import Session
from ksweep._worker.switches import autocasting, describe_switches, seed_everything, set_threads
from ksweep._worker.tensors import is_inexact, tensors_in
from ksweep._worker.timer import nvtx_range
from ksweep._worker.tracing import make_trace, trace_operators


def _checks_of(workload: Workload) -> Message:
    scores_output = workload.error is not None or callable(workload.metrics)
    relative = None if workload.tolerance is None else real(float(workload.tolerance))
    stated = workload.stated_tolerance if isinstance(workload, CppWorkload) else None
    return {
        "reference": workload.reference is not None,
        "own_check": workload.check is not None,
        "scores": True,  # Its calls may yet fill a dictionary of metrics.
        "scores_output": scores_output,
        "tolerance": stated or {"relative": relative},
    }


def _count(number: float | None) -> object:
    return None if number is None else real(float(number), nan="nan")


def _draw(session: Session, request: Message, timed: Workload, salt: int) -> tuple[Any, ...]:
    if not callable(timed.inputs):
        return session.inputs(request, salt)
    seed_everything(request["seed"] ^ salt)
    return inputs_of(timed)


def _operands_of(renewal: Renewal, request: Message, device: Any) -> Operands:
    workload, keeps_answers = renewal.timed_workload(), request["kept_calls"] > 0
    if isinstance(workload, CppWorkload):
        return CppOperands(workload, request, device, renewal.note if keeps_answers else None)
    grad = renewal.grad if keeps_answers else torch.autograd.grad
    return Operands(workload, request["case"], grad)


class LiveCase:
    """A method with the name of a request serves it. The rest are a check's."""

    def __init__(self, session: Session, request: Message) -> None:
        self.session, self.request, self.device = session, request, session.device
        self.measured = self._is_own_reference = False
        self.graphs: dict[int, TimedWork] = {}
        case = request["case"]
        set_threads(case["threads"])
        session.switches.apply(case, on_gpu=self.device.name != "cpu")
        self.device.begin_case()
        self.workload = Workload()
        self.answers: Answers | None = None
        self._renewal: Renewal | None = None
        device = torch.device(self.device.name)
        autocast = partial(autocasting, dtype=request["autocast"], device_type=device.type)
        if session.hello["statements"] and request["call"] is None:
            seed_everything(request["seed"])
            loop, inputs = statements.statement_loop(session.hello["setup"], case, device)
            self.work = TimedWork(autocast(loop))
            tensors = [value for value in inputs.values() if isinstance(value, torch.Tensor)]
        else:
            self.workload = session.workload(request, as_timed=True)
            self._is_own_reference = self.workload.run is self.workload.reference
            self.workload = workload_with(self.workload, autocast)
            # Without a `pass` axis the code runs as it was written, and may do its own backward.
            if "pass" in case:
                torch.set_grad_enabled(case["pass"] != "fwd")
            draw = partial(_draw, session, request, self.workload)
            self._renewal = Renewal(self.workload, request, draw)
            operands = _operands_of(self._renewal, request, device)
            self.work = make_timed_work(operands, request["gradient_seed"])
            tensors = tensors_in(self.workload.inputs)
        self._tensors = tensors
        self.digest = describe_inputs(tensors) if request["digest"] else None
        timer.synchronize()

    def summary(self) -> Message:
        largest = max(filter(is_inexact, self._tensors), key=torch.numel, default=None)
        return {
            "type": "prepared",
            "inputs": self.digest,
            "per_call": self.work.before_call is not None,
            "rehearsal_ns": self.work.rehearsal_ns,
            "threads": torch.get_num_threads(),
            "dtype": "" if largest is None else description(largest)["dtype"],
            "flops": _count(self.workload.flops),
            "bytes": _count(self.workload.bytes),
            "checks": _checks_of(self.workload) | {"is_own_reference": self._is_own_reference},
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
        before_call = work.before_call
        if before_call is not None and self.device.name != "cpu":
            before_call = partial(self._outside_peak, before_call)
        take_samples = partial(timer.take_samples, work.loop, before_call, first=first)
        if request["warmup"]:
            with nvtx_range("warmup"):
                take_samples(request | {"samples": request["warmup"]})
        with nvtx_range("first_call" if first else "measure"):
            timings = take_samples(request)
        timings["copied_bytes"] = work.operands.copied_bytes if work.operands else 0
        if first:
            timings["switches"] = describe_switches(on_gpu=self.device.name != "cpu")
        return timings | self.device.usage(request["inventory"])

    def _outside_peak(self, untimed: timer.Action) -> None:
        untimed()
        self.device.reset_peak()

    def _storages_in_use(self) -> list[memory.Storage] | None:
        """The inputs, and whatever else one more call shows itself to use."""
        work, operands = self.work, self.work.operands
        call: Callable[[], object] = partial(work.loop, 1)
        used: list[memory.Storage] | None = []
        if self.request["call"] is None or self.request["case"].get("impl") in self.session.impls:
            if operands is not None and work.before_call is not None:
                operands.set_up()
            if operands is not None and not operands.differentiates:
                call = partial(operands.run, *operands.arguments)  # For what it returns.
            used = memory.storages_used_by(call)
        held = self.workload.held if isinstance(self.workload, CppWorkload) else []
        declared = memory.storages_of([self._tensors, operands.held() if operands else []])
        return None if used is None else held + declared + used

    def count_memory(self, request: Message) -> Message:
        if not memory.is_profiler_free() or (used := self._storages_in_use()) is None:
            return {}
        set_up = None
        if self.work.operands is not None:
            self.work.operands.drop()  # Outside the profiler, which did not see them allocated.
            set_up = self.work.operands.set_up
        return {"peak_bytes": memory.peak_of(partial(self.work.loop, 1), used, set_up)}

    def profile(self, request: Message) -> Message:
        def call() -> None:
            with nvtx_range("profile"):
                self.work.loop(1)
                timer.synchronize()

        timer.prepare_call(self.work.before_call, request["cold"])
        if not request["outside"]:
            return trace_operators(call) if self.device.name == "cpu" else timer.trace_gpu(call)
        self.device.set_profiling(True)
        call()
        self.device.set_profiling(False)
        return make_trace([])

    def check(self, request: Message) -> Message:
        if self.answers is None:
            if self.work.operands is not None:
                self.work.operands.drop()
            self.work, self.graphs = TimedWork(int), {}  # The check needs the memory.
            self.answers = Answers(
                self.workload,
                partial(self.session.workload, self.request),
                partial(_draw, self.session, self.request, self.workload),
                self.request | {"device_type": torch.device(self.device.name).type},
                self._renewal.finish() if self._renewal else [],
            )
        reply: Message = getattr(self.answers, request["type"])(request)
        timer.synchronize()
        return reply
