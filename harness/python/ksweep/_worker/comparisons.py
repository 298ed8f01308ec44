"""Serves the requests of a check that call nothing, and only compare the answers that it keeps."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from ksweep._worker.deviation import deviation, distances, selection_deviation
from ksweep._worker.gradients import Gradients
from ksweep._worker.indices import align_signs
from ksweep._worker.kept import KeptAnswer
from ksweep._worker.pieces import Index, fill, working_device
from ksweep._worker.protocol import DONE, Message
from ksweep._worker.scales import Choice
from ksweep._worker.shelf import Shelf
from ksweep._worker.structures import tensors_in
from ksweep._worker.summaries import summary
from ksweep._worker.tensors import Tensor, dense
from ksweep._worker.updates import lost_update


def _chosen_elements(name: str, actual: KeptAnswer, expected: KeptAnswer) -> Choice | None:
    """Those of a part that count. None stands for all."""
    defined = (expected.defined or {}).get(name)
    changes = [side.changed_elements(name) for side in (expected, actual)]
    changes = changes[:1] if actual.is_reference else changes
    if None in changes:
        return None if defined is None else defined.__getitem__

    def choose(index: Index) -> Tensor:
        first, *others = (changed(index) for changed in changes if changed)
        chosen = first | others[0].to(first.device) if others else first
        return chosen if defined is None else chosen & defined[index].to(first.device)

    return choose


def _are_comparable(first: Any, second: Any) -> bool:
    are_tensors = isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)
    return bool(are_tensors and first.shape == second.shape and first.numel() > 0)


class Comparisons:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._values: dict[str, Any] = {}
        self._kept: dict[str, KeptAnswer] = {}

    def forget(self, request: Message) -> Message:
        for name in request["names"]:
            self._values.pop(name, None)
            self._kept.pop(name, None)
        return DONE

    def compare(self, request: Message) -> Message:
        actual, expected = self._kept[request["actual"]], self._kept[request["expected"]]
        inputs = tensors_in(self._values[expected.values])
        outputs = tensors_in(list(expected.outputs.values()), into_objects=False)
        got, want = actual.parts, expected.parts

        def measure(tolerance: Message) -> Message:
            if (name := tolerance["part"]) not in got or name not in want:
                return {"left_out": True}
            pair = got[name], want[name]
            found = selection_deviation(*pair, tolerance, inputs, outputs) or deviation(
                *pair,
                tolerance,
                request["underflow"],
                expected.sensitivity.get(name),
                _chosen_elements(name, actual, expected),
            )
            bases = [expected.before[name]] if name in expected.before else inputs
            return (
                found | {"lost_update": lost_update(*pair, bases)}
                if tolerance["updates"]
                else found
            )

        return {"type": "deviations", "deviations": list(map(measure, request["tolerances"]))}

    def are_equal(self, request: Message) -> Message:
        first, second = self._kept[request["first"]], self._kept[request["second"]]
        equal = (
            first.forward_is_same_as(second)
            if request["forward_only"]
            else first.is_same_as(second)
        )
        return {"type": "equality", "equal": equal}

    def summarise(self, request: Message) -> Message:
        own, like = (self._kept[request[key]].parts for key in ("name", "like"))
        expected = self._kept[request["expected"]]
        model = expected.parts
        # Many parameters' gradients are zero but for rounding, which has no statistics to match.
        names = [*expected.returned, *expected.written(), *expected.gradients.by_input()]
        found = [
            summary(own[name], model[name], like[name].dtype) | {"part": name}
            for name in names
            if all(_are_comparable(side.get(name), model[name]) for side in (own, like))
        ]
        return {"type": "summaries", "summaries": found}

    def align_signs(self, request: Message) -> Message:
        actual, expected = self._kept[request["actual"]], self._kept[request["expected"]]
        pairs = zip(actual.outputs.values(), expected.outputs.values())
        each = [align_signs(*pair, request["within"], self._shelf) for pair in pairs]
        aligned = [one[0] for one in each]
        self._kept[request["name"]] = replace(actual, output=aligned, gradients=Gradients())
        flipped, orthonormal = (any(one[i] for one in each) for i in (1, 2))
        return {"type": "signs", "flipped": flipped, "orthonormal": orthonormal}

    def add_sensitivity(self, request: Message) -> Message:
        moved, expected = self._kept[request["moved"]].parts, self._kept[request["expected"]]
        unwritten = expected.after.keys() - expected.written()

        def farthest(known: Tensor, after: Tensor, before: Tensor) -> Tensor:
            change = distances(after, before, {})
            return known.maximum(change.nan_to_num_(0, math.inf if request["infinite"] else 0))

        for name, part in expected.parts.items():
            if name not in unwritten and _are_comparable(moved.get(name), part):
                after, before = (dense(tensor.detach()) for tensor in (moved[name], part))
                if name not in expected.sensitivity:
                    device = working_device(after, before)
                    dtype = torch.float64 if before.itemsize > 4 else torch.float32
                    expected.sensitivity[name] = self._shelf.zeros(before.shape, dtype, device)
                known = expected.sensitivity[name]
                fill(known, farthest, known, after, before)
        return DONE
