"""Keeps the answer of a workload's first call, which may tune or fill a cache, for the check."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter_ns
from typing import Any

import torch

from ksweep._scenario import Skip
from ksweep._worker import gradients, passes, values
from ksweep._worker.kept import KeptAnswer, state_after
from ksweep._worker.structures import (
    closed_objects,
    map_leaves,
    map_tensors,
    named_inputs,
    tensors_in,
)
from ksweep._worker.tensors import Tensor, is_plain, read, snapshot, wait_for_gpu

MOST_BYTES = 2**31


class _Parked:
    """A copy of a structure's tensors, where they change neither a peak nor a limit of memory."""

    def __init__(self, tree: Any) -> None:
        self._devices = [tensor.device for tensor in tensors_in(tree)]
        self._tree = values.tied(map_leaves(self._park, tree), tree)

    @staticmethod
    def _park(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return snapshot(leaf)
        if not is_plain(leaf) or leaf.is_quantized or leaf.nbytes == 0:
            return leaf.detach().to("cpu", copy=True)
        shared = torch.frombuffer(mmap.mmap(-1, leaf.nbytes), dtype=torch.uint8)
        return shared.view(leaf.dtype).view(leaf.shape).copy_(leaf.detach())

    def fetch(self) -> Any:
        devices = iter(self._devices)
        return values.tied(map_tensors(lambda t: t.to(next(devices)), self._tree), self._tree)


class FirstCall:
    def __init__(self, has_phases: bool) -> None:
        self._parked: dict[str, _Parked] = {}
        self._bytes = 0
        self._take_output: Callable[[], Any] | None = None
        self._parameters: list[Tensor] = []
        self._why_not = "its first call had only one phase" if has_phases else ""

    def _park(self, name: str, tree: Any) -> None:
        if self._why_not:
            return
        try:
            tree = map_leaves(read, tree) if name == "output" else tree
            self._bytes += sum(tensor.nbytes for tensor in tensors_in(tree) if is_plain(tensor))
            if self._bytes > MOST_BYTES:
                raise Skip(f"its tensors take over {MOST_BYTES >> 30} GiB")
            if name == "output" and closed_objects(tree):
                raise Skip("it returns an object that cannot be copied")
            wait_for_gpu()
            self._parked[name] = _Parked(tree)
        except Exception as error:  # The case is still timed, and its later calls are checked.
            self._why_not, self._parked = f"its first call was not kept: {error}", {}

    def _keep_answer(self, output: Any, operands: passes.Operands) -> None:
        self._park("output", tensors_in(output) if output is operands.arguments else output)
        self._park("after", operands.arguments)

    def in_place_of(self, work: passes.TimedWork) -> passes.TimedWork:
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

    def finish(self, work: passes.TimedWork) -> None:
        take_output, self._take_output = self._take_output, None
        if take_output is not None and work.operands is not None:
            self._keep_answer(take_output(), work.operands)
            if work.before_call is not None:
                work.operands.drop()

    def rehearse(self, operands: passes.Operands, seed: int) -> tuple[Any, int]:
        """Makes the first forward and backward passes. Returns the output, and what they took."""
        self._park("before", operands.arguments)
        start = perf_counter_ns()
        output = operands.call()
        wait_for_gpu()
        elapsed = perf_counter_ns() - start
        self._keep_answer(output, operands)
        if not self._why_not and any(t.requires_grad for t in gradients.inexact_of(output)):
            seeds = passes.random_gradients(gradients.inexact_of(output), seed)
            start = perf_counter_ns()
            found = gradients.differentiate(output, operands.inputs, seeds, copies=False)
            elapsed += perf_counter_ns() - start
            self._parameters = found.parameters
            self._park("gradients", [found.of_outputs, found.of_inputs, found.of_parameters])
        return output, elapsed

    def take(self, name: str) -> tuple[Any, KeptAnswer]:
        """Its values, and its answer."""
        parked, self._parked = self._parked, {}
        if "after" not in parked:
            raise Skip(self._why_not or "its first call was not kept")
        given, after, output = (parked[key].fetch() for key in ("before", "after", "output"))
        before = named_inputs(given, given)
        effects = state_after(named_inputs(after, given), before, are_private=True)
        answer = KeptAnswer(name, output, given, before, effects)
        if "gradients" in parked:
            found = gradients.Gradients(*parked["gradients"].fetch())
            answer.gradients = replace(found, parameters=self._parameters)
        return given, answer
