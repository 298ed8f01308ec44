"""Serves the requests of a check, on the answers that it keeps by name, as answers.cpp does."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import passes
from ksweep._worker.deviation import description, deviation, distances
from ksweep._worker.protocol import DONE, Message, real
from ksweep._worker.switches import seed_everything, tf32_is_on
from ksweep._worker.tensors import (
    Tensor,
    dense,
    is_inexact,
    leaves,
    map_tensors,
    normal_like,
    rearranged,
    tensors_in,
    wait_for_gpu,
    widened_copy,
)


@dataclass
class KeptAnswer:
    """One untimed call of a workload, or of its reference."""

    inputs: Any
    originals: Any = ()  # The inputs as they were before it.
    output: Any = None  # As it was returned.
    outputs: list[Any] = field(default_factory=list)
    output_gradients: list[Tensor | None] = field(default_factory=list)
    gradients: list[Tensor | None] = field(default_factory=list)
    slack: dict[int, Tensor] = field(default_factory=dict)

    @property
    def parts(self) -> list[Any]:
        return self.outputs + self.gradients


def _as_tensor(leaf: Any) -> Any:
    """Numbers and arrays become tensors. Anything else will be compared with ==."""
    if isinstance(leaf, float):
        return torch.tensor(leaf, dtype=torch.float64)
    numeric = isinstance(leaf, (int, complex)) or hasattr(leaf, "__array_interface__")
    return torch.tensor(leaf) if numeric else leaf


def _restore(inputs: Any, originals: Any) -> bool:
    """Whether any input had changed."""
    changed = False
    for tensor, original in zip(tensors_in(inputs), tensors_in(originals)):
        if tensor.layout == torch.strided and not torch.equal(tensor, original):
            tensor.detach().copy_(original.detach())
            changed = changed or not original.isnan().any()
    return changed


class Answers:
    def __init__(
        self, timed: Workload, prepare: Callable[[Message], Workload], differentiates: bool
    ) -> None:
        self._timed = self._source = timed
        self._prepare, self._differentiates = prepare, differentiates
        self._underflow: Message = {}
        self._kept: dict[str, KeptAnswer] = {}

    def _call(self, steps: list[Any], answer: KeptAnswer) -> Message:
        if self._differentiates:
            passes.require_gradients(answer.inputs)
        answer.output = passes.call(steps, answer.inputs, self._timed.in_place)
        compared = self._source.reference is not None and self._source.check is None
        inputs = tensors_in(answer.inputs) if compared else []
        answer.outputs = [_as_tensor(leaf) for leaf in leaves(answer.output)] if compared else []
        return {
            "type": "answer",
            "inputs": [description(tensor) for tensor in inputs],
            "outputs": [description(output) for output in answer.outputs],
            "tf32": torch.cuda.is_initialized() and tf32_is_on(),
            "inputs_changed": False,
            "own_check": {
                "passed": None,
                "assertion": None,
                "expectations": [],
                "saw_gradients": False,
            },
        }

    def run(self, request: Message) -> Message:
        timed, self._underflow = self._timed, request["underflow"]
        if request["source"] is not None:
            self._source = self._prepare(request["source"])
        if timed.reset is not None:
            timed.reset()
        answer = self._kept[request["name"]] = KeptAnswer(passes.inputs_of(timed))
        wait_for_gpu()
        if callable(timed.inputs):
            answer.originals = map_tensors(lambda tensor: tensor.detach().clone(), answer.inputs)
        else:
            answer.originals = passes.inputs_of(self._source)
        changed = _restore(answer.inputs, answer.originals)
        reply = self._call(passes.steps_of(timed), answer)
        reply["inputs_changed"] = changed
        if request["own_check"] and self._source.check is not None:
            try:
                result = self._source.check(answer.output, *answer.originals)
                reply["own_check"]["passed"] = result is None or bool(result)
            except AssertionError as error:
                reply["own_check"]["assertion"] = " ".join(str(error).split())
        return reply

    def run_reference(self, request: Message) -> Message:
        seeds = itertools.count(request["nudge_seed"])

        def copy(original: Tensor) -> Tensor:
            tensor = widened_copy(original) if request["widen"] else original.detach().clone()
            if request["nudge"] and is_inexact(tensor) and tensor.layout == torch.strided:
                signs = normal_like(tensor, torch.float64, next(seeds)).sign()
                tensor.mul_(1 + request["nudge"] * signs)
            return rearranged(tensor) if request["rearrange"] else tensor

        earlier, source = self._kept[request["inputs_of"]], self._source
        answer = self._kept[request["name"]] = KeptAnswer(map_tensors(copy, earlier.originals))
        answer.output_gradients = earlier.output_gradients
        if request["source"] is not None:
            source = self._prepare(request["source"])
            seed_everything(request["seed"])
        return self._call([source.reference], answer)

    def differentiate(self, request: Message) -> Message:
        answer = self._kept[request["name"]]
        outputs, inputs = tensors_in(answer.outputs), tensors_in(answer.inputs)
        parameters = passes.parameters_of(outputs, inputs)
        if not answer.output_gradients:
            answer.output_gradients = passes.random_gradients(outputs, request["seed"])
        answer.gradients = passes.input_gradients(outputs, inputs, answer.output_gradients)
        of_inputs = [g if g is None else description(g) for g in answer.gradients]
        return {"type": "gradients", "of_inputs": of_inputs, "parameters": len(parameters)}

    def compare(self, request: Message) -> Message:
        actual, expected = self._kept[request["actual"]], self._kept[request["expected"]]
        each = zip(actual.parts, expected.parts, request["allowances"])
        found = [
            deviation(*one, self._underflow, expected.slack.get(i)) for i, one in enumerate(each)
        ]
        return {"type": "deviations", "deviations": found}

    def add_slack(self, request: Message) -> Message:
        moved, expected = self._kept[request["moved"]], self._kept[request["expected"]]
        for i, pair in enumerate(zip(moved.parts, expected.parts)):
            if len(tensors_in(pair)) == 2 and pair[0].shape == pair[1].shape:
                after, before = (dense(tensor.detach()) for tensor in pair)
                change = distances(after, before, self._underflow).nan_to_num_(0, 0)
                expected.slack[i] = torch.maximum(expected.slack.get(i, change), change)
        return DONE

    def score(self, request: Message) -> Message:
        output = self._kept[request["name"]].output if request["name"] else None
        error, metrics = self._source.error, self._timed.metrics
        figures = metrics(output) if callable(metrics) else metrics
        return {
            "type": "scores",
            "has_error": error is not None,
            "error": None if error is None else real(float(error(output))),
            "metrics": {str(name): real(float(value)) for name, value in figures.items()},
        }
