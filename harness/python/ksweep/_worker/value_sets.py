"""Serves the requests of a check for values of the inputs."""

from __future__ import annotations

import gc
from dataclasses import replace
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import passes, tensors, values, variations
from ksweep._worker.buffers import Buffers
from ksweep._worker.calls import TimedSide
from ksweep._worker.comparisons import Comparisons
from ksweep._worker.deviation import description
from ksweep._worker.protocol import Message
from ksweep._worker.references import ReferenceSide
from ksweep._worker.structures import closed_objects, map_tensors, tensors_in
from ksweep._worker.tensors import Tensor
from ksweep._worker.timed_case import TimedCase


def judging_side(workload: Workload) -> Workload:
    """Without its inputs and its kernel, which may hold much memory."""
    return replace(workload, run=None, phases=None, inputs=())


class ValueSets(Comparisons):
    def __init__(self, case: TimedCase) -> None:
        super().__init__(case.shelf)
        self._case = case
        #: The source has the reference and the check. It is the case made anew, if that fits.
        self._timed = self._source = case.workload
        self._ours = TimedSide(case.workload, case.marks, case.shelf, case.request)
        self._theirs = ReferenceSide(case.marks, case.shelf, case.request)
        self._original = ""

    def draw(self, request: Message) -> Message:
        about = {} if self._original else self._begin(request)
        originals = self._values[self._original]
        self._values.pop(request["name"] if request["name"] != self._original else "", None)
        drawn = self._case.draw(request["salt"]) if request["salt"] else originals
        alike = values.are_alike(drawn, originals)
        drawn = values.with_objects_of(originals, self._unshared(drawn)) if alike else originals
        drawn = variations.vary(drawn, originals, request, self._shelf)
        drawn = self._shelf.keep(values.as_loaded(self._ours.inputs, drawn))
        self._values[request["name"]] = drawn
        if self._shelf.is_large(drawn):
            gc.collect()  # The scenario's objects may hold the tensors that it drew in a cycle.
        return about | {
            "type": "values",
            "inputs": [description(tensor) for tensor in tensors_in(drawn)],
            "alike": alike,
            "changed": values.changed_places(drawn, originals),
        }

    def _begin(self, request: Message) -> Message:
        is_timed = request["from_timed"]
        source = self._timed if is_timed else self._case.weights.in_workload(self._case.prepare())
        is_brief = self._case.request["brief_check"]
        has_reference = not is_brief and source.reference is not None and source.check is None
        if has_reference and source.reset is not None:
            source.reset()
        originals = self._draw_originals(source)
        if has_reference:
            self._ours.buffers = self._theirs.buffers = Buffers(
                [passes.steps_of(self._timed), self._ours.inputs],
                [source.reference, originals],
                () if is_timed else [passes.steps_of(source), originals],
            )
        self._source = source if is_timed else judging_side(source)
        self._original, self._values[request["name"]] = request["name"], originals
        return {} if is_brief else _survey(originals)

    def _draw_originals(self, source: Workload) -> Any:
        if callable(self._timed.inputs):
            originals = self._shelf.keep(values.copy_of(self._case.draw(0)))
            self._ours.inputs = values.copy_of(originals)
            return originals
        timed, originals = passes.inputs_of(self._timed), passes.inputs_of(source)
        if len(timed) == len(originals):  # The timed calls may have added to a list or an object.
            timed = tuple(
                own
                if isinstance(own, torch.Tensor) or values.are_alike(own, new)
                else values.copy_of(new)
                for own, new in zip(timed, originals)
            )
        self._ours.inputs = timed
        return self._unshared(originals if values.are_alike(originals, timed) else timed)

    def _unshared(self, drawn: Any) -> Any:
        """A scenario may give every call the same tensor, such as one of its module's."""
        plain = filter(tensors.is_plain, tensors_in(self._ours.inputs))
        timed = {tensor.untyped_storage().data_ptr() for tensor in plain}

        def own(tensor: Tensor) -> Tensor:
            shared = tensors.is_plain(tensor) and tensor.untyped_storage().data_ptr() in timed
            return values.copy_of(tensor) if shared else tensor

        return map_tensors(own, self._shelf.keep(drawn))


def _survey(originals: Any) -> Message:
    constants = map(variations.constant_of, tensors_in(originals))
    return {
        "constant": [place for place, constant in enumerate(constants) if constant is not None],
        "closed_objects": [
            f"the {type(closed).__name__} in argument {number}"
            for number, argument in enumerate(originals)
            for closed in closed_objects(argument)
        ],
    }
