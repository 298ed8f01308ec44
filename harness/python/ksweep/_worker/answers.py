"""Serves the requests of a check, on the values and answers that it keeps."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker import comparisons, gradients, passes, references, tensors, values
from ksweep._worker.buffers import Buffers
from ksweep._worker.calls import Seeder, TimedSide, random_seeder
from ksweep._worker.deviation import description
from ksweep._worker.first_call import FirstCall
from ksweep._worker.guards import Guards, filled_memory
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.marks import Marks
from ksweep._worker.observer import record_events
from ksweep._worker.plugins import CppCheck
from ksweep._worker.protocol import DONE, Message, Refusal, real
from ksweep._worker.renewal import TimedCall
from ksweep._worker.stray_memory import first_read, without_undefined
from ksweep._worker.structures import closed_objects, map_tensors, tensors_in
from ksweep._worker.switches import seed_everything
from ksweep._worker.tensors import Tensor
from ksweep._worker.weights import ConstantWeights


@dataclass
class TimedCase:
    """What a check needs of the case that was timed."""

    request: Message
    workload: Workload
    prepare: Callable[[], Workload]  # Makes the case anew.
    draw: Callable[[int], Any]  # Makes its inputs with a salt.
    marks: Marks
    weights: ConstantWeights
    first_call: FirstCall | None
    calls: list[TimedCall]  # Those that were kept.
    seeds: list[Tensor]  # Of their backward passes, before any could be overwritten.
    retains_graph: bool


def _read_verdict(result: Any) -> tuple[bool, str]:
    """What a scenario's own check returned: whether it passed, and its message."""
    passed, message = result, ""
    is_pair = isinstance(result, (tuple, list)) and len(result) == 2
    if is_pair and isinstance(result[1], (str, type(None))):
        passed, message = result[0], result[1] or ""
    shape = getattr(passed, "shape", None)
    is_one = shape is not None and all(size == 1 for size in shape)
    if result is None or is_one or (shape is None and not hasattr(passed, "__iter__")):
        return result is None or bool(passed), " ".join(message.split())
    raise Refusal(
        f"the check returned {type(result).__name__} {result!r:.60}, which is no verdict; "
        "return None, a bool, or (bool, message)"
    )


class Answers(comparisons.Comparisons):
    def __init__(self, case: TimedCase) -> None:
        super().__init__()
        self._case = case
        self._timed = self._source = case.workload
        self._ours = TimedSide(case.workload, case.marks, case.request)
        self._theirs = references.ReferenceSide(case.marks, case.request)
        self._first_parts: list[Tensor] = []  # Of the first answer.
        self._original = ""
        self._poisoned: list[tuple[Tensor, Tensor]] = []

    def draw(self, request: Message) -> Message:
        about: Message = {}
        if not self._original:
            self._original = request["name"]
            self._values[self._original] = self._draw_originals()
            about = {} if self._case.request["brief_check"] else self._survey_originals()
        originals = self._values[self._original]
        drawn = self._case.draw(request["salt"]) if request["salt"] else originals
        alike = values.are_alike(drawn, originals)
        drawn = values.with_objects_of(originals, self._unshared(drawn)) if alike else originals
        drawn = values.as_loaded(self._ours.inputs, values.vary(drawn, originals, request))
        self._values[request["name"]] = drawn
        return about | {
            "type": "values",
            "inputs": [description(tensor) for tensor in tensors_in(drawn)],
            "alike": alike,
            "changed": values.changed_places(drawn, originals),
        }

    def _draw_originals(self) -> Any:
        self._source = self._case.weights.in_workload(self._case.prepare())
        if callable(self._timed.inputs):
            originals = values.copy_of(self._case.draw(0))
            self._ours.inputs = values.copy_of(originals)
            return originals
        timed, originals = passes.inputs_of(self._timed), passes.inputs_of(self._source)
        if len(timed) == len(originals):  # The timed calls may have added to a list or an object.
            timed = tuple(
                own
                if isinstance(own, torch.Tensor) or values.are_alike(own, new)
                else values.copy_of(new)
                for own, new in zip(timed, originals)
            )
        self._ours.inputs = timed
        return self._unshared(originals if values.are_alike(originals, timed) else timed)

    def _survey_originals(self) -> Message:
        originals = self._values[self._original]
        if self._source.reference is not None and self._source.check is None:
            if self._source.reset is not None:
                self._source.reset()
            ours = [passes.steps_of(self._timed), self._ours.inputs]
            buffers = Buffers(
                ours,
                [self._source.reference, originals],
                [passes.steps_of(self._source), originals],
            )
            self._ours.buffers = self._theirs.buffers = buffers
        constants = map(values.constant_of, tensors_in(originals))
        return {
            "constant": [place for place, constant in enumerate(constants) if constant is not None],
            "closed_objects": [
                f"the {type(closed).__name__} in argument {number}"
                for number, argument in enumerate(originals)
                for closed in closed_objects(argument)
            ],
        }

    def _unshared(self, drawn: Any) -> Any:
        """A scenario may give every call the same tensor, such as one of its module's."""
        plain = filter(tensors.is_plain, tensors_in(self._ours.inputs))
        timed = {tensor.untyped_storage().data_ptr() for tensor in plain}

        def own(tensor: Tensor) -> Tensor:
            shared = tensors.is_plain(tensor) and tensor.untyped_storage().data_ptr() in timed
            return values.copy_of(tensor) if shared else tensor

        return map_tensors(own, drawn)

    def _seeder(self, request: Message) -> Seeder | None:
        if request["seeds"] in ("none", "random"):
            return random_seeder(request["gradient_seed"]) if request["seeds"] == "random" else None
        assert self._timed.loss is not None
        return partial(gradients.from_loss, self._timed.loss, contiguous=request["seeds"] != "loss")

    def _answer(self, request: Message, guards: Guards | None) -> KeptAnswer:
        given = self._values[request["values"]]
        if self._ours.buffers.need_reference():
            self._theirs.find_written_buffers(self._source, given)
        inputs = self._ours.load(given)
        fills = request["fills_memory"]
        with filled_memory(self._first_parts) if fills else contextlib.nullcontext():
            return self._ours.answer(
                request["values"], given, inputs, self._seeder(request), guards
            )

    def run(self, request: Message) -> Message:
        self._kept.pop(request["name"], None)
        guards = Guards(request["guards"]) if request["guards"] else None
        answer = self._kept[request["name"]] = self._answer(request, guards)
        self._ours.label(answer)
        reply = answer.summary()
        if not self._first_parts:
            self._theirs.echoed = self._ours.echoed
            self._first_parts = tensors_in(
                [answer.outputs, answer.gradients.of_inputs, answer.gradients.of_parameters]
            )
        if request["values"] != self._original or callable(self._timed.inputs) or guards:
            return reply
        given = self._values[self._original]
        if not values.are_alike(answer.inputs, given):
            answer.inputs = self._ours.inputs
            return reply | {"grows_inputs": True}
        return reply | {"overwritten": values.changed_places(answer.inputs, given)}

    def find_read(self, request: Message) -> Message:
        run = request["run"]
        found = first_read(partial(self._answer, run), run["guards"], request["limit_ns"])
        return {"type": "trespass"} | found

    def probe_backward(self, request: Message) -> Message:
        return self._ours.probe_backward(self._values[self._original], self._case.retains_graph)

    def _reference(self, request: Message) -> tuple[KeptAnswer, list[str]]:
        """Its answer, and the parts of it that have no partner."""
        source, given, weights = self._source, self._values[request["values"]], self._case.weights
        if request["source"] == "as_built":
            with weights.as_built():
                source = self._case.prepare()
                given = given if callable(source.inputs) else passes.inputs_of(source)
                return self._theirs.answer(source, given, request, gradients.Gradients())
        if request["source"] == "anew":
            source = weights.in_workload(self._case.prepare())
            seed_everything(request["seed"])
        source = self._timed if request["source"] == "timed" else source
        like = self._kept[request["like"]].gradients if request["like"] else gradients.Gradients()
        return self._theirs.answer(source, given, request, like)

    def run_reference(self, request: Message) -> Message:
        self._kept.pop(request["name"], None)
        self._kept[request["name"]], unpaired = self._reference(request)
        return self._kept[request["name"]].summary() | {"unpaired": unpaired}

    def find_undefined(self, request: Message) -> Message:
        name, zeroed = request["reference"]["name"], None
        if self._kept[name].defined is None:
            self._kept[name].defined = {}
            zeroed = without_undefined(lambda: self._reference(request["reference"])[0])
        self._kept[name] = zeroed or self._kept[name]
        return {"type": "equality", "equal": zeroed is None}

    def list_operators(self, request: Message) -> Message:
        def call() -> object:
            if request["reference"] is not None:
                return self.run_reference(request["reference"])
            if self._timed.reset is not None:
                self._timed.reset()
            return self._ours.call(values.copy_of(passes.inputs_of(self._timed)))

        names = {event.name() for event in record_events(call) if event.kind() == "push"}
        return {"type": "names", "names": sorted(names)}

    def _differentiate(self, answer: KeptAnswer, seeds: list[Tensor]) -> tuple[list[Tensor], int]:
        """The gradients of a kept answer's inputs, and the number of other leaves that it has."""
        values.load(answer.inputs, self._values[answer.values])  # A later call had others.
        outputs = list(answer.outputs.values())
        given = itertools.zip_longest(outputs, seeds[: len(outputs)])
        seeds = [seed for output, seed in given if tensors.is_inexact(output)]
        found = gradients.differentiate(outputs, answer.inputs, seeds, retain=True)
        return found.of_inputs, len(found.parameters)

    def run_check(self, request: Message) -> Message:
        check = (self._timed if request["of_timed"] else self._source).check
        assert check is not None
        inputs, answer = (
            values.copy_of(self._values[request["values"]]),
            self._kept[request["name"]],
        )
        if isinstance(check, CppCheck):
            outputs = [output.detach().clone() for output in answer.outputs.values()]
            differentiates = self._case.request["case"].get("pass", "fwd") != "fwd"
            asked = request | {"gradients": request["gradients"] and differentiates}
            return check(inputs, outputs, asked, partial(self._differentiate, answer))
        try:
            passed, message = _read_verdict(check(tensors.snapshot(answer.output), *inputs))
        except AssertionError as error:
            passed, message = False, " ".join(str(error).split()) or "an assertion"
        return {"type": "own_check", "passed": passed, "message": message}

    def time_values(self, request: Message) -> Message:
        new, original = self._values[request["values"]], self._values[self._original]
        # Each call follows the same copies, so that the caches are in the same state for each.
        copied = tuple(values.changed_places(new, original))
        times = [self._ours.time_call(given, copied) for given in (original, original, new, new)]
        return {"type": "call_times", "new_ns": times[2], "repeated_ns": min(times[1], times[3])}

    def repeat(self, request: Message) -> Message:
        end, calls = perf_counter_ns() + request["limit_ns"], 0
        farthest: dict[str, float] = {}
        while calls < request["calls"] and (calls == 0 or perf_counter_ns() < end):
            # Not every other call, or a fault of every tenth would always meet the same values.
            name = request["names"][calls // 3 % len(request["names"])]
            first, calls = self._kept[name], calls + 1
            given, seeds = self._values[first.values], first.gradients.of_outputs
            seeder = partial(lambda same, _: same, seeds) if seeds else None
            answer = self._ours.answer(first.values, given, self._ours.load(given), seeder)
            if (distance := first.distance(answer)) > farthest.get(name + " again", 0):
                farthest[name + " again"], self._kept[name + " again"] = distance, answer
        return {"type": "repeats", "calls": calls, "unequal": list(farthest)}

    def take_first(self, request: Message) -> Message:
        name, originals = request["name"], self._values[self._original]
        if self._case.first_call is None:
            raise Skip("its first call was not kept")
        if not self._ours.buffers.started_alike():
            raise Skip("its modules' buffers may not have started as the reference's do")
        if self._ours.buffers.are_workspaces(self._case.weights.varied):
            raise Skip("it may have needed a constant buffer that it overwrites")
        given, answer = self._case.first_call.take(name)
        if not values.are_alike(given, originals):
            raise Skip("its first call had inputs of other shapes")
        is_original = values.are_equal(given, originals)
        self._values[name], self._kept[name] = values.with_objects_of(originals, given), answer
        answer.values = self._original if is_original else name
        return answer.summary() | {"has_original_values": is_original}

    def take_timed(self, request: Message) -> Message:
        if not self._case.calls:
            raise Skip("no timed call was kept")
        if self._ours.buffers.written:
            raise Skip("the timed calls changed its modules' buffers")
        call, name = self._case.calls.pop(), request["name"]
        self._values[name] = call.values
        answer = self._kept[name] = KeptAnswer(name, call.output, call.inputs)
        if call.backward is not None:
            used, leaves, found = call.backward
            rest = (s if s.shape == u.shape else u for s, u in zip(self._case.seeds, used))
            outputs = gradients.inexact_of(call.output)
            seeds = [next(rest) if o.requires_grad else torch.zeros_like(o) for o in outputs]
            answer.gradients = gradients.gather(seeds, tensors_in(call.inputs), leaves, found)
        return answer.summary()

    def poison(self, request: Message) -> Message:
        outputs = tensors_in(self._ours.call(self._ours.load(self._values[self._original])), False)
        for output in (output.data for output in outputs if tensors.is_plain(output)):
            if output.dtype in (torch.bool, *tensors.CODED) or 0 in output.stride():
                continue
            self._poisoned.append((output, output.clone()))
            wide = tensors.widened_copy(output)
            output.copy_(torch.where(wide.isfinite(), -wide, wide))
        return DONE

    def restore(self, request: Message) -> Message:
        while self._poisoned:
            output, saved = self._poisoned.pop()
            with contextlib.suppress(RuntimeError):  # A CUDA graph may have taken it back.
                output.copy_(saved)
        values.load(self._ours.inputs, self._values[self._original])
        return DONE

    def score(self, request: Message) -> Message:
        output = self._kept[request["name"]].output if request["name"] else None
        error, metrics = self._source.error, self._timed.metrics
        figures = metrics(output) if callable(metrics) else metrics or {}
        return {
            "type": "scores",
            "error": None if error is None else real(float(error(output)), nan="nan"),
            "metrics": {str(name): real(float(value)) for name, value in figures.items()},
        }
