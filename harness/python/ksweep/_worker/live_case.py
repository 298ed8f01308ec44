"""A prepared case."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import case_summary, extra_calls, openblas, statements, steering, timer
from ksweep._worker.answers import Answers
from ksweep._worker.cpp_loops import CppOperands
from ksweep._worker.deviation import description
from ksweep._worker.examination import Arm, Examination
from ksweep._worker.fingerprints import describe_inputs
from ksweep._worker.first_call import FirstCall
from ksweep._worker.held_state import HeldState
from ksweep._worker.holdings import held_tensors, named_by
from ksweep._worker.hosting.host import ScriptHost
from ksweep._worker.marks import Marks
from ksweep._worker.native import CppWorkload
from ksweep._worker.operands import Operands
from ksweep._worker.passes import inputs_of, steps_of
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.renewal import Renewal, workload_with
from ksweep._worker.session import Session
from ksweep._worker.shelf import Shelf
from ksweep._worker.stopwatch import Stopwatch
from ksweep._worker.structures import tensors_in
from ksweep._worker.switches import autocasting, describe_switches, seed_everything, set_threads
from ksweep._worker.tensors import is_inexact
from ksweep._worker.timed_case import TimedCase
from ksweep._worker.timed_work import TimedWork, make_timed_work
from ksweep._worker.timer import nvtx_range
from ksweep._worker.weights import ConstantWeights


def _drawer(
    session: Session, request: Message, timed: Workload, weights: ConstantWeights
) -> Callable[[int], tuple[Any, ...]]:
    """A function that makes the case's inputs with a salt."""

    def draw(salt: int) -> tuple[Any, ...]:
        if not callable(timed.inputs):
            return weights.in_inputs(session.inputs(request, salt))
        seed_everything(request["seed"] ^ salt)
        return inputs_of(timed)

    return draw


def _operands_of(renewal: Renewal, request: Message, marks: Marks, device: Any) -> Operands:
    workload, keeps_answers = renewal.timed_workload(), request["kept_calls"] > 0
    if isinstance(workload, CppWorkload):
        return CppOperands(
            workload, request, marks, device, renewal.note if keeps_answers else None
        )
    return Operands(
        workload, request, marks, renewal.grad if keeps_answers else torch.autograd.grad
    )


class LiveCase:
    """A method with the name of a request serves it. The rest are a check's."""

    def __init__(self, session: Session, request: Message, undo: ExitStack) -> None:
        """`undo` gets what must be put back after the case, even if this raises."""
        self.session, self.request, self.device = session, request, session.device
        self._was_measured = self._is_own_reference = self._has_garbage = False
        case = request["case"]
        if session.host is None:
            set_threads(case["threads"])
            session.switches.apply(case, on_gpu=self.device.name != "cpu")
        self.device.begin_case()
        if request["shelving"]["from_the_start"]:
            self._spare_memory()
        self.workload = Workload()
        self.answers: Answers | None = None
        self._renewal: Renewal | None = None
        self._first_call: FirstCall | None = None
        self._marks, self._weights = Marks(undo), ConstantWeights(undo)
        self._shelf = Shelf(request["shelving"])
        self._differentiated: list[str] = []
        self._examination: Examination | None = None
        self._devices: list[str] = []
        orders = request["steering"]
        pilot = undo.enter_context(steering.steered_by(orders)) if orders else None
        # A survey does not yet know whether any kernel has hooks.
        self._marks_calls = bool(orders and (orders["has_hooks"] or orders["log"]))
        restores = bool(orders and orders["has_hooks"])
        device = torch.device(self.device.name)
        autocast = partial(autocasting, dtype=request["autocast"], device_type=device.type)
        if session.host is not None:
            tensors = self._take_from_script(session.host, undo)
        elif session.hello["statements"] and request["call"] is None:
            seed_everything(request["seed"])
            names = statements.variables_of_case(case, device)
            own = statements.Statement(
                session.hello["setup"], case["stmt"], names, {"__name__": "__stmt__"}
            )
            self.work = TimedWork(autocast(own.loop))
            self._keep_state_of(Arm(autocast(own.call), [own.used]))
            tensors = [value for value in own.variables.values() if isinstance(value, torch.Tensor)]
        else:
            undo.callback(session.end_swap)
            self.workload = session.workload(request, as_timed=True)
            self._is_own_reference = self.workload.run is self.workload.reference
            is_judged = self.workload.reference is not None or self.workload.check is not None
            if is_judged and request["varies_weights"] and request["call"] is None:
                self._weights.in_timed(self.workload)
            self.workload = workload_with(self.workload, autocast)
            sources = [self.workload.inputs, *steps_of(self.workload)]
            self._keep_state_of(Arm(self._make_one_pass, sources))
            if self._marks_calls:
                self.workload = workload_with(self.workload, steering.as_one_call)
            if restores:
                reset = steering.restoring_before(self.workload.reset)
                self.workload = replace(self.workload, reset=reset)
            self.work = self._make_work(
                device, keeps_first=is_judged and request["keeps_first_call"]
            )
            tensors = tensors_in(self.workload.inputs)
        if restores and self.work.operands is None:
            self.work.before_call = steering.restoring_before(self.work.before_call)
        if session.host is None:
            openblas.set_threads_of_new_libraries(case["threads"])
        self._stopwatch = Stopwatch(self.work, request, self.device, pilot)
        self._tensors = tensors
        self.digest = describe_inputs(tensors) if request["digest"] else None
        timer.synchronize()

    def _keep_state_of(self, arm: Arm) -> None:
        if self.request["examines"]:
            arm = replace(arm, call=steering.as_one_call(arm.call)) if self._marks_calls else arm
            self._examination = Examination(arm, HeldState(arm.sources, self.request["shelving"]))

    def _make_one_pass(self) -> Any:
        assert self.work.operands is not None
        return self.work.operands.answer(self.request["gradient_seed"])

    def _take_from_script(self, host: ScriptHost, undo: ExitStack) -> list[Any]:
        """Gives the tensors that the script's callable names."""
        if host.timed is None:
            raise Refusal("the script is not at a timer")
        if self.request["captures"] and not self.session.hello["graphs"]:
            torch.cuda.synchronize()
            undo.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        loop, arm = host.timed.prepare()
        self.work = TimedWork(loop, arm.before_call)
        self._devices = sorted({str(tensor.device) for tensor in held_tensors(arm.sources)})
        if not self._devices and self.device.name == "cpu" and torch.cuda.is_initialized():
            self._devices = [f"cuda:{torch.cuda.current_device()}"]
        self._keep_state_of(arm)
        self.device.begin_case()  # After those copies, which are no part of its peak.
        return [tensor for source in arm.sources for tensor in named_by(source).values()]

    def examine(self, request: Message) -> Message:
        assert self._examination is not None
        self._stopwatch.stop()
        with nvtx_range("check"):
            return self._examination.examine(request)

    def _spare_memory(self) -> None:
        self.device.spare_memory(8 * self.request["shelving"]["least_bytes"])

    def _make_work(self, device: Any, keeps_first: bool) -> TimedWork:
        request = self.request
        # Without a `pass` axis the code runs as it was written, and may do its own backward.
        if "pass" in request["case"]:
            torch.set_grad_enabled(request["case"]["pass"] != "fwd")
        self._renewal = Renewal(
            self.workload,
            request,
            self._marks,
            self._shelf,
            _drawer(self.session, request, self.workload, self._weights),
        )
        operands = _operands_of(self._renewal, request, self._marks, device)
        if keeps_first:
            most_bytes = request["shelving"]["first_call_bytes"]
            self._first_call = FirstCall(self.workload.phases is not None, most_bytes)
        rehearse = self._first_call.rehearse if self._first_call else None
        work = make_timed_work(operands, request["gradient_seed"], rehearse)
        self._differentiated = case_summary.differentiated(operands)
        return work

    def summary(self) -> Message:
        largest = max(filter(is_inexact, self._tensors), key=torch.numel, default=None)
        checks = {
            "is_own_reference": self._is_own_reference,
            "scores": self.request["call"] is None,  # Its calls may yet fill its metrics.
            "varied_weights": self._weights.varied,
            "constant_weights": self._weights.left,
            "has_swaps": self.session.swap is not None and self.session.swap.replaces,
        }
        return {
            "type": "prepared",
            "inputs": self.digest,
            "per_call": self.work.before_call is not None,
            "rehearsal_ns": self.work.rehearsal_ns,
            "threads": torch.get_num_threads(),
            "dtype": "" if largest is None else description(largest)["dtype"],
            "flops": case_summary.encode_count(self.workload.flops),
            "bytes": case_summary.encode_count(self.workload.bytes),
            "differentiated": self._differentiated,
            "devices": self._devices,
            "rotates": self._stopwatch.rotation.work is not None,
            "why_not_rotated": self._stopwatch.rotation.why_not,
            "checks": case_summary.checks_of(self.workload) | checks,
        }

    def measure(self, request: Message) -> Message:
        first, self._was_measured = not self._was_measured, True
        work = self._stopwatch.form_of(self.work, request)
        keeps_answer = first and work.operands and not work.operands.differentiates
        keeper = self._first_call if keeps_answer else None
        work = keeper.in_place_of(work) if keeper else work
        timings = self._stopwatch.measure(work, request, first)
        if first:
            timings["switches"] = describe_switches(on_gpu=self.device.name != "cpu")
        if keeper:
            keeper.finish(work)
        if first and self.session.swap is not None:
            self.session.swap.end_first_call(self._call_once)
        return timings

    def _call_once(self) -> None:
        timer.prepare_call(self.work.before_call, cold=False)
        self.work.loop(1)

    def choose_swaps(self, request: Message) -> Message:
        assert self.session.swap is not None
        return {"type": "swap_sites", "sites": self.session.swap.choose(request["sites"])}

    def count_memory(self, request: Message) -> Message:
        self._stopwatch.rotation.work = None
        impl = self.request["case"].get("impl")
        watches = self.request["call"] is None or impl in self.session.impls
        held = self.workload.held if isinstance(self.workload, CppWorkload) else []
        return extra_calls.count_memory(self.work, self._tensors, held, watches)

    def profile(self, request: Message) -> Message:
        return extra_calls.profile(self.work, self.device, request)

    def _end_timing(self) -> TimedCase:
        """Frees all that only timed calls need, since the check needs the memory."""
        operands, session = self.work.operands, self.session
        self._stopwatch.stop()
        if operands is not None:
            operands.drop()
        self.work = TimedWork(int)
        calls = self._renewal.finish() if self._renewal else []
        if self._first_call is not None:
            self._first_call.shelve(self._shelf)
        return TimedCase(
            request=self.request | {"device_type": torch.device(self.device.name).type},
            workload=self.workload,
            prepare=partial(session.workload, self.request),
            draw=_drawer(session, self.request, self.workload, self._weights),
            marks=self._marks,
            shelf=self._shelf,
            weights=self._weights,
            first_call=self._first_call,
            calls=calls,
            seeds=self._shelf.keep((operands.first_seeds if operands and calls else None) or []),
            retains_graph=operands is not None and operands.retains_graph,
        )

    def check(self, request: Message) -> Message:
        if self.session.swap is not None:
            self.session.swap.await_check()
        if self.answers is None:
            self.answers = Answers(self._end_timing())
            self._spare_memory()
        # A failed request's tensors are held by cycles through its traceback.
        if self._has_garbage:
            gc.collect()
        self._has_garbage = True
        reply: Message = getattr(self.answers, request["type"])(request)
        self._has_garbage = False
        timer.synchronize()
        return reply
