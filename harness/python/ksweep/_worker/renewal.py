"""Inputs that are made anew for each timed call, and those calls' answers."""

from __future__ import annotations

import contextlib
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.marks import Marks
from ksweep._worker.passes import inputs_of
from ksweep._worker.protocol import Message
from ksweep._worker.shelf import Shelf, bytes_in
from ksweep._worker.structures import map_leaves, tensors_in
from ksweep._worker.tensors import Tensor, plain_parts, read, snapshot
from ksweep._worker.values import are_alike, copy_of, with_objects_of

#: Inputs are held until so many bytes of later ones exist, so that their addresses stay taken.
HELD_BYTES = 2**26
MOST_HELD = 1024


@dataclass
class TimedCall:
    values: Any
    inputs: Any
    output: Any = None
    #: The gradients of the outputs that took one, what they went back to, and what came of it.
    backward: tuple[list[Tensor], list[Tensor], list[Tensor | None]] | None = None


class Renewal:
    def __init__(
        self,
        workload: Workload,
        request: Message,
        marks: Marks,
        shelf: Shelf,
        draw: Callable[[int], Any],
    ) -> None:
        self._marks, self._shelf = marks, shelf
        self._workload, self._request, self._draw = workload, request, draw
        self._held: deque[Any] = deque()
        self._latest: TimedCall | None = None
        self._calls = 0
        self._chance = random.Random(request["salt"])
        self._kept: list[TimedCall] = []

    def timed_workload(self) -> Workload:
        workload, request = self._workload, self._request
        if request["reads_outputs"]:
            workload = workload_with(workload, lambda run: lambda *a: map_leaves(read, run(*a)))
        has_inputs = callable(workload.inputs) or tensors_in(workload.inputs)
        has_seeds = request["case"].get("pass", "fwd") != "fwd"
        if request["renewal"] == "as_declared" or not (has_inputs or has_seeds):
            return workload
        if request["kept_calls"] and workload.phases is None:
            workload = workload_with(workload, self._recording)
        return replace(workload, inputs=self._next_inputs, reset=self._reset)

    def _recording(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def recorded(*arguments: Any) -> Any:
            output = run(*arguments)
            if self._latest is not None:
                in_place = output is None and self._workload.in_place
                self._latest.output = tensors_in(arguments) if in_place else output
            return output

        return recorded

    def grad(self, roots: Any, leaves: Any, seeds: Any, **options: bool) -> Any:
        found = torch.autograd.grad(roots, leaves, seeds, **options)
        if self._latest is not None and seeds is not None:
            self._latest.backward = (seeds, leaves, list(found))
        return found

    def note(self, output: Any, backward: Any) -> None:
        """Takes the answer of the latest call from a loop in C++, which calls no wrapper."""
        if self._latest is not None:
            self._latest.output, self._latest.backward = output or self._latest.output, backward

    def _reset(self) -> None:
        self._keep_latest()
        if self._workload.reset is not None:
            self._workload.reset()

    def _keep_latest(self) -> None:
        """Each call has the same chance to be among those kept."""
        call, self._latest = self._latest, None
        if call is None or call.output is None:
            return
        most = self._request["kept_calls"]
        place = self._chance.randrange(self._calls) if len(self._kept) == most else -1
        if place >= most:
            return
        has_own_check = self._workload.check is not None  # Which may differentiate the answer.
        with torch.enable_grad():
            call.output = (snapshot if has_own_check else self._shelf.copy)(call.output)
        if call.backward is not None:
            call.backward = (*call.backward[:2], self._shelf.copy(call.backward[2]))
        if not has_own_check and self._shelf.is_large(call.values):
            self._shelve_inputs(call)
        self._kept[place : place + 1 if place >= 0 else 0] = [call]

    def _shelve_inputs(self, call: TimedCall) -> None:
        """The parked values stand for the inputs too, of which the check needs only the places."""
        call.values = self._shelf.keep(call.values)
        parked = dict(zip(map(id, tensors_in(call.inputs)), tensors_in(call.values)))
        call.inputs = call.values
        if call.backward is not None:
            seeds, leaves, found = call.backward
            call.backward = (
                self._shelf.keep(list(seeds)),
                [parked.get(id(t), t) for t in leaves],
                found,
            )

    def _next_inputs(self) -> Any:
        self._calls += 1
        values = originals = inputs_of(self._workload)
        self._marks.read(originals)
        if self._request["renewal"] == "new_values" and not callable(self._workload.inputs):
            with contextlib.suppress(Exception):  # The check says why it kept the original ones.
                drawn = self._draw(self._request["salt"] + self._calls)
                values = with_objects_of(originals, drawn) if are_alike(drawn, values) else values
        inputs = copy_of(values)
        if self._request["renewal"] == "new_values":
            parts = [part for tensor in tensors_in(inputs) for part in plain_parts(tensor)]
            size = bytes_in(parts)
            # All at once, or the heap would grow, and its new pages fault, inside the clock.
            while len(self._held) < min(MOST_HELD, 1 + HELD_BYTES // max(size, 1)):
                self._held.append([part.untyped_storage().clone() for part in parts])
            self._held.append(inputs)
            self._held.popleft()
        self._latest = TimedCall(values, inputs) if self._request["kept_calls"] else None
        return inputs

    def finish(self) -> list[TimedCall]:
        self._keep_latest()
        self._held.clear()
        return self._kept


def workload_with(workload: Workload, wrap: Callable[[Any], Callable[..., Any]]) -> Workload:
    """With a wrapper around its function, or around each of its phases."""
    if workload.phases is None:
        return replace(workload, run=wrap(workload.run))
    return replace(workload, phases={name: wrap(step) for name, step in workload.phases.items()})
