"""Keeps the answer of a workload's first call, which may tune or fill a cache, for the check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip
from ksweep._worker import gradients, parking, passes, values
from ksweep._worker.kept import KeptAnswer, state_after
from ksweep._worker.operands import Operands
from ksweep._worker.shelf import Shelf, bytes_in, can_park, fetch, once_each, park
from ksweep._worker.structures import (
    closed_objects,
    map_leaves,
    map_tensors,
    named_inputs,
    tensors_in,
)
from ksweep._worker.tensors import Tensor, are_identical, read, snapshot, wait_for_gpu
from ksweep._worker.timed_work import TimedWork


class _Parked:
    """A copy of a structure's tensors in the host's memory. A disk could disturb the timing."""

    def __init__(self, tree: Any, earlier: _Parked | None) -> None:
        """It shares with `earlier` each tensor that is the same at the same place."""
        self._devices = [tensor.device for tensor in tensors_in(tree)]
        pairs = zip(tensors_in(tree), tensors_in(earlier.tree) if earlier else ())
        same = {id(now): old for now, old in pairs if can_park(now) and are_identical(now, old)}
        self.tree: Any = map_leaves(
            once_each(lambda leaf: same[id(leaf)] if id(leaf) in same else self._park(leaf)), tree
        )

    @staticmethod
    def _park(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return snapshot(leaf)
        if not can_park(leaf):
            return leaf.detach().to("cpu", copy=True)
        return park(leaf.detach(), partial(parking.allocate, folder=None))

    def take(self, shelf: Shelf) -> Any:
        """Large tensors stay parked."""
        tree, devices = (
            self.tree if shelf.is_large(self.tree) else fetch(self.tree),
            iter(self._devices),
        )

        def take_one(tensor: Tensor) -> Tensor:
            device = next(devices)
            return tensor if can_park(tensor) else tensor.to(device)

        return values.tied(map_tensors(take_one, tree), tree)


class FirstCall:
    def __init__(self, has_phases: bool, most_bytes: int) -> None:
        self._parked: dict[str, _Parked] = {}
        self._bytes, self._most_bytes = 0, most_bytes
        self._take_output: Callable[[], Any] | None = None
        self._parameters: list[Tensor] = []
        self._why_not = "its first call had only one phase" if has_phases else ""

    def _park(self, name: str, tree: Any) -> None:
        if self._why_not:
            return
        try:
            tree = map_leaves(read, tree) if name == "output" else tree
            self._bytes += 0 if name == "after" else bytes_in(tree)
            if self._bytes > self._most_bytes:
                raise Skip(f"its tensors take over {self._most_bytes >> 20} MiB")
            if name == "output" and closed_objects(tree):
                raise Skip("it returns an object that cannot be copied")
            wait_for_gpu()
            self._parked[name] = _Parked(tree, self._parked["before"] if name == "after" else None)
        except Exception as error:  # The case is still timed, and its later calls are checked.
            self._why_not, self._parked = f"its first call was not kept: {error}", {}

    def _keep_answer(self, output: Any, operands: Operands) -> None:
        self._park("output", tensors_in(output) if output is operands.arguments else output)
        self._park("after", operands.arguments)

    def in_place_of(self, work: TimedWork) -> TimedWork:
        """The work of a forward pass, in a form that holds its first output until `finish`."""
        operands = work.operands
        if operands is None or self._why_not:
            return work

        def set_up() -> None:
            operands.set_up()
            self._park("before", operands.arguments)

        loop, self._take_output = operands.holding_loop()
        if work.before_call is None:
            self._park("before", operands.arguments)
        return replace(work, loop=loop, before_call=None if work.before_call is None else set_up)

    def finish(self, work: TimedWork) -> None:
        take_output, self._take_output = self._take_output, None
        if take_output is not None and work.operands is not None:
            self._keep_answer(take_output(), work.operands)
            if work.before_call is not None:
                work.operands.drop()

    def rehearse(self, operands: Operands, seed: int) -> tuple[Any, int]:
        """Makes the first forward and backward passes. Returns the output, and what they took."""
        self._park("before", operands.arguments)
        start = perf_counter_ns()
        output = operands.call()
        wait_for_gpu()
        elapsed = perf_counter_ns() - start
        self._keep_answer(output, operands)
        if not self._why_not and any(t.requires_grad for t in gradients.inexact_of(output)):
            elapsed += self._keep_gradients(output, operands, seed)
        return output, elapsed

    def _keep_gradients(self, output: Any, operands: Operands, seed: int) -> int:
        """Returns what the backward pass took."""
        try:
            seeds = passes.random_gradients(gradients.inexact_of(output), seed)
            found = gradients.differentiate(output, operands.inputs, seeds)
        except (RuntimeError, MemoryError) as error:
            # It holds more than a timed call does. If that does not fit either, it will say so.
            if "memory" not in f"{type(error).__name__} {error}".lower():
                raise
            self._why_not, self._parked = "its first backward pass lacked memory for copies", {}
            return 0
        self._parameters = found.parameters
        self._park("gradients", [found.of_outputs, found.of_inputs, found.of_parameters])
        return found.elapsed_ns

    def shelve(self, shelf: Shelf) -> None:
        """Once the timing is over, it waits as any other large answer does."""
        if shelf.is_large([parked.tree for parked in self._parked.values()]):
            move = once_each(shelf.moved)
            for parked in self._parked.values():
                parked.tree = map_tensors(move, parked.tree)

    def take(self, name: str, shelf: Shelf) -> tuple[Any, KeptAnswer]:
        """Its values, and its answer."""
        parked, self._parked = self._parked, {}
        if "after" not in parked:
            raise Skip(self._why_not or "its first call was not kept")
        given, after, output = (parked[key].take(shelf) for key in ("before", "after", "output"))
        before = named_inputs(given, given)
        effects = state_after(named_inputs(after, given), before)
        answer = KeptAnswer(name, output, given, before, effects)
        if "gradients" in parked:
            found = gradients.Gradients(*parked["gradients"].take(shelf))
            answer.gradients = replace(found, parameters=self._parameters)
        return given, answer
