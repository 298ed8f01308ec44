"""Serves the requests of a check, on the values and answers that it keeps."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker import gradients, passes, tensors, values
from ksweep._worker.calls import KeptAnswer, filled_memory, in_dtype_of, read_verdict
from ksweep._worker.deviation import description, deviation, distances, selection_deviation
from ksweep._worker.indices import align_signs
from ksweep._worker.observer import record_events
from ksweep._worker.plugins import CppCheck
from ksweep._worker.protocol import DONE, Message, real
from ksweep._worker.renewal import TimedCall
from ksweep._worker.switches import autocasting, seed_everything
from ksweep._worker.tensors import Tensor, tensors_in, wait_for_gpu


class Answers:
    def __init__(
        self,
        timed: Workload,
        prepare: Callable[[], Workload],
        draw: Callable[[int], Any],
        request: Message,
        timed_calls: list[TimedCall],
    ) -> None:
        self._timed = self._source = timed
        self._prepare, self._draw, self._timed_calls = prepare, draw, timed_calls
        self._pass = request["case"].get("pass", "fwd")
        self._device_type: str = request["device_type"]
        self._inputs: Any = ()  # The timed tensors.
        self._first_parts: list[Tensor] = []  # Of the first answer.
        self._original = ""
        self._values: dict[str, Any] = {}
        self._kept: dict[str, KeptAnswer] = {}
        self._poisoned: list[tuple[Tensor, Tensor]] = []

    def draw(self, request: Message) -> Message:
        if not self._original:
            self._original = request["name"]
            self._values[self._original] = self._draw_originals()
        originals = self._values[self._original]
        drawn = self._draw(request["salt"]) if request["salt"] else originals
        alike = values.are_alike(drawn, originals)
        drawn = values.with_objects_of(originals, self._unshared(drawn)) if alike else originals
        drawn = values.as_loaded(self._inputs, values.vary(drawn, originals, request))
        self._values[request["name"]] = drawn
        return {
            "type": "values",
            "inputs": [description(tensor) for tensor in tensors_in(drawn)],
            "alike": alike,
            "changed": values.changed_places(drawn, originals),
        }

    def _draw_originals(self) -> Any:
        self._source = self._prepare()
        if callable(self._timed.inputs):
            originals = values.copy_of(self._draw(0))
            self._inputs = values.copy_of(originals)
            return originals
        self._inputs = passes.inputs_of(self._timed)
        originals = passes.inputs_of(self._source)
        alike = values.are_alike(originals, self._inputs)
        return self._unshared(originals if alike else self._inputs)

    def _unshared(self, drawn: Any) -> Any:
        """A scenario may give every call the same tensor, such as one of its module's."""
        timed = {
            t.untyped_storage().data_ptr() for t in tensors_in(self._inputs) if tensors.is_plain(t)
        }

        def own(tensor: Tensor) -> Tensor:
            shared = tensors.is_plain(tensor) and tensor.untyped_storage().data_ptr() in timed
            return values.copy_of(tensor) if shared else tensor

        return tensors.map_tensors(own, drawn)

    def _load(self, name: str, always: tuple[int, ...] = ()) -> Any:
        """Does all that comes before a timed call, and gives it those values."""
        if self._timed.reset is not None:
            self._timed.reset()
        passes.inputs_of(self._timed)  # For whatever else a function that makes them does.
        wait_for_gpu()
        inputs = values.load(self._inputs, self._values[name], always)
        if self._pass != "fwd":
            inputs = passes.without_graphs(inputs)
            passes.require_gradients(inputs)
        return inputs

    def _call(self, inputs: Any) -> Any:
        return passes.call(passes.steps_of(self._timed), inputs, self._timed.in_place)

    def _answer(self, name: str, inputs: Any, seeds: int | list[Tensor] | None) -> KeptAnswer:
        output = self._call(inputs)
        answer = KeptAnswer(name, tensors.snapshot(output), inputs)
        lazy = (type(leaf).__name__ for leaf in tensors.leaves(output) if tensors.is_lazy(leaf))
        answer.lazy = next(lazy, "")
        outputs = tensors_in(answer.outputs)
        if isinstance(seeds, int):
            seeds = passes.random_gradients(gradients.inexact_of(outputs), seeds)
        if seeds is not None:
            answer.gradients = gradients.differentiate(outputs, tensors_in(inputs), seeds)
        return answer

    def run(self, request: Message) -> Message:
        name = request["values"]
        self._kept.pop(request["name"], None)
        inputs = self._load(name)
        with (
            filled_memory(self._first_parts)
            if request["fills_memory"]
            else contextlib.nullcontext()
        ):
            answer = self._answer(name, inputs, request["gradient_seed"])
        self._kept[request["name"]] = answer
        self._first_parts = self._first_parts or tensors_in(answer.parts)
        are_reused = name == self._original and not callable(self._timed.inputs)
        overwritten = values.changed_places(inputs, self._values[name]) if are_reused else []
        return answer.summary() | {"overwritten": overwritten}

    def run_reference(self, request: Message) -> Message:
        seeds = itertools.count(request["seed"])

        def copy(original: Tensor) -> Tensor:
            widened = request["widen"] or (request["nudge"] and original.element_size() == 1)
            tensor = tensors.widened_copy(original) if widened else original.detach().clone()
            if request["nudge"] and tensors.is_inexact(tensor) and tensors.is_plain(tensor):
                normal = tensors.normal_like(tensor, torch.float64, next(seeds))
                tensor.mul_(1 + request["nudge"] * (normal + normal.sign() / 2))
            return tensors.rearranged(tensor) if request["rearrange"] else tensor

        self._kept.pop(request["name"], None)
        source = self._timed if request["source"] == "timed" else self._source
        if request["source"] == "anew":
            source = self._prepare()
            seed_everything(request["seed"])
        if source.reset is not None:
            source.reset()
        given = self._values[request["values"]]
        inputs = values.tied(tensors.map_tensors(copy, given), given)
        if self._pass != "fwd":
            passes.require_gradients(inputs)
        assert source.reference is not None
        reference = in_dtype_of(source.reference, inputs, request["widen"])
        reference = autocasting(reference, request["autocast"], self._device_type)
        output = tensors.snapshot(passes.call([reference], inputs, self._timed.in_place))
        answer = self._kept[request["name"]] = KeptAnswer(request["values"], output)

        like = self._kept[request["like"]].gradients if request["like"] else gradients.Gradients()
        outputs, unpaired = tensors_in(answer.outputs), []
        shapes = [output.shape for output in gradients.inexact_of(outputs)]
        if like.of_outputs and shapes == [seed.shape for seed in like.of_outputs]:
            answer.gradients = gradients.differentiate(outputs, tensors_in(inputs), like.of_outputs)
            unpaired = gradients.pair_parameters(answer.gradients, like)
        return answer.summary() | {"unpaired": unpaired}

    def list_operators(self, request: Message) -> Message:
        def call() -> object:
            if request["reference"] is not None:
                return self.run_reference(request["reference"])
            if self._timed.reset is not None:
                self._timed.reset()
            return self._call(values.copy_of(passes.inputs_of(self._timed)))

        names = {event.name() for event in record_events(call) if event.kind() == "push"}
        return {"type": "names", "names": sorted(names)}

    def _differentiate(self, answer: KeptAnswer, seeds: list[Tensor]) -> tuple[list[Tensor], int]:
        """The gradients of a kept answer's inputs, and the number of other leaves that it has."""
        values.load(answer.inputs, self._values[answer.values])  # A later call had others.
        given = itertools.zip_longest(answer.outputs, seeds[: len(answer.outputs)])
        seeds = [seed for output, seed in given if tensors.is_inexact(output)]
        found = gradients.differentiate(answer.outputs, tensors_in(answer.inputs), seeds, True)
        return found.of_inputs, len(found.parameters)

    def run_check(self, request: Message) -> Message:
        check = (self._timed if request["of_timed"] else self._source).check
        assert check is not None
        inputs = values.copy_of(self._values[request["values"]])
        if isinstance(check, CppCheck):
            answer = self._kept[request["name"]]
            outputs = [output.detach().clone() for output in answer.outputs]
            asked = request | {"gradients": request["gradients"] and self._pass != "fwd"}
            return check(inputs, outputs, asked, partial(self._differentiate, answer))
        try:
            output = tensors.snapshot(self._kept[request["name"]].output)
            passed, message = read_verdict(check(output, *inputs))
        except AssertionError as error:
            passed, message = False, " ".join(str(error).split()) or "an assertion"
        return {"type": "own_check", "passed": passed, "message": message}

    def _time_call(self, name: str, always: tuple[int, ...]) -> int:
        inputs = self._load(name, always)
        wait_for_gpu()
        start = perf_counter_ns()
        output = tensors.map_leaves(tensors.read, self._call(inputs))
        forward = perf_counter_ns() - start
        if self._pass == "fwd":
            return forward
        outputs = tensors_in(output)
        seeds = passes.random_gradients(gradients.inexact_of(outputs), 0)
        start = perf_counter_ns()
        gradients.differentiate(outputs, tensors_in(inputs), seeds)
        return perf_counter_ns() - start + (0 if self._pass == "bwd" else forward)

    def time_values(self, request: Message) -> Message:
        new, original = request["values"], self._original
        # Each call follows the same copies, so that the caches are in the same state for each.
        copied = tuple(values.changed_places(self._values[new], self._values[original]))
        times = [self._time_call(name, copied) for name in (original, original, new, new)]
        return {"type": "call_times", "new_ns": times[2], "repeated_ns": min(times[1], times[3])}

    def repeat(self, request: Message) -> Message:
        end = perf_counter_ns() + request["limit_ns"]
        farthest: dict[str, float] = {}
        for call in range(request["calls"]):
            # Not every other call, or a fault of every tenth would always meet the same values.
            name = request["names"][call // 3 % len(request["names"])]
            first = self._kept[name]
            seeds = first.gradients.of_outputs or None
            answer = self._answer(first.values, self._load(first.values), seeds)
            if (distance := first.distance(answer)) > farthest.get(name + " again", 0):
                farthest[name + " again"], self._kept[name + " again"] = distance, answer
            if call >= request["least_calls"] and perf_counter_ns() > end:
                break
        return {"type": "names", "names": list(farthest)}

    def take_timed(self, request: Message) -> Message:
        if not self._timed_calls:
            raise Skip("no timed call is left")
        call, name = self._timed_calls.pop(), request["name"]
        self._values[name] = call.values
        answer = self._kept[name] = KeptAnswer(name, call.output, call.inputs)
        if call.backward is not None:
            given, leaves, found = call.backward
            outputs, rest = gradients.inexact_of(tensors_in(call.output)), iter(given)
            seeds = [next(rest) if o.requires_grad else torch.zeros_like(o) for o in outputs]
            answer.gradients = gradients.gather(seeds, tensors_in(call.inputs), leaves, found)
        return answer.summary()

    def poison(self, request: Message) -> Message:
        outputs = tensors_in(self._call(self._load(self._original)))
        for output in (output.data for output in outputs if tensors.is_plain(output)):
            if output.dtype == torch.bool or 0 in output.stride():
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
        values.load(self._inputs, self._values[self._original])
        return DONE

    def compare(self, request: Message) -> Message:
        actual, expected = self._kept[request["actual"]], self._kept[request["expected"]]
        inputs, outputs = tensors_in(self._values[expected.values]), tensors_in(expected.outputs)
        found = [
            selection_deviation(*one, inputs, outputs)
            or deviation(*one, request["underflow"], expected.sensitivity.get(i))
            for i, one in enumerate(zip(actual.parts, expected.parts, request["allowances"]))
        ]
        return {"type": "deviations", "deviations": found}

    def align_signs(self, request: Message) -> Message:
        actual, expected = self._kept[request["actual"]], self._kept[request["expected"]]
        each = [
            align_signs(*pair, request["within"]) for pair in zip(actual.outputs, expected.outputs)
        ]
        self._kept[request["name"]] = KeptAnswer(actual.values, [one[0] for one in each])
        flipped, orthonormal = (any(one[i] for one in each) for i in (1, 2))
        return {"type": "signs", "flipped": flipped, "orthonormal": orthonormal}

    def add_sensitivity(self, request: Message) -> Message:
        moved, expected = self._kept[request["moved"]], self._kept[request["expected"]]
        for i, pair in enumerate(zip(moved.parts, expected.parts)):
            if len(tensors_in(pair)) == 2 and pair[0].shape == pair[1].shape:
                after, before = (tensors.dense(tensor.detach()) for tensor in pair)
                change = distances(after, before, {})
                change.nan_to_num_(0, math.inf if request["infinite"] else 0)
                expected.sensitivity[i] = torch.maximum(expected.sensitivity.get(i, change), change)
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
