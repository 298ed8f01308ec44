"""Serves the requests of a check that call the workload which was timed."""

from __future__ import annotations

import contextlib
import itertools
from functools import partial
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip
from ksweep._worker import gradients, passes, tensors, values
from ksweep._worker.calls import Seeder, random_seeder
from ksweep._worker.expectations import Expectations
from ksweep._worker.guards import Guards, filled_memory
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.observer import record_events
from ksweep._worker.parking import device_of
from ksweep._worker.pieces import copy_into, fill
from ksweep._worker.plugins import CppCheck
from ksweep._worker.protocol import DONE, Message, Refusal, real
from ksweep._worker.shelf import fetch
from ksweep._worker.stray_memory import first_read
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor
from ksweep._worker.timed_case import TimedCase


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
        f"the check returned {type(result).__name__} {result!r:.60}, which is not a verdict; "
        "return None, a bool, or (bool, message)"
    )


def _negated(piece: Tensor) -> Tensor:
    wide = piece.to(tensors.widened_dtype(piece, "float64"))
    return torch.where(wide.isfinite(), -wide, wide)


class Answers(Expectations):
    """With its bases, it serves all the requests of a check."""

    def __init__(self, case: TimedCase) -> None:
        super().__init__(case)
        self._first_blocks: list[tuple[int, Any]] | None = (
            None  # The first answer's bytes and devices.
        )
        self._is_large = False
        self._poisoned: list[tuple[Tensor, Tensor]] = []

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
        with (
            filled_memory(self._first_blocks or [], self._is_large)
            if fills
            else contextlib.nullcontext()
        ):
            return self._ours.answer(
                request["values"], given, inputs, self._seeder(request), guards
            )

    def _learn_from(self, first: KeptAnswer) -> None:
        found = first.gradients
        parts = list(
            filter(
                tensors.is_plain, tensors_in([first.outputs, found.of_inputs, found.of_parameters])
            )
        )
        self._first_blocks = [(part.nbytes, device_of(part)) for part in parts]
        self._is_large = self._shelf.is_large(parts)
        self._theirs.echoed = self._ours.echoed
        kinds = {
            "output": first.outputs.values(),
            "gradient": found.of_inputs,
            "after": tensors_in(first.inputs),
        }
        self._theirs.in_16_bits = [
            (kind, place)
            for kind, own in kinds.items()
            for place, part in enumerate(own)
            if getattr(part, "dtype", None) in (torch.float16, torch.bfloat16)
        ]

    def run(self, request: Message) -> Message:
        self._kept.pop(request["name"], None)
        guards = Guards(request["guards"]) if request["guards"] else None
        answer = self._kept[request["name"]] = self._answer(request, guards)
        self._ours.label(answer)
        reply = answer.summary()
        if self._first_blocks is None:
            self._learn_from(answer)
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

    def list_operators(self, request: Message) -> Message:
        def call() -> object:
            if request["reference"] is not None:
                return self._compute_reference(request["reference"])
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
            outputs = [values.copy_of(output).detach() for output in answer.outputs.values()]
            differentiates = self._case.request["case"].get("pass", "fwd") != "fwd"
            asked = request | {"gradients": request["gradients"] and differentiates}
            return check(inputs, outputs, asked, partial(self._differentiate, answer))
        try:
            passed, message = _read_verdict(check(fetch(answer.output, tensors.snapshot), *inputs))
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
            del answer
        return {"type": "repeats", "calls": calls, "unequal": list(farthest)}

    def take_first(self, request: Message) -> Message:
        name, originals = request["name"], self._values[self._original]
        if self._case.first_call is None:
            raise Skip("its first call was not kept")
        if not self._ours.buffers.started_alike():
            raise Skip("its modules' buffers may not have started as the reference's do")
        if self._ours.buffers.are_workspaces(self._case.weights.varied):
            raise Skip("it may have needed a constant buffer that it overwrites")
        given, answer = self._case.first_call.take(name, self._shelf)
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
            self._poisoned.append((output, self._shelf.copy(output)))
            fill(output, _negated, self._poisoned[-1][1])
        return DONE

    def restore(self, request: Message) -> Message:
        while self._poisoned:
            output, saved = self._poisoned.pop()
            with contextlib.suppress(RuntimeError):  # A CUDA graph may have taken it back.
                copy_into(output, saved)
        values.load(self._ours.inputs, self._values[self._original])
        return DONE

    def score(self, request: Message) -> Message:
        error, metrics = self._source.error, self._timed.metrics
        needs_output = request["name"] and (error is not None or callable(metrics))
        output = fetch(self._kept[request["name"]].output) if needs_output else None
        figures = metrics(output) if callable(metrics) else metrics or {}
        return {
            "type": "scores",
            "error": None if error is None else real(float(error(output)), nan="nan"),
            "metrics": {str(name): real(float(value)) for name, value in figures.items()},
        }
